"""What the curves say, in sentences that stay true when they show no effect."""

import math
from collections.abc import Iterable
from typing import Literal

from onevector.evaluation.buckets import THIN
from onevector.evaluation.results import WEAK, BucketScores, Comparison, Interval, Results, SystemScores

_HOLDS_UP = 0.8  # an interval of retention that holds 1 but reaches below this is too wide to say anything
_EVEN = 0.9  # the smallest bucket over the largest

Shape = Literal["none", "weak", "thin", "falls", "holds", "unclear"]


def number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def span(ci: Interval, digits: int = 1) -> str:
    return f"{ci[0]:.{digits}f} to {ci[1]:.{digits}f}" if ci else "–"


def bounds(ci: Interval, digits: int = 2) -> list[str]:
    return [number(value, digits) for value in ci or [math.nan] * 2]


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def shown_buckets(results: Results) -> list[BucketScores]:
    """The first system's buckets, up to the last with a sentence. An empty one before that is a gap."""
    buckets = results.first.buckets
    return buckets[: 1 + max(i for i, bucket in enumerate(buckets) if bucket.n)]


def starred(bucket: BucketScores) -> str:
    return bucket.label + "*" * (bucket.thin and bucket.n > 0)


def training_limits(results: Results) -> dict[str, int]:
    """The length limit of each system that is tested past it."""
    last = shown_buckets(results)[-1]
    longest = max(last.lo, last.mean_length or 0)
    limits = {name: system.max_length for name, system in results.systems.items()}
    return {name: limit for name, limit in limits.items() if limit and limit < longest}


def shape_of(system: SystemScores) -> Shape:
    retention = system.retention
    if not (retention.short.n and retention.long.n):
        return "none"
    if retention.is_weak:
        return "weak"
    if retention.is_thin or not retention.ci:
        return "thin"
    return "falls" if retention.ci[1] < 1 else "holds" if retention.ci[0] >= _HOLDS_UP else "unclear"


def findings(results: Results) -> list[str]:
    sentences = [_retention(name, system, results) for name, system in results.systems.items()]
    return sentences + [_comparison(pair) for pair in results.comparisons if pair.retention.value is not None]


def overall_on(title: str, test: Results) -> str:
    scores = ", ".join(f"{name} {number(system.bleu)}" for name, system in test.systems.items())
    return f"BLEU on all {test.first.n:,} sentences of {title}: {scores}."


def _retention(name: str, system: SystemScores, results: Results) -> str:
    retention, unit, shape = system.retention, results.unit, shape_of(system)
    short, long = retention.short, retention.long
    if shape == "none":
        return f"{name} has no retention: there are no test sentences of {(long if short.n else short).label} {unit}."
    text = f"{name} scores {number(short.bleu)} BLEU on {short.label} {unit} and {number(long.bleu)} on {long.label}"
    if shape == "weak":
        step = "Train it longer, or on more text of this kind."
        return (
            f"{text}. Under {WEAK} on short sentences is too weak to judge: its curve cannot show a bottleneck. {step}"
        )
    # Format 1 stored the mean of the seeds' own retentions.
    text += f", a {'mean ' * (results.format == 1 and bool(system.seeds))}retention of {number(retention.value, 2)}"
    if shape == "thin":
        return f"{text}, on too few sentences to judge ({short.n:,} and {long.n:,}): too little data to tell."
    ending = {"falls": "", "holds": ": no clear loss with length", "unclear": ": too little data to tell"}[shape]
    return f"{text} (95%: {span(retention.ci, 2)}){ending}."


def _comparison(pair: Comparison) -> str:
    if pair.withheld:
        return f"The retentions of {pair.system} and {pair.baseline} are not compared: {pair.withheld}."
    gain = pair.retention
    evidence = f"difference {gain.value:+.2f}" + (f", paired 95%: {span(gain.ci, 2)}" if gain.ci else "")
    if not gain.significant:
        return f"The retentions of {pair.system} and {pair.baseline} cannot be told apart ({evidence})."
    side = "higher" if (gain.value or 0) > 0 else "lower"
    return f"Retention is {side} for {pair.system} than for {pair.baseline} ({evidence}).{_by_seed(pair)}"


def _by_seed(pair: Comparison) -> str:
    """The interval of a mean over seeds says nothing of seed variance, so count the seeds that agree with it."""
    gains, mean = pair.retention_by_seed.values(), pair.retention
    agreeing = sum(gain.significant and (gain.value or 0) * (mean.value or 0) > 0 for gain in gains)
    return f" Tested one by one, {agreeing} of the {len(gains)} seeds show{'s' * (agreeing == 1)} it." if gains else ""


def conclusion(results: Results) -> str:
    """The curves in a few sentences, for someone who reads nothing else."""
    shapes = {name: shape_of(system) for name, system in results.systems.items()}
    retention, sentences = results.first.retention, []
    if judged := [name for name, shape in shapes.items() if shape in ("falls", "holds")]:
        first, *others = ((name, f"{results.systems[name].retention.value:.0%}") for name in judged)
        against = f", against {listed(f'{share} for {name}' for name, share in others)}" if others else ""
        kept = f"{first[0]} keeps {first[1]} of its BLEU{against}"
        sentences.append(
            f"From sentences of {retention.short.label} {results.unit} to those of {retention.long.label}, {kept}."
        )
    if weak := [name for name, shape in shapes.items() if shape == "weak"]:
        sentences.append(f"Too weak to judge: {listed(weak)}.")
    if unknown := [name for name, shape in shapes.items() if shape in ("none", "thin", "unclear")]:
        sentences.append(f"There is too little data to tell what length does to {listed(unknown)}.")
    baseline = next(iter(results.systems))
    for sign, verdict in ((1, "better"), (-1, "worse")):
        pairs = [pair for pair in results.comparisons if pair.retention.significant]
        if names := [pair.system for pair in pairs if sign * (pair.retention.value or 0) > 0]:
            sentences.append(f"{listed(names)} hold{'s' * (not names[1:])} up significantly {verdict} than {baseline}.")
    if results.comparisons and not any(pair.retention.significant or pair.withheld for pair in results.comparisons):
        sentences.append(f"No system clearly differs from {baseline} in this.")
    return " ".join(sentences)


def training_advice(results: Results) -> list[str]:
    """Which models overfit or are still learning, and what to change."""
    overfit, learning = [], []
    for name, system in results.systems.items():
        states = set()
        for run in system.training:
            losses = {row["step"]: row["validation_loss"] for row in run.history if "validation_loss" in row}
            if len(losses) < 2 or run.best_step not in losses:
                continue
            best, last = losses[run.best_step], losses[max(losses)]
            earlier = losses[min(list(losses)[:-1], key=lambda step: abs(step - 0.75 * run.steps))]
            if run.best_step <= 0.8 * run.steps and last > 1.02 * best + 0.01:
                states.add(
                    f"{name} (best at step {run.best_step:,} of {run.steps:,}; validation loss then rose from "
                    f"{best:.2f} to {last:.2f})"
                )
            elif run.best_step == run.steps and earlier > 1.01 * last + 0.01:
                states.add("")
        overfit += sorted(states - {""})[:1]
        learning += [name] * (states == {""})
    advice = []
    if overfit:
        advice.append(
            f"{listed(overfit)} overfit{'s' * (not overfit[1:])}. The best step's weights are the ones scored. "
            "Add data, raise model.dropout, or lower train.steps."
        )
    if learning:
        advice.append(
            f"{listed(learning)} {'are' if learning[1:] else 'is'} still learning: validation loss fell until the last "
            "step. Raise train.steps, or go on from these weights with train.init_from."
        )
    return advice


def caveats(results: Results) -> list[str]:
    first, notes = results.first, []
    if results.equal_buckets:
        sizes = [bucket.n for bucket in first.buckets if bucket.n]
        how = (
            "drawn evenly from the length buckets"
            if min(sizes) >= _EVEN * max(sizes)
            else "held out with a quota for each length"
        )
        notes.append(
            f"The test set was {how}, so its overall BLEU may weigh long sentences otherwise than the corpus does."
        )
    if any(bucket.thin and bucket.n for bucket in first.buckets):
        notes.append(f"* marks a bucket of fewer than {THIN} sentences, whose score is mostly noise.")
    if limits := training_limits(results):
        named = ", ".join(f"{name} past {limit}" for name, limit in limits.items())
        notes.append(f"Not trained on the longest sentences, so a fall there need not be the bottleneck: {named}.")
    if capped := [f"{name} {system.capped:g}" for name, system in results.systems.items() if system.capped]:
        mean = ", as a mean over seeds" * results.has_seeds
        notes.append(f"Of {first.n:,} outputs, these ran on until the search's length cap{mean}: {', '.join(capped)}.")
    if any(system.training for system in results.systems.values()) and not results.has_seeds:
        notes.append("One seed was trained: the intervals cover the choice of test sentences, not seed variance.")
    return notes
