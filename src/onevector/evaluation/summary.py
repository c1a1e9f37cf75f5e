"""From sentence counts to results: scores by length, retention, faults and paired tests."""

from collections.abc import Collection
from itertools import combinations, product
from typing import Any

import numpy as np

from onevector.config.schema import ScoreConfig
from onevector.evaluation import faults, joining, state_sizes
from onevector.evaluation.counts import NUMBERS, SLOTS, Counts
from onevector.evaluation.intervals import Seeds, Statistic, estimate, ratio
from onevector.evaluation.ranges import retention_ranges
from onevector.evaluation.results import (
    FEWEST_FOR_RETENTION,
    FEWEST_SEEDS,
    THIN,
    WEAK,
    Background,
    Bucket,
    Comparison,
    Curve,
    Difference,
    Estimate,
    Fault,
    Lead,
    LowestBucket,
    Results,
    Retention,
    SystemFacts,
    SystemScores,
    buckets_of,
)
from onevector.evaluation.subsets import Subset

_ANY_LENGTH = Bucket(1, None)


def summarise(
    counts: Counts,
    settings: ScoreConfig,
    facts: dict[str, SystemFacts] | None = None,
    background: Background | None = None,
) -> Results:
    """Sentences that a model trained on are left out. Another test set is also scored whole, as papers score it."""
    background = background or Background()
    control = background.report.control
    results = _Summary(counts.unseen(), settings, control).results()
    results.left_out = int(counts.seen.sum())
    for field in Background.model_fields:
        setattr(results, field, getattr(background, field))
    if facts:
        for (name, system), field in product(results.systems.items(), SystemFacts.model_fields):
            setattr(system, field, getattr(facts[name], field))
    for name, test_counts in counts.other_tests.items():
        test = _Summary(test_counts, settings, control).results()
        test.trained_on = int(test_counts.seen.sum())
        has_unseen = not (test_counts.seen | test_counts.blank).all()
        if test.trained_on and has_unseen:
            test.unseen = _Summary(test_counts.unseen(), settings, control).results()
        results.other_tests[name] = test
    return results


def resummarise(results: Results, counts: Counts, settings: ScoreConfig) -> Results:
    """Scores from the counts, with all that only `results` knows. It must have every system that they have."""
    fresh = summarise(counts, settings, dict(results.systems), results)
    for name, test in fresh.other_tests.items():
        test.about = results.other_tests[name].about
    return fresh


class _Summary:
    """Of one test set. Every system is compared with the first."""

    def __init__(self, counts: Counts, settings: ScoreConfig, control: str | None):
        self.counts = counts
        self.settings = ScoreConfig(**settings.model_dump(include=set(ScoreConfig.model_fields)))
        self.control = self._all_seeds(control) if control and control in counts.systems else None

        def subset(bucket: Bucket, among: np.ndarray) -> Subset:
            return Subset(counts, bucket, among, settings.resamples)

        # An empty reference counts in the overall scores, as it does in sacreBLEU's, and in nothing else.
        referenced = ~counts.blank
        self.judged = subset(_ANY_LENGTH, referenced)
        self.whole = self.judged if referenced.all() else subset(_ANY_LENGTH, np.ones_like(referenced))
        self.buckets = [subset(bucket, referenced) for bucket in buckets_of(settings.buckets)]
        # A line that any system copies would flatter the range that it falls in.
        translated = referenced & ~counts.copied
        translated = translated if translated.any() else referenced
        short, long = retention_ranges(counts.lengths[translated], settings.short, settings.long)
        self.short = subset(short, translated)
        self.long = subset(long, translated)
        # Those that can be judged one by one, past the short range.
        self.later_buckets = [
            each for each in self.buckets if each.bucket.lo > (short.hi or np.inf) and not each.is_thin
        ]

    def results(self) -> Results:
        systems = self.counts.systems
        first, *others = systems
        subsets = [*self.buckets, self.judged]
        counted = {name: system.sizes for name, system in systems.items() if system.sizes is not None}
        one_vector = [name for name, sizes in counted.items() if _has_one_fixed_state(sizes)]
        has_two_groups = 1 < len(one_vector) < len(systems)
        long_leads = (self._lead(self.long, pair) for pair in combinations(counted, 2))
        return Results(
            signature=self.counts.signatures[0],
            chrf_signature=self.counts.signatures[1],
            unit=self.counts.unit,
            settings=self.settings,
            systems={name: self._system(name) for name in systems},
            comparisons=[self._comparison(name, first) for name in others],
            leaders=[self._lead(subset, systems) for subset in subsets],
            leaders_without_attention=[self._lead(subset, one_vector) for subset in subsets if has_two_groups],
            long_leads=[lead for lead in long_leads if lead],
            copied=int(self.counts.copied.sum()),
        )

    def _all_seeds(self, name: str) -> Seeds:
        return Seeds(name, tuple(range(len(self.counts.systems[name].rows))))

    def _each_seed(self, name: str) -> dict[int, Seeds]:
        """Empty for a system that was not trained here."""
        return {seed: Seeds(name, (place,)) for place, seed in enumerate(self.counts.systems[name].seeds)}

    # One system

    def _system(self, name: str) -> SystemScores:
        counts = self.counts.systems[name]
        system = SystemScores(**self._curve(self._all_seeds(name)))
        if len(counts.seeds) > 1:
            system.seeds = {str(seed): Curve(**self._curve(only)) for seed, only in self._each_seed(name).items()}
        if counts.sizes is not None:
            system.grows = state_sizes.grows(counts.sizes[0])
            system.most_readable = int(counts.sizes[..., NUMBERS].max())
        if counts.joined:
            system.joined = [joining.scores(join, self.settings.resamples) for join in counts.joined.values()]
            system.safe_length = joining.safe_length(system)
        self._add_faults(system, name)
        return system

    def _curve(self, seeds: Seeds) -> dict[str, Any]:
        """The fields of `Curve`."""
        retention = Retention(
            **dict(estimate(self._retention, seeds, lowest=0)),
            short=self.short.bucket_scores(seeds, self.control),
            long=self.long.bucket_scores(seeds, self.control),
            lowest=self._lowest_long_bucket(seeds),
        )
        return self.whole.scores(seeds, self.control) | {
            "buckets": [bucket.bucket_scores(seeds, self.control) for bucket in self.buckets],
            "halving": self._halving(seeds),
            "retention": retention,
        }

    def _retention(self, seeds: Seeds) -> np.ndarray:
        """With several seeds it is the ratio of their means, so that it follows from the scores beside it."""
        return ratio(self.long.bleu(seeds), self.short.bleu(seeds))

    def _lowest_long_bucket(self, seeds: Seeds) -> LowestBucket | None:
        long_buckets = [each for each in self.later_buckets if each.bucket.overlaps(self.long.bucket)]
        if not long_buckets:
            return None
        lowest = min(long_buckets, key=lambda each: each.bleu(seeds)[0])
        share = estimate(lambda seeds: ratio(lowest.bleu(seeds), self.short.bleu(seeds)), seeds, lowest=0)
        return LowestBucket(**dict(share), bucket=self.buckets.index(lowest))

    def _halving(self, seeds: Seeds) -> Estimate:
        """Where the line between the buckets' mean lengths first falls to half of its first point."""
        buckets = [bucket for bucket in self.buckets if not bucket.is_thin]
        if len(buckets) < 2:
            return Estimate(value=None, ci=None)
        lengths = np.array([bucket.mean_length for bucket in buckets])

        def halves_at(seeds: Seeds) -> np.ndarray:
            scores = np.stack([bucket.bleu(seeds) for bucket in buckets], 1)  # [1 + resamples, buckets]
            above_half = scores - scores[:, :1] / 2
            after = (above_half <= 0).argmax(1)  # the first bucket that is not; 0 where there is none
            rows = np.arange(len(scores))
            drop = np.where(after > 0, above_half[rows, after - 1] - above_half[rows, after], np.nan)
            share_of_the_way = above_half[rows, after - 1] / drop
            return lengths[after - 1] + share_of_the_way * (lengths[after] - lengths[after - 1])

        return estimate(halves_at, seeds, lowest=0)

    def _add_faults(self, system: SystemScores, name: str) -> None:
        """A fault counts if it shows in the long range as a whole, or in any bucket of it."""
        if name not in self.judged.fault_sums:
            return
        judgeable = faults.judgeable(self.judged.fault_sums[name][0])
        if not judgeable:
            return
        system.faults = []
        system.faults_not_judged = [fault for fault in faults.LIMITS if fault not in judgeable]
        if self.short.is_thin:
            return
        short_sums = self.short.fault_sums[name]
        in_long = [] if self.long.is_thin else faults.growing_faults(short_sums, self.long.fault_sums[name])
        by_bucket = {
            subset.bucket: faults.growing_faults(short_sums, subset.fault_sums[name], tests=len(self.later_buckets))
            for subset in self.later_buckets
        }
        for fault in judgeable:
            start = self._start_of(fault, by_bucket) or (self.long.bucket.lo if fault in in_long else None)
            if start:
                system.faults.append(fault)
                system.faults_from[fault] = start

    def _start_of(self, fault: Fault, by_bucket: dict[Bucket, list[Fault]]) -> int | None:
        """The length from which each bucket has it, up to one in the long range."""
        start = None
        for bucket, found in by_bucket.items():
            start = (start or bucket.lo) if fault in found else None
            if start and bucket.overlaps(self.long.bucket):
                return start
        return None

    # Two systems

    def _difference(self, statistic: Statistic, first: Seeds, second: Seeds, withheld: str | None) -> Difference:
        """Without enough seeds for the interval to cover them, it is significant only if it is so in each."""
        found = estimate(statistic, first, second)
        seed_counts = [len(seeds.places) for seeds in (first, second) if self.counts.systems[seeds.system].seeds]
        fewest_seeds = min(seed_counts, default=None)
        if found.ci is None:
            withheld = withheld or "it has no interval"
        side = 0 if withheld else _side_of_zero(found)
        if side and fewest_seeds and fewest_seeds < FEWEST_SEEDS:
            each = (_side_of_zero(estimate(statistic, *pair)) for pair in self._seed_pairs(first, second))
            side = side if all(own == side for own in each) else 0
        return Difference(value=found.value, ci=found.ci, significant=bool(side), withheld=withheld, seeds=fewest_seeds)

    def _seed_pairs(self, first: Seeds, second: Seeds) -> list[tuple[Seeds, Seeds]]:
        """Seed by seed where both have the same ones, since those saw the same batches. Otherwise each with each."""
        ours, theirs = (
            {self._seed_at(seeds, place): seeds.only(place) for place in seeds.places} for seeds in (first, second)
        )
        if ours.keys() == theirs.keys():
            return [(ours[seed], theirs[seed]) for seed in ours]
        return list(product(ours.values(), theirs.values()))

    def _seed_at(self, seeds: Seeds, place: int) -> int | None:
        known = self.counts.systems[seeds.system].seeds
        return known[place] if known else None

    def _bleu_difference(self, subset: Subset, name: str, other: str) -> Difference:
        withheld = f"there are too few sentences ({subset.size}, under {THIN})" if subset.is_thin else None
        return self._difference(subset.bleu_difference, self._all_seeds(name), self._all_seeds(other), withheld)

    def _retention_difference(self, first: Seeds, second: Seeds) -> Difference:
        def difference(first: Seeds, second: Seeds) -> np.ndarray:
            return self._retention(first) - self._retention(second)

        return self._difference(difference, first, second, self._why_retention_is_not_judged(first, second))

    def _why_retention_is_not_judged(self, *systems: Seeds) -> str | None:
        reasons = []
        if weak := [seeds.system for seeds in systems if self.short.bleu(seeds)[0] < WEAK]:
            verb = "are" if len(weak) > 1 else "is"
            reasons.append(f"{' and '.join(weak)} {verb} too weak (under {WEAK} BLEU on short sentences)")
        smaller = min(self.short, self.long, key=lambda subset: subset.size)
        if smaller.size < FEWEST_FOR_RETENTION:
            found = f"{smaller.size} of {smaller.bucket} {self.counts.unit}"
            reasons.append(f"there are too few sentences ({found}, under {FEWEST_FOR_RETENTION})")
        return ", and ".join(reasons) or None

    def _comparison(self, name: str, baseline: str) -> Comparison:
        ours, theirs = self._all_seeds(name), self._all_seeds(baseline)
        our_seeds, their_seeds = self._each_seed(name), self._each_seed(baseline)
        # A system with no seeds of its own is compared with each of the other's.
        both_have_seeds = our_seeds and their_seeds
        shared = [seed for seed in our_seeds if seed in their_seeds] if both_have_seeds else [*our_seeds, *their_seeds]
        by_seed = {
            str(seed): self._retention_difference(our_seeds.get(seed, ours), their_seeds.get(seed, theirs))
            for seed in shared
            if len(shared) > 1
        }
        return Comparison(
            system=name,
            baseline=baseline,
            bleu=self._bleu_difference(self.judged, name, baseline),
            buckets=[self._bleu_difference(bucket, name, baseline) for bucket in self.buckets],
            short=self._bleu_difference(self.short, name, baseline),
            long=self._bleu_difference(self.long, name, baseline),
            retention=self._retention_difference(ours, theirs),
            withheld=self._why_retention_is_not_judged(ours, theirs),
            retention_by_seed=by_seed,
        )

    def _lead(self, subset: Subset, names: Collection[str]) -> Lead | None:
        if not subset.size or len(names) < 2:
            return None
        best, second, *_ = sorted(names, key=lambda name: -subset.bleu(self._all_seeds(name))[0])
        return Lead(system=best, runner_up=second, bleu=self._bleu_difference(subset, best, second))


def _side_of_zero(found: Estimate) -> int:
    """1 or -1 if the whole interval is on that side, and else 0."""
    if found.ci is None:
        return 0
    low, high = found.ci
    return (low > 0) - (high < 0)


def _has_one_fixed_state(sizes: np.ndarray) -> bool:
    """No attention, of either family: no slots to read, and nothing that grows."""
    return not sizes[..., SLOTS].any() and not state_sizes.grows(sizes[0])
