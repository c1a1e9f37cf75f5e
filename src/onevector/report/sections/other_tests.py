"""The same models on other test sets."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.report.findings import caveats, findings, number, overall_on, shown_buckets, span
from onevector.report.sections.curve import curve_caption, draw_curves
from onevector.report.sections.section import Section
from onevector.report.style import legend
from onevector.report.tables import Table


def sections(results: Results) -> Iterator[Section]:
    if not results.other_tests:
        return
    lines, rows = [], []
    for title, test in results.other_tests.items():
        lines += [overall_on(title, test), *findings(test), *caveats(test), *test.about.values()]
        for name, system in test.systems.items():
            buckets = [(bucket.spelled, bucket) for bucket in system.buckets[: len(shown_buckets(test))]]
            rows += [
                [f"{name} on {title}", label, str(part.n), number(part.bleu), span(part.ci), number(part.chrf)]
                for label, part in [("all", system), *buckets]
            ]
    yield Section(
        "other-tests",
        "Does it hold on other text?",
        curve_caption(results),
        partial(_draw, results),
        0.4 + 2.9 * len(results.other_tests),
        lines,
        Table(["System", f"Source {results.unit}", "Sentences", "BLEU", "95%", "chrF"], rows),
    )


def _draw(results: Results, figure: Figure) -> None:
    panels = figure.subplots(len(results.other_tests), squeeze=False)[:, 0]
    for axes, (title, test) in zip(panels, results.other_tests.items(), strict=True):
        lines = draw_curves(axes, test)
        axes.set_title(title)
    legend(figure, lines)
