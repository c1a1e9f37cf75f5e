"""Each design against report.control. A model that keeps everything also falls if it is trained too little."""

from functools import partial
from itertools import combinations

from onevector.evaluation.results import Results, Scores, SystemScores
from onevector.reporting.caveats import caveats
from onevector.reporting.charts import Panel, draw_panels, thinned
from onevector.reporting.designs import capacity, design_of
from onevector.reporting.judging import is_window_alone
from onevector.reporting.sections import Section, table_by_bucket
from onevector.reporting.sections.faults import NAMES_KEPT, names_kept
from onevector.reporting.sections.sizes import long_lead
from onevector.reporting.words import bounds, few, in_seeds, listed, number, paired, percent, subject

_FLAT = 0.9  # the retention from which a control shows that the training is enough for long sentences
_UNDERTRAINED = 15  # BLEU on short sentences. A model under it has not learned to use the state that it has.


def _share(scores: Scores) -> float | None:
    return scores.of_control.value if scores.of_control else None


def _share_in_percent(scores: Scores) -> float | None:
    share = _share(scores)
    return None if share is None else 100 * share


def control(results: Results) -> Section | None:
    name = results.report.control
    retention = results.first.retention
    if name not in results.systems or len(results.systems) < 2 or not (retention.short.n and retention.long.n):
        return None

    def cells(_: str, part: Scores) -> list[str]:
        interval = part.of_control.ci if part.of_control else None
        return [number(part.bleu), number(_share(part), 2), *bounds(interval), number(names_kept(part))]

    panels = [
        Panel.by_bucket(results, "BLEU", lambda bucket: bucket.bleu),
        Panel.by_bucket(results, "Share of the control's BLEU, %", _share_in_percent),
        Panel.by_bucket(results, NAMES_KEPT, names_kept),
    ]
    others = {other: system for other, system in results.systems.items() if other != name}
    seeds = " Faint lines are single seeds." if results.has_seeds else ""
    return Section(
        title="How much of the control's BLEU does each design keep?",
        caption=f"The control, {name}, has the same data and batches. What it loses with length is due to the text or "
        f"the training, so only a share that falls points to a design's own limit.{seeds}{thinned(results).note}",
        conclusion=" ".join([*_shares(name, others, results), *_falling(name, results)]),
        table=table_by_bucket(results, ["BLEU", "Share of the control's", "95% from", "95% to", NAMES_KEPT], cells),
        draw=partial(draw_panels, results, [panel for panel in panels if not panel.is_empty]),
        findings=[*(_change(other, system) for other, system in others.items()), *_remedies(others, results)],
        notes=[*_doubts(name, results), *caveats(results)],
    )


def _shares(name: str, others: dict[str, SystemScores], results: Results) -> list[str]:
    retention = results.systems[name].retention
    short, long = retention.short, retention.long
    shares = [
        f"{other} {percent(_share(system.retention.long))} (from {percent(_share(system.retention.short))})"
        for other, system in others.items()
        if not is_window_alone(system)
    ]
    sentences = [
        f"From sentences of {short.label} {results.unit} to those of {long.label}, the control, {name}, goes from "
        f"{number(short.bleu)} to {number(long.bleu)} BLEU."
    ]
    return sentences + ([f"Of its BLEU on the long ones, the others have: {listed(shares)}."] if shares else [])


def _falling(name: str, results: Results) -> list[str]:
    """A share falls exactly where retention is lower than the control's."""
    tests = {
        pair.system: pair.retention
        for pair in results.comparisons
        if pair.baseline == name and not pair.retention.withheld and not is_window_alone(results.systems[pair.system])
    }
    falling = {other: test for other, test in tests.items() if test.significant and (test.value or 0) < 0}
    if not falling:
        return ["No share falls with length by more than chance."] if tests else []
    return [f"The share falls by more than chance for {few(list(falling), results)}{in_seeds(falling.values())}."]


def _change(name: str, system: SystemScores) -> str:
    short, long = system.retention.short, system.retention.long
    return (
        f"{name} goes from {number(short.bleu)} to {number(long.bleu)} BLEU, and from {percent(_share(short))} to "
        f"{percent(_share(long))} of the control's."
    )


def _remedies(systems: dict[str, SystemScores], results: Results) -> list[str]:
    """What a larger state of the same design buys, and what a layer of another kind does."""
    sentences = []
    for pair in combinations(systems, 2):
        plain, changed = sorted(
            pair, key=lambda name: (len(set(systems[name].mixers or ())), capacity(systems[name]) or 0)
        )
        change = _one_change(systems[plain], systems[changed])
        gain = long_lead(results, changed, plain)
        if change and gain.value is not None:
            sureness = f"more than chance{in_seeds([gain])}" if gain.significant else "which may be chance"
            sentences.append(
                f"{change}, {changed} differs from {plain} by {gain.value:+.1f} BLEU on long sentences "
                f"({paired(gain)}), {sureness}."
            )
    return sentences


def _one_change(plain: SystemScores, changed: SystemScores) -> str | None:
    small, large = capacity(plain), capacity(changed)
    if not (plain.mixers and changed.mixers and small) or is_window_alone(plain):
        return None
    if design_of(plain) == design_of(changed) and large and large > small:
        return f"With {large / small:.1f} times the state"
    replaced = [new for old, new in zip(plain.mixers, changed.mixers, strict=False) if old != new]
    first_layers = [
        {key: value for key, value in system.settings.items() if key.startswith("model.mixer-1.")}
        for system in (plain, changed)
    ]
    if len(replaced) == 1 and len(set(plain.mixers)) == 1 and first_layers[0] == first_layers[1]:
        return f"With {replaced[0]} in one layer"
    return None


def _doubts(name: str, results: Results) -> list[str]:
    notes = []
    retention = results.systems[name].retention.value or 0
    if retention < _FLAT:
        notes.append(
            f"The control itself keeps only {percent(retention)}, so a fall in BLEU alone shows no bottleneck here."
        )
    undertrained = [
        other for other, system in results.systems.items() if (system.retention.short.bleu or 0) < _UNDERTRAINED
    ]
    if undertrained:
        notes.append(
            f"{subject(undertrained, 'is', 'are')} under {_UNDERTRAINED} BLEU on short sentences. That is too little "
            "training to show what a state can hold."
        )
    return notes
