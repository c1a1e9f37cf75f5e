"""How the outputs fail, and how many of the names and numbers they keep."""

from collections.abc import Callable
from functools import partial

from onevector.evaluation.results import THIN, Diagnosis, Results, Scores, SystemScores
from onevector.reporting.caveats import caveats
from onevector.reporting.charts import Panel, draw_panels, thinned
from onevector.reporting.findings import diagnosis, undiagnosed
from onevector.reporting.sections import Section, table_by_bucket
from onevector.reporting.words import number

NAMES_KEPT = "Names and numbers kept, %"

Measure = Callable[[Scores], float | None]


def _percent_of(share: Callable[[Diagnosis], float | None]) -> Measure:
    def measure(scores: Scores) -> float | None:
        value = share(scores.diagnosis) if scores.diagnosis else None
        return None if value is None else 100 * value

    return measure


names_kept = _percent_of(lambda diagnosis: diagnosis.names_kept)
_MEASURES: dict[str, Measure] = {
    "Missing at the start, %": _percent_of(lambda diagnosis: diagnosis.missing[0]),
    "Missing in the middle, %": _percent_of(lambda diagnosis: diagnosis.missing[1]),
    "Missing at the end, %": _percent_of(lambda diagnosis: diagnosis.missing[2]),
    "Repeated, %": _percent_of(lambda diagnosis: diagnosis.repeated),
    NAMES_KEPT: names_kept,
    "Output length, %": lambda scores: None if scores.length_ratio is None else 100 * scores.length_ratio,
}


def faults(results: Results) -> Section | None:
    if all(system.faults is None for system in results.systems.values()):
        return None
    panels = [Panel.by_bucket(results, title, measure) for title, measure in _MEASURES.items()]
    retention = results.first.retention
    if min(retention.short.n, retention.long.n) < THIN:
        otherwise = "Faults are not judged: there are too few short or long sentences."
    else:
        otherwise = "No fault clearly grows with length."
    return Section(
        title="How do the outputs fail?",
        caption="Missing: the reference's words that the output lacks, in each third of the reference. A good "
        "translation also words things differently, so look at how this changes with length. Repeated: the output's "
        "runs of three words that it has already written. Names and numbers are those that the reference keeps too, "
        f"if there are any.{thinned(results).note}",
        conclusion=" ".join(diagnosis(results)) or otherwise,
        table=table_by_bucket(
            results, list(_MEASURES), lambda _, part: [number(of(part)) for of in _MEASURES.values()]
        ),
        draw=partial(draw_panels, results, [panel for panel in panels if not panel.is_empty]),
        notes=undiagnosed(results),
    )


def names(results: Results) -> Section | None:
    """For pretrained embeddings, whose users care most about what can be looked up in them."""
    systems = results.systems
    if results.report.lead != "names" and all(system.encoder != "pretrained" for system in systems.values()):
        return None
    panels = [
        Panel.by_bucket(results, "BLEU", lambda bucket: bucket.bleu),
        Panel.by_bucket(results, NAMES_KEPT, names_kept),
    ]
    changes = {name: _change(name, system) for name, system in systems.items()}
    embeddings = [name for name, system in systems.items() if system.encoder == "pretrained" and not system.slots]
    short, long = results.first.retention.short, results.first.retention.long
    return Section(
        title="How much can be read back?",
        caption="Names and numbers are those that the source and the reference share. This is what one small decoder "
        f"recovers, so it is a lower bound on what a vector holds.{thinned(results).note}",
        conclusion=f"From sentences of {short.label} {results.unit} to those of {long.label}, "
        f"{'; '.join(changes[name] for name in embeddings or systems)}.",
        table=table_by_bucket(
            results, ["BLEU", NAMES_KEPT], lambda _, part: [number(part.bleu), number(names_kept(part))]
        ),
        draw=partial(draw_panels, results, [panel for panel in panels if not panel.is_empty]),
        findings=[f"{change}." for change in changes.values()],
        notes=caveats(results),
    )


def _change(name: str, system: SystemScores) -> str:
    short, long = system.retention.short, system.retention.long
    text = f"{name} goes from {number(short.bleu)} to {number(long.bleu)} BLEU"
    if None not in (names_kept(short), names_kept(long)):
        text += f", and from {names_kept(short):.0f}% to {names_kept(long):.0f}% of the names and numbers"
    return text
