"""The same models on other test sets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.report.findings import caveats, conclusion, fairest, findings, overall_on, shown_buckets
from onevector.report.sections import Section
from onevector.report.sections.curve import draw_curves
from onevector.report.style import legend, styled
from onevector.report.tables import Table
from onevector.report.words import number, span

FILES = ["other-tests"]


def sections(results: Results) -> Iterator[Section]:
    if not results.other_tests:
        return
    lines, notes, rows, answers = [], [], [], []
    for title, whole in results.other_tests.items():
        test = fairest(whole)
        lines += findings(test)
        notes += [*caveats(test), *whole.about.values()]
        answers += [overall_on(title, whole), conclusion(test)]
        for name, system in test.systems.items():
            buckets = [(bucket.spelled, bucket) for bucket in system.buckets[: len(shown_buckets(test))]]
            overall = [("all", system)] if test is whole else [("not trained on", system), ("all", whole.systems[name])]
            rows += [
                [f"{name} on {title}", label, str(part.n), number(part.bleu), span(part.ci), number(part.chrf)]
                for label, part in [*overall, *buckets]
            ]
    yield Section(
        "other-tests",
        "Does it hold on other text?",
        "The same models, buckets and intervals, on other test sets.",
        " ".join(answers),
        partial(_draw, results),
        0.4 + 2.9 * len(results.other_tests),
        lines,
        {"other-tests": Table(["System", f"Source {results.unit}", "Sentences", "BLEU", "95%", "chrF"], rows)},
        notes,
    )


def _draw(results: Results, figure: Figure) -> None:
    panels = figure.subplots(len(results.other_tests), squeeze=False)[:, 0]
    lines: dict[str, Any] = {}
    styles = {name: style for name, _, style in styled(results)}
    for axes, (title, test) in zip(panels, results.other_tests.items(), strict=True):
        lines |= draw_curves(axes, fairest(test), styles=styles)
        axes.set_title(title)
    legend(figure, lines)
