"""The scores: by length, overall and on other test sets, who leads, and how the outputs fail."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from onevector.evaluation.results import THIN, Curve, Difference, Results, Scores
from onevector.reporting import findings
from onevector.reporting.charts import Panel, draw_curve, draw_curves, draw_panels, thinned
from onevector.reporting.findings import are_close, few, shown_buckets
from onevector.reporting.sections import Section
from onevector.reporting.style import grid, legend, nth_style
from onevector.reporting.tables import Table
from onevector.reporting.words import bounds, listed, number, span

_MEASURES: dict[str, Callable[[Any], float | None]] = {
    "Missing at the start": lambda part: part.diagnosis and part.diagnosis.missing[0],
    "Missing in the middle": lambda part: part.diagnosis and part.diagnosis.missing[1],
    "Missing at the end": lambda part: part.diagnosis and part.diagnosis.missing[2],
    "Repeated": lambda part: part.diagnosis and part.diagnosis.repeated,
    "Names and numbers kept": lambda part: part.diagnosis and part.diagnosis.names_kept,
    "Output length": lambda part: part.length_ratio,
}


def by_bucket(results: Results, header: list[str], cells: Callable[[str, Any], list[str]]) -> Table:
    """A row for each system and bucket."""
    rows = [
        [name, bucket.spelled, str(bucket.n), *cells(name, bucket)]
        for name, system in results.systems.items()
        for bucket in system.buckets[: len(shown_buckets(results))]
    ]
    return Table(["System", f"Source {results.unit}", "Sentences", *header], rows)


def bleu_by_length(results: Results) -> Section:
    def cells(name: str, part: Scores) -> list[str]:
        scores = [number(part.bleu, 2), *bounds(part.ci), number(part.chrf, 2), number(part.length_ratio, 2)]
        capped = f"{part.capped:g}" if results.systems[name].training and part.n else number(None)
        return [*scores, capped, number(part.floor, 2), number(part.readable, 0)]

    drawn, left_out = thinned(results)
    caption = f"BLEU by source length, on {results.first.n:,} test sentences. Bands are 95% intervals.{left_out}"
    caption += " Thin lines are the seeds of a model that has several, and its thick line their mean." * drawn.has_seeds
    caption += " The floor is the highest of any system." * (results.first.floor is not None)
    header = ["BLEU", "95% from", "95% to", "chrF", "Length ratio", "Cut off", "Floor", "Numbers readable"]
    return Section(
        "How much does each system lose as sentences grow?",
        caption,
        findings.conclusion(results),
        by_bucket(results, header, cells),
        partial(draw_curve, drawn, "bleu"),
        findings.findings(results),
        findings.caveats(results),
    )


def _percent(title: str, part: Scores) -> float | None:
    return (share := _MEASURES[title](part)) and 100 * share


def faults(results: Results) -> Section:
    count, retention, panels = len(shown_buckets(results)), results.first.retention, []
    for title in _MEASURES:
        shares = {name: [_percent(title, b) for b in s.buckets[:count]] for name, s in results.systems.items()}
        if any(share is not None for own in shares.values() for share in own):
            panels.append(Panel({name: (None, own) for name, own in shares.items()}, {"title": f"{title}, %"}))
    is_thin = min(retention.short.n, retention.long.n) < THIN
    otherwise = "There are too few short or long sentences to name a fault." if is_thin else ""
    header = [f"{title}, %" for title in _MEASURES]
    return Section(
        "How do the outputs fail?",
        "Missing: the reference's words that the output lacks, in each third of the reference. A good translation "
        "also words things differently, so look at how this changes with length. Repeated: the output's runs of "
        "three words that it has already written. Names and numbers are those that the reference keeps too, if there "
        f"are any.{thinned(results)[1]}",
        " ".join(findings.diagnosis(results)) or otherwise or "No fault clearly grows with length.",
        by_bucket(results, header, lambda _, part: [number(_percent(title, part)) for title in _MEASURES]),
        partial(draw_panels, results, panels),
    )


def names(results: Results) -> Section | None:
    """For pretrained embeddings, whose users care most about what can be looked up in them."""
    systems, retention, kept = results.systems, results.first.retention, partial(_percent, "Names and numbers kept")
    if results.report.lead != "names" and all(system.encoder != "pretrained" for system in systems.values()):
        return None
    bleu, shares, said = Panel({}, {"title": "BLEU"}), Panel({}, {"title": "Names and numbers kept, %"}), {}
    for name, system in systems.items():
        buckets = system.buckets[: len(shown_buckets(results))]
        short, long = system.retention.short, system.retention.long
        bleu.lines[name], shares.lines[name] = (None, [b.bleu for b in buckets]), (None, list(map(kept, buckets)))
        said[name] = f"{name} goes from {number(short.bleu)} to {number(long.bleu)} BLEU"
        if None not in (kept(short), kept(long)):
            said[name] += f", and from {kept(short):.0f}% to {kept(long):.0f}% of the names and numbers"
    lengths = f"sentences of {retention.short.label} {results.unit} to those of {retention.long.label}"
    embedded = [said[name] for name, system in systems.items() if system.encoder == "pretrained" and not system.slots]
    return Section(
        "How much can be read back?",
        "Names and numbers are those that the source and the reference share. This is what one small decoder recovers, "
        f"so it is a lower bound on what a vector holds.{thinned(results)[1]}",
        f"From {lengths}, {'; '.join(embedded or said.values())}.",
        by_bucket(results, ["BLEU", "Names and numbers kept, %"], lambda _, b: [number(b.bleu), number(kept(b))]),
        partial(draw_panels, results, [bleu, shares]),
        [f"{line}." for line in said.values()],
        findings.caveats(results),
    )


def summary_table(results: Results) -> Table:
    """A row for each system. Bold marks a lead that is significant."""
    buckets, names, rows = shown_buckets(results), list(results.systems), []
    for (name, system), pair in zip(results.systems.items(), [None, *results.comparisons], strict=True):
        scores = [number(part.bleu) for part in system.buckets[: len(buckets)]]
        against = [number(pair.bleu.value), "yes" if pair.bleu.significant else "no"] if pair else ["–", "–"]
        overall = [number(system.bleu, 2), number(system.retention.value, 2)]
        rows.append([findings.label_of(name, results), *scores, *overall, *against])
    rows.append(["Sentences", *(str(part.n) for part in [*buckets, results.first]), "", "", ""])
    leads = enumerate(results.leaders[: len(buckets)] + results.leaders[-1:], 1)
    bold = [(names.index(lead.system), column) for column, lead in leads if lead and lead.bleu.significant]
    labels = [label.replace("-", "–") for label in findings.bucket_labels(results)]
    header = [f"BLEU by {results.unit}", *labels, "All", "Retention", *["Minus first", "Significant"] * bool(names[1:])]
    return Table(header, [row[: len(header)] for row in rows], bold=bold)


def leaders(results: Results) -> Section | None:
    if not (results.comparisons and results.leaders):
        return None
    sentences, lines = [], []
    for among, found in (("", results.leaders), (" without attention", results.leaders_without_attention)):
        judged = {b.label: lead for b, lead in zip(results.first.buckets, found, strict=False) if lead and not b.thin}
        clear = Counter(lead.system for lead in judged.values() if lead.bleu.significant)
        wins = [f"{name} has a significant lead in {count}" for name, count in clear.items()]
        if judged:
            sentences.append(
                f"Of the {len(judged)} buckets with enough sentences{f', among the systems{among}' if among else ''}, "
                f"{listed(wins) if wins else 'none has a significant leader'}."
            )
        lines += [
            f"On {label}{among}, {lead.system} is {number(lead.bleu.value)} above {lead.runner_up} "
            f"(95%: {span(lead.bleu.ci)})."
            for label, lead in (judged | {"all sentences": found[-1]} if found else {}).items()
            if lead
        ]
    return Section(
        "Which system leads at each length?",
        "A leader is in bold if the paired 95% interval of its lead over the next is above zero. These are many tests, "
        "with no correction. The last two columns compare each system's overall BLEU with the first's. Each bucket has "
        "its own penalty for short outputs, so buckets do not average to the overall score.",
        " ".join(sentences) or "No bucket has enough sentences to name a leader.",
        summary_table(results),
        findings=lines,
    )


def scores(results: Results) -> Section:
    def row(label: str, curve: Curve, known: Scores | None = None) -> list[str]:
        overall = [str(curve.n), number(curve.bleu, 2), *bounds(curve.ci), number(curve.floor, 2), number(curve.chrf)]
        retention = [number(curve.retention.value, 2), *bounds(curve.retention.ci, edge=1)]
        words = f"{number(known.bleu, 2)} (n={known.n})" if known else "–"
        return [label, *overall, number(curve.length_ratio, 2), *retention, words]

    rows = []
    for name, system in results.systems.items():
        rows.append(row(name, system, system.known_words))
        rows += [row(f"{name}, seed {seed}", curve) for seed, curve in system.seeds.items()]
    header = ["System", "Sentences", "BLEU", "BLEU 95% from", "BLEU 95% to", "Floor", "chrF", "Length ratio"]
    header += ["Retention", "Retention 95% from", "Retention 95% to"]
    header += ["BLEU, no unknown words"] * any(system.known_words for system in results.systems.values())
    retention, best = results.first.retention, max(results.systems, key=lambda name: results.systems[name].bleu or 0)
    return Section(
        "How do they score overall?",
        f"On all {results.first.n:,} sentences. Retention is BLEU on {retention.long.label} {results.unit} "
        f"({retention.long.n:,} sentences) over BLEU on {retention.short.label} ({retention.short.n:,}). It says how "
        "steep a curve is. A worse system can have the higher retention, since it has less to lose.",
        f"{best} scores {number(results.systems[best].bleu)} BLEU{', the most' if results.comparisons else ''}.",
        Table(header, [cells[: len(header)] for cells in rows]),
    )


def paired_tests(results: Results) -> Section | None:
    def row(label: str, measure: str, gain: Difference, is_judged: bool = True) -> list[str]:
        verdict = "–" if gain.value is None else "not judged" if not is_judged else "yes" if gain.significant else "no"
        return [label, measure, number(gain.value, 2), *bounds(gain.ci), verdict]

    if not results.comparisons:
        return None
    baseline, rows = results.comparisons[0].baseline, []
    for pair in results.comparisons:
        is_judged = not pair.withheld and are_close(results.systems[pair.system], results.first)
        rows += [row(pair.system, "BLEU", pair.bleu), row(pair.system, "Retention", pair.retention, is_judged)]
        for seed, gain in pair.retention_by_seed.items() if is_judged else ():
            rows.append(row(pair.system, f"Retention, seed {seed}", gain))
        for bucket, gain in zip(shown_buckets(results), pair.buckets, strict=False):
            rows.append(row(pair.system, f"BLEU on {bucket.label}", gain, not bucket.thin))
    differing = [pair.system for pair in results.comparisons if pair.bleu.significant]
    which = few(differing, results) if differing else "no system"
    which = "every other system" if len(differing) == len(results.comparisons) > 1 else which
    return Section(
        "Could the differences be chance?",
        f"Each system minus {baseline}. The paired test draws the sentences anew {results.settings.resamples:,} times, "
        "the same ones for both systems. An interval that holds zero shows no difference. Retention is judged only "
        "between systems that are close on short sentences, are not too weak, and have enough sentences.",
        f"BLEU differs from that of {baseline} by more than chance for {which}.",
        Table([f"Minus {baseline}", "In", "Difference", "95% from", "95% to", "Significant"], rows, text_columns=2),
    )


def other_tests(results: Results) -> Section | None:
    def draw(figure: Figure) -> None:
        lines: dict[str, Any] = {}
        for axes, (title, test) in zip(grid(figure, len(tests), columns=1), tests.items(), strict=True):
            styles = {name: nth_style(i) for i, name in enumerate({**results.systems, **test.systems})}
            lines |= draw_curves(axes, test, styles)
            axes.set_title(title)
        legend(figure, lines)

    tests = {title: findings.fairest(whole) for title, whole in results.other_tests.items()}
    lines, notes, rows, answers = [], [], [], []
    for (title, test), whole in zip(tests.items(), results.other_tests.values(), strict=True):
        lines += findings.findings(test)
        notes += [*findings.caveats(test), *whole.about.values()]
        answers += [findings.overall_on(title, whole), findings.conclusion(test)]
        for name, system in test.systems.items():
            parts: dict[str, Scores] = {"not trained on": system} if test is not whole else {}
            parts |= {"all": whole.systems[name]} | {b.spelled: b for b in system.buckets if b.n}
            rows += [
                [f"{name} on {title}", label, str(part.n), number(part.bleu), span(part.ci), number(part.chrf)]
                for label, part in parts.items()
            ]
    table = Table(["System", f"Source {results.unit}", "Sentences", "BLEU", "95%", "chrF"], rows)
    caption = "The same models, buckets and intervals, on other test sets."
    return (
        Section("Does it hold on other text?", caption, " ".join(answers), table, draw, lines, notes) if tests else None
    )
