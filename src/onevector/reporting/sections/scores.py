"""The scores: by length, overall, and on other test sets."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure

from onevector.evaluation.results import Curve, Results, Scores
from onevector.reporting.caveats import caveats
from onevector.reporting.charts import draw_curve, draw_curves, thinned
from onevector.reporting.findings import conclusion, findings, overall_on
from onevector.reporting.judging import fairest
from onevector.reporting.line_styles import nth_style, styles_of
from onevector.reporting.sections import Section, table_by_bucket
from onevector.reporting.style import grid, legend
from onevector.reporting.tables import Table
from onevector.reporting.words import bounds, number, span


def bleu_by_length(results: Results) -> Section:
    def cells(name: str, part: Scores) -> list[str]:
        has_a_cap = results.systems[name].kind in ("model", "transformers")
        capped = f"{part.capped:g}" if has_a_cap and part.n else number(None)
        scores = [number(part.bleu, 2), *bounds(part.ci), number(part.chrf, 2), number(part.length_ratio, 2)]
        return [*scores, capped, number(part.floor, 2), number(part.readable, 0)]

    drawn = thinned(results)
    caption = f"BLEU by source length, on {results.first.n:,} test sentences. Bands are 95% intervals.{drawn.note}"
    if results.with_systems(drawn.names).has_seeds:
        caption += " Thin lines are the seeds of a model that has several, and its thick line their mean."
    if results.first.floor is not None:
        caption += " The floor is the highest of any system."
    header = ["BLEU", "95% from", "95% to", "chrF", "Length ratio", "Cut off", "Floor", "Numbers readable"]
    return Section(
        title="How much does each system lose as sentences grow?",
        caption=caption,
        conclusion=conclusion(results),
        table=table_by_bucket(results, header, cells),
        draw=partial(draw_curve, results, "bleu", names=drawn.names),
        findings=findings(results),
        notes=caveats(results),
    )


def scores(results: Results) -> Section:
    header = ["System", "Sentences", "BLEU", "BLEU 95% from", "BLEU 95% to", "Floor", "chrF", "Length ratio"]
    header += ["Retention", "Retention 95% from", "Retention 95% to"]
    if any(system.known_words for system in results.systems.values()):
        header.append("BLEU, no unknown words")

    def row(label: str, curve: Curve, known: Scores | None = None) -> list[str]:
        overall = [str(curve.n), number(curve.bleu, 2), *bounds(curve.ci), number(curve.floor, 2), number(curve.chrf)]
        retention = [number(curve.retention.value, 2), *bounds(curve.retention.ci, edge=1)]
        known_words = f"{number(known.bleu, 2)} (n={known.n})" if known else "–"
        return [label, *overall, number(curve.length_ratio, 2), *retention, known_words][: len(header)]

    rows = []
    for name, system in results.systems.items():
        rows.append(row(name, system, system.known_words))
        rows += [row(f"{name}, seed {seed}", curve) for seed, curve in system.seeds.items()]
    short, long = results.first.retention.short, results.first.retention.long
    best = max(results.systems, key=lambda name: results.systems[name].bleu or 0)
    return Section(
        title="How do they score overall?",
        caption=f"On all {results.first.n:,} sentences. Retention is BLEU on {long.label} {results.unit} "
        f"({long.n:,} sentences) over BLEU on {short.label} ({short.n:,}). It says how "
        "steep a curve is. A worse system can have the higher retention, since it has less to lose.",
        conclusion=f"{best} scores {number(results.systems[best].bleu)} "
        f"BLEU{', the most' if results.comparisons else ''}.",
        table=Table(header, rows),
    )


def other_tests(results: Results) -> Section | None:
    if not results.other_tests:
        return None
    section = Section(
        title="Does it hold on other text?",
        caption="The same models, buckets and intervals, on other test sets.",
        conclusion=" ".join(
            f"{overall_on(title, test)} {conclusion(fairest(test))}" for title, test in results.other_tests.items()
        ),
        table=_other_tests_table(results),
        draw=partial(_draw_other_tests, results),
    )
    for test in results.other_tests.values():
        section.findings += findings(fairest(test))
        section.notes += [*caveats(fairest(test)), *test.about.values()]
    return section


def _other_tests_table(results: Results) -> Table:
    rows = []
    for title, whole in results.other_tests.items():
        fair = fairest(whole)
        for name, system in fair.systems.items():
            parts: dict[str, Scores] = {} if fair is whole else {"not trained on": system}
            parts["all"] = whole.systems[name]
            parts |= {bucket.spelled: bucket for bucket in system.buckets if bucket.n}
            rows += [
                [f"{name} on {title}", label, str(part.n), number(part.bleu), span(part.ci), number(part.chrf)]
                for label, part in parts.items()
            ]
    return Table(["System", f"Source {results.unit}", "Sentences", "BLEU", "95%", "chrF"], rows)


def _draw_other_tests(results: Results, figure: Figure) -> None:
    styles = styles_of(results)
    handles: dict[str, Any] = {}
    panels = grid(figure, len(results.other_tests), columns=1)
    for axes, (title, test) in zip(panels, results.other_tests.items(), strict=True):
        for name in test.systems:
            styles.setdefault(name, nth_style(len(styles)))
        handles |= draw_curves(axes, fairest(test), styles)
        axes.set_title(title)
    legend(figure, handles)
