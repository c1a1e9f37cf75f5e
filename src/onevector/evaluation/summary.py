"""From sentence counts to results: scores by length, retention and paired tests."""

from collections.abc import Collection
from itertools import combinations
from typing import Any

import numpy as np

from onevector.config.schema import ScoreConfig
from onevector.evaluation import faults
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.counts import Counts
from onevector.evaluation.results import (
    FEWEST_FOR_RETENTION,
    THIN,
    WEAK,
    Bucket,
    BucketScores,
    Comparison,
    Curve,
    Difference,
    Fault,
    Halving,
    Interval,
    Lead,
    Results,
    Retention,
    SystemScores,
    TrainedHere,
    buckets_of,
    retention_ranges,
)

Pick = tuple[str, slice]  # a system, and which of its seeds
_ALL = slice(None)


class _Subset:
    """The sentences of one range, scored for every system and seed, as they are and resampled."""

    def __init__(self, counts: Counts, bucket: Bucket, resamples: int, with_blank: bool = False):
        self.counts, self.bucket = counts, bucket
        self.inside = bucket.holds(counts.lengths) & (with_blank | ~counts.blank)
        self.resamples, self.seed = resamples, [bucket.lo, bucket.hi or 0]
        self.size = int(self.inside.sum())
        self.mean_length = counts.lengths[self.inside].sum() / max(1, self.size)
        rows = np.concatenate([system.rows[:, self.inside] for system in counts.systems.values()])
        scores = np.full((1 + resamples, len(rows)), np.nan)  # first the sentences as they are
        if self.size:
            scores[0], scores[1:] = stats.bleu(rows.sum(1)), stats.resampled_bleu(rows, resamples, self.seed)
        ends = np.cumsum([len(system.rows) for system in counts.systems.values()])
        self._bleu = dict(zip(counts.systems, np.split(scores, ends[:-1], axis=1), strict=True))

    def bleu(self, name: str, seeds: slice = _ALL) -> np.ndarray:
        """[1 + resamples]: the mean over seeds."""
        return self._bleu[name][:, seeds].mean(1)

    def scores(self, name: str, seeds: slice) -> dict[str, Any]:
        if not self.size:
            return {"n": 0}
        system = self.counts.systems[name]
        sums = system.rows[seeds][:, self.inside].sum(1)
        value, ci = _estimate(self.bleu(name, seeds))
        scores = {
            "n": self.size,
            "mean_length": self.mean_length,
            "bleu": value,
            "ci": ci,
            "chrf": np.mean([stats.chrf(row) for row in sums]),
            "length_ratio": np.mean(sums[:, stats.OUTPUT_LENGTH] / np.maximum(sums[:, stats.REFERENCE_LENGTH], 1)),
            "capped": sums[:, stats.CAPPED].mean(),
            "truncated": 0 if system.cut is None else system.cut[0, self.inside].sum(),
        }
        if system.floor is not None:
            scores["floor"] = stats.bleu(system.floor[seeds][:, self.inside].sum(1)).mean()
        if system.faults is not None:
            scores["diagnosis"] = faults.diagnosis(system.faults[seeds][:, self.inside].sum((0, 1)))
        if system.sizes is not None:
            scores |= zip(
                ("tokens", "slots", "readable"), system.sizes[seeds][:, self.inside].mean((0, 1)), strict=True
            )
        return scores

    def bucket_scores(self, name: str, seeds: slice) -> BucketScores:
        return BucketScores(**self.bucket._asdict(), thin=self.size < THIN, **self.scores(name, seeds))

    def difference(self, name: str, other: str) -> Difference:
        return _difference(self.bleu(name) - self.bleu(other), self.size >= THIN)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """[seeds, sentences, columns] -> [1 + resamples, columns]."""
        rows = rows[:, self.inside].sum(0)
        return np.vstack([rows.sum(0), stats.resampled_sums(rows, self.resamples, self.seed)])

    def lead(self, names: Collection[str]) -> Lead | None:
        if not self.size or len(names) < 2:
            return None
        best, second = sorted(names, key=lambda name: -self.bleu(name)[0])[:2]
        return Lead(system=best, runner_up=second, bleu=self.difference(best, second))


def _estimate(samples: np.ndarray) -> tuple[float | None, Interval]:
    """[1 + resamples] -> the value, and its interval."""
    return (float(samples[0]), stats.interval(samples[1:])) if np.isfinite(samples[0]) else (None, None)


def _difference(samples: np.ndarray, may_judge: bool) -> Difference:
    value, ci = _estimate(samples)
    return Difference(value=value, ci=ci, significant=bool(ci and may_judge and ci[0] * ci[1] > 0))


def _halving(buckets: list[_Subset], name: str, seeds: slice) -> Halving:
    """Where the line between the buckets' mean lengths first falls to half of its first point."""
    buckets = [bucket for bucket in buckets if bucket.size >= THIN]
    if len(buckets) < 2:
        return Halving(value=None, ci=None)
    lengths = np.array([bucket.mean_length for bucket in buckets])
    scores = np.stack([bucket.bleu(name, seeds) for bucket in buckets], 1)
    excess = scores - scores[:, :1] / 2  # [1 + resamples, buckets]
    after, rows = (excess <= 0).argmax(1), np.arange(len(excess))  # 0 where it never halves
    above, below = excess[rows, after - 1], excess[rows, after]
    share = above / np.where(after > 0, above - below, np.nan)
    value, ci = _estimate(lengths[after - 1] + share * (lengths[after] - lengths[after - 1]))
    return Halving(value=value, ci=ci)


class _Summary:
    def __init__(self, counts: Counts, settings: ScoreConfig):
        self.counts = counts
        ranges = retention_ranges(counts.lengths[~counts.blank], settings.short, settings.long)
        self.judged, self.short, self.long, *self.buckets = (
            _Subset(counts, bucket, settings.resamples)
            for bucket in [Bucket(1, None), *ranges, *buckets_of(settings.buckets)]
        )
        # An empty reference counts in the overall scores, as it does in sacreBLEU's, and in nothing else.
        self.whole = _Subset(counts, Bucket(1, None), settings.resamples, True) if counts.blank.any() else self.judged

    def _seeds(self, name: str) -> dict[str, slice]:
        return {str(seed): slice(i, i + 1) for i, seed in enumerate(self.counts.systems[name].seeds)}

    def _retention(self, name: str, seeds: slice) -> np.ndarray:
        """With several seeds it is the ratio of their means, so that it follows from the scores beside it."""
        short = self.short.bleu(name, seeds)
        return self.long.bleu(name, seeds) / np.where(short > 0, short, np.nan)

    def _curve(self, name: str, seeds: slice) -> dict[str, Any]:
        value, ci = _estimate(self._retention(name, seeds))
        ranges = {"short": self.short.bucket_scores(name, seeds), "long": self.long.bucket_scores(name, seeds)}
        return self.whole.scores(name, seeds) | {
            "buckets": [bucket.bucket_scores(name, seeds) for bucket in self.buckets],
            "halving": _halving(self.buckets, name, seeds),
            "retention": Retention(value=value, ci=ci, **ranges),
        }

    def system(self, name: str) -> SystemScores:
        seeds = self._seeds(name)
        each = {seed: Curve(**self._curve(name, only)) for seed, only in seeds.items() if len(seeds) > 1}
        system = SystemScores(**self._curve(name, _ALL), seeds=each)
        system.faults = self._faults(self.counts.systems[name].faults)
        return system

    def _faults(self, rows: np.ndarray | None) -> list[Fault] | None:
        if rows is None or rows.shape[-1] < faults.SIGNS.stop:  # counted before format 4
            return None
        if min(self.short.size, self.long.size) < THIN:
            return []
        return faults.growing_faults(self.short.sums(rows), self.long.sums(rows))

    def _withheld(self, *picks: Pick) -> str | None:
        reasons = []
        if weak := [name for name, seeds in picks if self.short.bleu(name, seeds)[0] < WEAK]:
            reasons.append(
                f"{' and '.join(weak)} {'are' if weak[1:] else 'is'} too weak (under {WEAK} BLEU on short sentences)"
            )
        fewest = min(self.short, self.long, key=lambda part: part.size)
        if fewest.size < FEWEST_FOR_RETENTION:
            reasons.append(
                f"there are too few sentences ({fewest.size} of {fewest.bucket} {self.counts.unit}, under "
                f"{FEWEST_FOR_RETENTION})"
            )
        return ", and ".join(reasons) or None

    def _retention_gain(self, ours: Pick, theirs: Pick) -> Difference:
        return _difference(self._retention(*ours) - self._retention(*theirs), not self._withheld(ours, theirs))

    def comparison(self, name: str, baseline: str) -> Comparison:
        ours, theirs = self._seeds(name), self._seeds(baseline)
        # A system with no seeds of its own is compared with each of the other's.
        shared = [seed for seed in ours | theirs if (seed in ours or not ours) and (seed in theirs or not theirs)]
        return Comparison(
            system=name,
            baseline=baseline,
            bleu=self.judged.difference(name, baseline),
            buckets=[bucket.difference(name, baseline) for bucket in self.buckets],
            short=self.short.difference(name, baseline),
            long=self.long.difference(name, baseline),
            retention=self._retention_gain((name, _ALL), (baseline, _ALL)),
            withheld=self._withheld((name, _ALL), (baseline, _ALL)),
            retention_by_seed={
                seed: self._retention_gain((name, ours.get(seed, _ALL)), (baseline, theirs.get(seed, _ALL)))
                for seed in shared
                if len(shared) > 1
            },
        )


def summarise(counts: Counts, settings: ScoreConfig) -> Results:
    """Sentences that a model trained on are left out. Another test set is also scored whole, as papers score it."""
    results = _summarise(counts.unseen(), settings)
    results.left_out = int(counts.seen.sum())
    for name, other in counts.other_tests.items():
        test = results.other_tests[name] = _summarise(other, settings)
        test.trained_on = int(other.seen.sum())
        if test.trained_on and not (other.seen | other.blank).all():
            test.unseen = _summarise(other.unseen(), settings)
    return results


def _summarise(counts: Counts, settings: ScoreConfig) -> Results:
    """Every system is compared with the first."""
    summary, (first, *others) = _Summary(counts, settings), counts.systems
    subsets = [*summary.buckets, summary.judged]
    counted = [name for name, own in counts.systems.items() if own.sizes is not None]
    no_slots = [name for name, own in counts.systems.items() if own.sizes is not None and not own.sizes[..., 1].any()]
    return Results(
        signature=counts.signatures[0],
        chrf_signature=counts.signatures[1],
        unit=counts.unit,
        settings=ScoreConfig(**settings.model_dump(include=set(ScoreConfig.model_fields))),
        systems={name: summary.system(name) for name in counts.systems},
        comparisons=[summary.comparison(name, first) for name in others],
        leaders=[subset.lead(counts.systems) for subset in subsets],
        leaders_without_attention=[subset.lead(no_slots) for subset in subsets if 1 < len(no_slots) <= len(others)],
        long_leads=list(filter(None, map(summary.long.lead, combinations(counted, 2)))),
    )


def resummarise(results: Results, counts: Counts, settings: ScoreConfig) -> Results:
    """Scores from the counts, with all that only `results` knows. It must have every system that they have."""
    fresh = summarise(counts, settings)
    fresh.about, fresh.report, fresh.warnings = results.about, results.report, results.warnings
    fresh.equal_buckets = results.equal_buckets
    for name, test in fresh.other_tests.items():
        test.about = results.other_tests[name].about
    for name, system in fresh.systems.items():
        for field in TrainedHere.model_fields:
            setattr(system, field, getattr(results.systems[name], field))
    return fresh
