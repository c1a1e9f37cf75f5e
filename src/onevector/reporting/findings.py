"""What the curves say, in sentences that stay true when they show no effect."""

import math
from typing import Literal

from onevector.evaluation.results import THIN, WEAK, BucketScores, Comparison, Results, SystemScores
from onevector.reporting.words import listed, number, span, subject

HOLDS_UP = 0.8  # an interval of retention that holds 1 but reaches below this is too wide to say anything
_CLOSE = 1.15  # the most by which two systems' BLEU on short sentences may differ, for their retentions to be compared
_SOLVED = 99  # BLEU that leaves nothing to improve
_FEW = 3  # systems, whose scores a conclusion can list
_FAULTS = {
    "stops-early": "stop early",
    "omits": "omit more words",
    "repeats": "repeat themselves more",
    "adds": "add extra material",
    "reorders": "have their words out of order",
    "garbles": "have more wrong words",
}
_MOVED = 0.1  # BLEU by which sentences from training must change a score, for the score without them to come first
_OF_SCORES = ("train.init_from", "evaluate.systems", "There is no line")  # the warnings that stand beside the curve

Shape = Literal["none", "weak", "thin", "falls", "holds", "unclear"]


def shown_buckets(results: Results) -> list[BucketScores]:
    """The first system's buckets, up to the last with a sentence. An empty one before that is a gap."""
    buckets = results.first.buckets
    return buckets[: 1 + max(i for i, bucket in enumerate(buckets) if bucket.n)]


def bucket_labels(results: Results) -> list[str]:
    """With the marks that `caveats` explains."""
    return [
        bucket.label
        + "*" * (bucket.thin and bucket.n > 0)
        + "†" * any(s.buckets[i].truncated for s in results.systems.values())
        for i, bucket in enumerate(shown_buckets(results))
    ]


def label_of(name: str, results: Results) -> str:
    return f"{name} (published)" if results.systems[name].origin == "published" else name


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
    return "falls" if retention.ci[1] < 1 else "holds" if retention.ci[0] >= HOLDS_UP else "unclear"


def with_shape(results: Results, *shapes: Shape) -> list[str]:
    return [name for name, system in results.systems.items() if shape_of(system) in shapes]


def are_close(first: SystemScores, second: SystemScores) -> bool:
    """A system that starts lower has less to lose, so retention ranks only systems that start alike."""
    low, high = sorted(system.retention.short.bleu or 0 for system in (first, second))
    return high <= _CLOSE * low


def findings(results: Results) -> list[str]:
    retention = results.first.retention
    if not (retention.short.n and retention.long.n):
        empty = retention.long if retention.short.n else retention.short
        return [f"There is no retention: there are no test sentences of {empty.label} {results.unit}."]
    weak = with_shape(results, "weak")
    sentences = [_retention(name, system, results) for name, system in results.systems.items() if name not in weak]
    if weak:
        sentences.append(f"{subject(weak, 'is', 'are')} too weak to judge: under {WEAK} BLEU on short sentences.")
    return sentences + [_comparison(pair, results) for pair in results.comparisons if not pair.withheld]


def fairest(test: Results) -> Results:
    """Another test set without the sentences that a model trained on, if they move any score."""
    pairs = zip(test.systems.values(), (test.unseen or test).systems.values(), strict=True)
    is_moved = any(abs((whole.bleu or 0) - (part.bleu or 0)) >= _MOVED for whole, part in pairs)
    return test.unseen if test.unseen and is_moved else test


def overall_on(title: str, test: Results) -> str:
    def scores(part: Results) -> str:
        return ", ".join(f"{name} {number(system.bleu)}" for name, system in part.systems.items())

    whole, fair = f"BLEU on all {test.first.n:,} sentences of {title}", fairest(test)
    if fair is not test:
        unseen = f"BLEU on the {fair.first.n:,} sentences of {title} that no model trained on: {scores(fair)}."
        return f"{unseen} {whole}, as papers give it: {scores(test)}."
    if test.trained_on and not test.unseen:
        return f"{whole}, every one of which a model trained on, so this is no test: {scores(test)}."
    return f"{whole}: {scores(test)}."


def _retention(name: str, system: SystemScores, results: Results) -> str:
    retention, unit, shape = system.retention, results.unit, shape_of(system)
    short, long = retention.short, retention.long
    text = f"{name} scores {number(short.bleu)} BLEU on {short.label} {unit} and {number(long.bleu)} on {long.label}"
    text += f", a retention of {number(retention.value, 2)}"
    if shape == "thin":
        return f"{text}, on too few sentences to judge ({short.n:,} and {long.n:,}): too little data to tell."
    return f"{text} (95%: {span(retention.ci, 2, edge=1)}){': too little data to tell' * (shape == 'unclear')}."


def _comparison(pair: Comparison, results: Results) -> str:
    if not are_close(results.systems[pair.system], results.systems[pair.baseline]):
        gains = (
            f"{gain.value:+.1f} (paired 95%: {span(gain.ci)}) on {length} sentences"
            for length, gain in (("short", pair.short), ("long", pair.long))
            if gain
        )
        overall = f"{pair.bleu.value:+.1f} overall"
        return f"Against {pair.baseline}, the BLEU of {pair.system} is {listed([*gains] or [overall])}."
    gain = pair.retention
    evidence = f"difference {gain.value:+.2f}" + (f", paired 95%: {span(gain.ci, 2)}" if gain.ci else "")
    if not gain.significant:
        return f"The retentions of {pair.system} and {pair.baseline} cannot be told apart ({evidence})."
    side = "higher" if (gain.value or 0) > 0 else "lower"
    ranking = f"retention is {side} for {pair.system} than for {pair.baseline}"
    return f"From a like start, {ranking} ({evidence}).{_by_seed(pair)}"


def _by_seed(pair: Comparison) -> str:
    """The interval of a mean over seeds says nothing of seed variance, so count the seeds that agree with it."""
    gains, mean = pair.retention_by_seed.values(), pair.retention
    agreeing = sum(gain.significant and (gain.value or 0) * (mean.value or 0) > 0 for gain in gains)
    return f" Tested one by one, it holds for {agreeing} of the {len(gains)} seeds." if gains else ""


def conclusion(results: Results) -> str:
    """The curves in a few sentences, for someone who reads nothing else. It ranks by quality, never by retention."""
    retention, sentences = results.first.retention, []
    scores = {name: results.systems[name].retention for name in with_shape(results, "falls", "holds")}
    ranked = sorted(scores, key=lambda name: -(scores[name].long.bleu or 0))
    named = {name: name for name in ranked}
    if len(ranked) > _FEW:
        named = {ranked[0]: f"{ranked[0]}, the best on long sentences,", ranked[-1]: f"{ranked[-1]}, the worst,"}
    if changes := [
        f"{label} goes from {number(scores[name].short.bleu)} to {number(scores[name].long.bleu)}"
        for name, label in named.items()
    ]:
        lengths = f"{retention.short.label} {results.unit} to those of {retention.long.label}"
        sentences.append(f"From sentences of {lengths}, in BLEU, {listed(changes)}.")
    if holding := with_shape(results, "holds"):
        least = min(1, *((scores[name].ci or [0])[0] for name in holding))  # by the intervals
        share = f"at least {math.floor(100 * least + 1e-9)}%" if least < 1 - 1e-9 else "all"
        sentences.append(
            f"On the long ones, {few(holding, results)} {'keep' if holding[1:] else 'keeps'} {share} of the BLEU."
        )
    if weak := with_shape(results, "weak"):
        sentences.append(f"Too weak to judge: {few(weak, results)}.")
    if unknown := with_shape(results, "none", "thin", "unclear"):
        sentences.append(f"There is too little data to tell what length does to {few(unknown, results)}.")
    return " ".join(sentences)


def diagnosis(results: Results) -> list[str]:
    """Faults share a sentence if the same systems have them."""
    by_systems: dict[tuple[str, ...], list[str]] = {}
    for fault, phrase in _FAULTS.items():
        if names := tuple(name for name, system in results.systems.items() if fault in (system.faults or [])):
            by_systems.setdefault(names, []).append(phrase)
    lines = [
        f"As sentences grow, the outputs of {few(list(own), results)} {listed(by_systems[own])}." for own in by_systems
    ]
    if old := [name for name, system in results.systems.items() if system.faults is None]:
        remedy = "Running `evaluate` or `score` again will diagnose them."
        lines.append(f"The counts of {few(old, results)} are from an earlier release, and name no fault. {remedy}")
    return lines


def few(names: list[str], results: Results) -> str:
    share = "all" if len(names) == len(results.systems) else f"{len(names)} of the"
    return listed(names) if len(names) <= 2 * _FEW else f"{share} {len(results.systems)} systems"


def training_states(results: Results) -> tuple[list[str], list[str]]:
    """The models that overfit, and those that are still learning."""
    overfit: list[str] = []
    learning: list[str] = []
    for name, system in results.systems.items():
        states = set()
        for run in system.training:
            losses = dict(zip(*run.losses("validation_loss"), strict=True))
            if len(losses) < 2 or run.best_step not in losses:
                continue
            best, last = losses[run.best_step], losses[max(losses)]
            earlier = losses[min(list(losses)[:-1], key=lambda step: abs(step - 0.75 * run.steps))]
            if run.best_step <= 0.8 * run.steps and last > 1.02 * best + 0.01:
                states.add("overfits")
            elif run.best_step == run.steps and earlier > 1.01 * last + 0.01:
                states.add("learns")
        if states:
            (overfit if "overfits" in states else learning).append(name)
    return overfit, learning


def advice(results: Results) -> list[str]:
    """What to change. It is kept apart from the findings."""
    (overfit, learning), lines = training_states(results), []
    weak = [name for name in with_shape(results, "weak") if results.systems[name].training]
    learning = [name for name in learning if (results.systems[name].bleu or 0) < _SOLVED]
    if overfit:
        lines.append(
            f"Against overfitting in {few(overfit, results)}: add data, raise model.dropout, or lower train.steps."
        )
    if unfinished := [name for name in results.systems if name in [*learning, *weak] and name not in overfit]:
        lines.append(
            f"To improve {few(unfinished, results)}: raise train.steps, or go on from these weights with "
            "train.init_from."
        )
    return lines


def caveats(results: Results) -> list[str]:
    notes, first = warnings(results), results.first
    if results.equal_buckets:
        notes.append(
            "The test set has a quota for each length, so its overall BLEU is not that of the corpus's own mix."
        )
    if capped := [f"{name} {system.capped:g}" for name, system in results.systems.items() if system.capped]:
        mean = ", as a mean over seeds" if results.has_seeds else ""
        notes.append(f"Of {first.n:,} outputs, these ran on until the search's length cap{mean}: {', '.join(capped)}.")
    return notes + seed_notes(results)


def seed_notes(results: Results) -> list[str]:
    several = [name for name, system in results.systems.items() if system.seeds]
    others = ", and the others have one seed" * (len(several) < len(results.systems))
    seeds = f"The scores of {listed(several)} are means over seeds{others}" if several else "One seed was trained"
    is_trained = any(system.training for system in results.systems.values())
    return [f"{seeds}. The intervals cover the choice of test sentences, not seed variance."] if is_trained else []


def warnings(results: Results) -> list[str]:
    """The caveats without which a score could be misread."""
    first, notes = results.first, [warning for warning in results.warnings if warning.startswith(_OF_SCORES)]
    if results.left_out:
        notes.append(f"{results.left_out:,} test sentences are left out of every score: a model trained on them.")
    if any(bucket.thin and bucket.n for bucket in first.buckets):
        notes.append(f"* marks a bucket of fewer than {THIN} sentences, whose score is mostly noise.")
    if cut := [f"{name} {system.truncated:,}" for name, system in results.systems.items() if system.truncated]:
        notes.append(
            "† marks a bucket with sentences past an encoder's length limit. It reads only their start, so a fall "
            f"there need not be the bottleneck. Sentences cut: {', '.join(cut)}."
        )
    if published := [name for name, system in results.systems.items() if system.origin == "published"]:
        notes.append(f"Published, with the same data and settings, and not trained here: {few(published, results)}.")
    if limits := training_limits(results):
        named = ", ".join(f"{name} past {limit}" for name, limit in limits.items())
        notes.append(f"Not trained on the longest sentences, so a fall there need not be the bottleneck: {named}.")
    return notes
