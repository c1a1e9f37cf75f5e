"""What the curves say, in sentences that stay true when they show no effect."""

import math

from onevector.evaluation.results import FEWEST_SEEDS, WEAK, Comparison, Fault, Results, SystemScores
from onevector.reporting.judging import (
    JUDGED,
    are_close,
    fairest,
    is_window_alone,
    least_kept,
    shape_of,
    training_states,
    with_shape,
)
from onevector.reporting.words import few, in_seeds, interval_of, listed, number, paired, percent, span, subject, verb

_SOLVED = 99  # BLEU that leaves nothing to improve
_FEW = 3  # systems, whose scores a conclusion can list
_FAULTS: dict[Fault, str] = {
    "stops-early": "stop early",
    "omits": "omit more words",
    "repeats": "repeat themselves more",
    "adds": "add extra material",
    "reorders": "have their words out of order",
    "garbles": "have more wrong words",
    "empty": "are more often empty",
    "loses-names": "lose more of their names and numbers",
    "unrelated": "more often have nothing to do with their source",
}


def conclusion(results: Results) -> str:
    """The curves in a few sentences, for someone who reads nothing else. It ranks by quality, never by retention."""
    parts = (_main_number, _changes, _late_falls, _holding, _not_as_it_seems, _not_judged)
    return " ".join(sentence for part in parts for sentence in part(results))


def _own_among_published(results: Results) -> list[str]:
    own = [name for name, system in results.systems.items() if system.origin != "published"]
    return own if len(own) < len(results.systems) else []


def _main_number(results: Results) -> list[str]:
    """The steepest fall."""
    falling = [name for name in with_shape(results, "falls") if not is_window_alone(results.systems[name])]
    falling = [name for name in falling if name in _own_among_published(results)] or falling
    if not falling:
        return []
    name = min(falling, key=lambda name: results.systems[name].retention.value or 0)
    return [f"On long sentences, {name} keeps {percent(results.systems[name].retention.value)} of its BLEU."]


def _changes(results: Results) -> list[str]:
    retentions = {name: results.systems[name].retention for name in with_shape(results, *JUDGED)}
    ranked = sorted(retentions, key=lambda name: -(retentions[name].long.bleu or 0))
    if not ranked:
        return []
    labels = {name: name for name in ranked}
    if len(ranked) > _FEW:
        own = [name for name in ranked if name in _own_among_published(results)][:_FEW]
        labels = {name: name for name in ranked if name in (ranked[0], ranked[-1], *own)}
        labels[ranked[0]] += ", the highest on long sentences,"
        labels[ranked[-1]] += ", the lowest,"
    changes = [
        f"{label} goes from {number(retentions[name].short.bleu)} to {number(retentions[name].long.bleu)}"
        for name, label in labels.items()
    ]
    short, long = results.first.retention.short, results.first.retention.long
    return [f"From sentences of {short.label} {results.unit} to those of {long.label}, in BLEU, {listed(changes)}."]


def _late_falls(results: Results) -> list[str]:
    sentences = []
    for name in with_shape(results, "falls-late")[:_FEW]:
        system = results.systems[name]
        lowest = system.retention.lowest
        assert lowest
        bucket = system.buckets[lowest.bucket]
        sentences.append(
            f"But at {bucket.label} {results.unit}, {name} falls to {number(bucket.bleu)}, which is "
            f"{percent(lowest.value)} of its BLEU on short sentences."
        )
    return sentences


def _holding(results: Results) -> list[str]:
    holding = with_shape(results, "holds")
    if not holding:
        return []
    least = math.floor(100 * min(least_kept(results.systems[name]) for name in holding) + 1e-9)
    share = f"at least {least}%" if least < 100 else "all"
    return [f"On the long ones, {few(holding, results)} {verb(holding, 'keeps', 'keep')} {share} of the BLEU."]


def _not_as_it_seems(results: Results) -> list[str]:
    sentences = []
    if faulty := with_shape(results, "faulty"):
        sentences.append(f"For {few(faulty, results)}, the average hides a fault that grows with length.")
    if rising := with_shape(results, "rises"):
        sentences.append(
            f"Something else lowers the short sentences of {few(rising, results)}, so retention says nothing of "
            "length there."
        )
    return sentences


def _not_judged(results: Results) -> list[str]:
    sentences = []
    if weak := with_shape(results, "weak"):
        sentences.append(f"Too weak to judge: {few(weak, results)}.")
    unknown = with_shape(results, "none", "thin", "unclear")
    unsteady = [name for name in with_shape(results, "unclear") if results.systems[name].covers_seeds]
    if len(unsteady) <= _FEW:
        for name in unsteady:
            shares = listed(percent(curve.retention.value) for curve in results.systems[name].seeds.values())
            sentences.append(f"The seeds of {name} keep {shares}, which is too uneven to tell what length does to it.")
        unknown = [name for name in unknown if name not in unsteady]
    if unknown:
        sentences.append(f"There is too little data to tell what length does to {few(unknown, results)}.")
    return sentences


def findings(results: Results) -> list[str]:
    """The details behind the conclusion: each system's retention, and each one against the first."""
    retention = results.first.retention
    if not (retention.short.n and retention.long.n):
        empty = retention.long if retention.short.n else retention.short
        return [f"There is no retention: there are no test sentences of {empty.label} {results.unit}."]
    weak = with_shape(results, "weak")
    sentences = [_retention(name, system, results.unit) for name, system in results.systems.items() if name not in weak]
    if weak:
        sentences.append(f"{subject(weak, 'is', 'are')} too weak to judge: under {WEAK} BLEU on short sentences.")
    return sentences + [_comparison(pair, results) for pair in results.comparisons if not pair.withheld]


def _retention(name: str, system: SystemScores, unit: str) -> str:
    retention, shape = system.retention, shape_of(system)
    short, long = retention.short, retention.long
    text = (
        f"{name} scores {number(short.bleu)} BLEU on {short.label} {unit} and {number(long.bleu)} on {long.label}, "
        f"a retention of {number(retention.value, 2)}"
    )
    if shape == "thin":
        return f"{text}, on too few sentences to judge ({short.n:,} and {long.n:,}): too little data to tell."
    text += f" ({interval_of(system)}: {span(retention.ci, 2, edge=1)})"
    text += ": too little data to tell." if shape == "unclear" else "."
    if system.seeds:
        text += f" Its seeds have {listed(number(curve.retention.value, 2) for curve in system.seeds.values())}."
    return text


def _comparison(pair: Comparison, results: Results) -> str:
    if not are_close(results.systems[pair.system], results.systems[pair.baseline]):
        ranges = {"short": pair.short, "long": pair.long}
        gains = [f"{gain.value:+.1f} ({paired(gain)}) on {length} sentences" for length, gain in ranges.items() if gain]
        overall = f"{pair.bleu.value:+.1f} overall"
        return f"Against {pair.baseline}, the BLEU of {pair.system} is {listed(gains or [overall])}."
    gain = pair.retention
    evidence = f"difference {number(gain.value, 2)}, {paired(gain, 2)}"
    if not gain.significant:
        cannot = f"The retentions of {pair.system} and {pair.baseline} cannot be told apart ({evidence})."
        return cannot + _agreeing_seeds(pair)
    side = "higher" if (gain.value or 0) > 0 else "lower"
    ranking = f"retention is {side} for {pair.system} than for {pair.baseline}{in_seeds([gain])}"
    return f"From a like start, {ranking} ({evidence})."


def _agreeing_seeds(pair: Comparison) -> str:
    """Why a difference is not significant, where its interval over sentences alone seems to say that it is."""
    mean, gains = pair.retention, pair.retention_by_seed.values()
    seems_clear = mean.ci is not None and not mean.ci[0] <= 0 <= mean.ci[1]
    if not (seems_clear and gains and (mean.seeds or 0) < FEWEST_SEEDS):
        return ""
    agreeing = sum(gain.significant and (gain.value or 0) * (mean.value or 0) > 0 for gain in gains)
    return f" Tested one by one, the difference holds for only {agreeing} of the {len(gains)} seeds."


def overall_on(title: str, test: Results) -> str:
    """Another test set's scores."""

    def scores(part: Results) -> str:
        return ", ".join(f"{name} {number(system.bleu)}" for name, system in part.systems.items())

    whole = f"BLEU on all {test.first.n:,} sentences of {title}"
    fair = fairest(test)
    if fair is not test:
        unseen = f"BLEU on the {fair.first.n:,} sentences of {title} that no model trained on: {scores(fair)}."
        return f"{unseen} {whole}, as papers give it: {scores(test)}."
    if test.trained_on and not test.unseen:
        return f"{whole}, every one of which a model trained on, so this is no test: {scores(test)}."
    return f"{whole}: {scores(test)}."


def diagnosis(results: Results) -> list[str]:
    """Faults share a sentence if the same systems have them."""
    by_systems: dict[tuple[str, ...], list[Fault]] = {}
    for fault in _FAULTS:
        if names := tuple(name for name, system in results.systems.items() if fault in (system.faults or [])):
            by_systems.setdefault(names, []).append(fault)
    sentences = []
    for names, faults in by_systems.items():
        starts = {results.systems[name].faults_from.get(fault) for name in names for fault in faults}
        start = starts.pop() if len(starts) == 1 else None
        where = f", from about {start - 1} {results.unit}" if start else ""
        phrases = listed(_FAULTS[fault] for fault in faults)
        sentences.append(f"As sentences grow, the outputs of {few(names, results)} {phrases}{where}.")
    return sentences


def undiagnosed(results: Results) -> list[str]:
    """What was not looked for, since stored counts lack it."""
    sentences = []
    remedy = "Running `evaluate` or `score` again will count them."
    if names := [name for name, system in results.systems.items() if system.faults is None]:
        sentences.append(f"Faults are not judged for {few(names, results)}: the stored counts lack them. {remedy}")
    if names := [name for name, system in results.systems.items() if system.faults_not_judged]:
        faults = dict.fromkeys(fault for name in names for fault in results.systems[name].faults_not_judged)
        sentences.append(f"Not judged for {few(names, results)}, as the stored counts lack them: {listed(faults)}.")
    return sentences


def advice(results: Results) -> list[str]:
    """What to change. It is kept apart from the findings."""
    overfit, learning = training_states(results)
    weak = [name for name in with_shape(results, "weak") if results.systems[name].training]
    learning = [name for name in learning if (results.systems[name].bleu or 0) < _SOLVED]
    unfinished = [name for name in results.systems if name in [*learning, *weak] and name not in overfit]
    overfit, unfinished = (
        [name for name in names if results.systems[name].origin is None] for names in (overfit, unfinished)
    )
    lines = []
    if overfit:
        lines.append(
            f"Against overfitting in {few(overfit, results)}: add data, raise model.dropout, or lower train.steps."
        )
    if unfinished:
        lines.append(
            f"To improve {few(unfinished, results)}: raise train.steps, or go on from these weights with "
            "train.init_from."
        )
    return lines
