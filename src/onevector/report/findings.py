"""What the numbers say, in sentences that stay true when they show no effect."""

import math

from onevector.evaluation.buckets import THIN
from onevector.evaluation.results import BucketScores, Comparison, Interval, Results, SystemScores

FLOOR = 5  # BLEU on short sentences, below which a model has barely learned to read its source


def number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def span(ci: Interval, digits: int = 1) -> str:
    return f"{ci[0]:.{digits}f} to {ci[1]:.{digits}f}" if ci else "–"


def shown_buckets(results: Results) -> list[BucketScores]:
    """The first system's buckets, up to the last with a sentence. An empty one before that is a gap."""
    buckets = next(iter(results.systems.values())).buckets
    return buckets[: 1 + max(i for i, bucket in enumerate(buckets) if bucket.n)]


def starred(bucket: BucketScores) -> str:
    return bucket.label + "*" * (bucket.thin and bucket.n > 0)


def training_limits(results: Results) -> dict[str, int]:
    """The length limit of each system that is tested past it."""
    last = shown_buckets(results)[-1]
    longest = max(last.lo, last.mean_length or 0)
    limits = {name: system.max_length for name, system in results.systems.items()}
    return {name: limit for name, limit in limits.items() if limit and limit < longest}


def findings(results: Results) -> list[str]:
    sentences = [_retention(name, system, results.unit) for name, system in results.systems.items()]
    return sentences + [
        _verdict(pair) + _by_seed(pair) for pair in results.comparisons if pair.retention.value is not None
    ]


def overall_on(title: str, test: Results) -> str:
    scores = ", ".join(f"{name} {number(system.bleu)}" for name, system in test.systems.items())
    return f"BLEU on all {next(iter(test.systems.values())).n:,} sentences of {title}: {scores}."


def _retention(name: str, system: SystemScores, unit: str) -> str:
    retention = system.retention
    short, long = retention.short, retention.long
    for part in (short, long):
        if not part.n:
            return f"{name} has no retention: there are no test sentences of {part.label} {unit}."
    text = f"{name} scores {number(short.bleu)} BLEU on {short.label} {unit}"
    text += f" and {number(long.bleu)} on {long.label}"
    if retention.value is not None:
        text += f", a retention of {retention.value:.2f}"
    if (short.bleu or 0) < FLOOR:
        return text + ". That is at the floor, so its curve cannot show a bottleneck."
    if short.thin or long.thin or not retention.ci:
        return text + ", on too few sentences to judge."
    text += f" (95%: {span(retention.ci, 2)})"
    return text + ("." if retention.ci[1] < 1 else ": no clear loss with length.")


def _verdict(pair: Comparison) -> str:
    gain = pair.retention
    evidence = f"difference {gain.value:+.2f}" + (f", paired 95%: {span(gain.ci, 2)}" if gain.ci else "")
    if not gain.significant:
        return f"The retentions of {pair.system} and {pair.baseline} cannot be told apart ({evidence})."
    side = "higher" if (gain.value or 0) > 0 else "lower"
    return f"Retention is {side} for {pair.system} than for {pair.baseline} ({evidence})."


def _by_seed(pair: Comparison) -> str:
    """The interval of a mean over seeds says nothing of seed variance, so count the seeds that agree with it."""
    gains, mean = pair.retention_by_seed.values(), pair.retention
    if not gains or not mean.significant:
        return ""
    agreeing = sum(gain.significant and (gain.value or 0) * (mean.value or 0) > 0 for gain in gains)
    return f" Tested one by one, {agreeing} of the {len(gains)} seeds show{'s' * (agreeing == 1)} it."


def caveats(results: Results) -> list[str]:
    systems = list(results.systems.values())
    notes = []
    if results.equal_buckets:
        notes.append(
            "The test set was drawn evenly from the length buckets, so its overall BLEU gives long "
            "sentences another weight than the corpus does."
        )
    if any(bucket.thin and bucket.n for bucket in systems[0].buckets):
        notes.append(f"* marks a bucket of fewer than {THIN} sentences, whose score is mostly noise.")
    if limits := training_limits(results):
        listed = ", ".join(f"{name} past {limit}" for name, limit in limits.items())
        notes.append(f"Not trained on the longest sentences, so a fall there need not be the bottleneck: {listed}.")
    if capped := [f"{name} {system.capped:g}" for name, system in results.systems.items() if system.capped]:
        mean = ", as a mean over seeds" * bool(results.seeds)
        notes.append(f"Outputs that ran on until the search's length cap{mean}: {', '.join(capped)}.")
    if len(systems[0].training) == 1:
        notes.append("One seed was trained: the intervals cover the choice of test sentences, not seed variance.")
    return notes
