"""The width study: shown whenever single-vector models differ only in their width."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from onevector.evaluation.differences import differing_keys, families
from onevector.evaluation.results import Results, SystemScores
from onevector.report.descriptions import values_of
from onevector.report.sections import Section
from onevector.report.style import GREY, Style, legend, log_axis, styled
from onevector.report.tables import Table
from onevector.report.words import number, span


def sections(results: Results) -> Iterator[Section]:
    single = {name: system for name, system in results.systems.items() if system.attention == "none" and system.width}
    series = []
    for encoder in dict.fromkeys(system.encoder for system in single.values()):
        for group in families({n: s for n, s in single.items() if s.encoder == encoder}, ("model.width",)):
            by_width = {system.width: system for system in group.values()}
            if len(by_width) > 1:
                series.append(sorted(by_width.values(), key=lambda system: system.width or 0))
    if not series:
        return
    keys = differing_keys([systems[0] for systems in series], ("model.width", "model.encoder.name"))
    rows = [
        [name, str(system.width), number(system.buckets[0].bleu), number(system.halving.value), span(system.halving.ci)]
        for name, system in results.systems.items()
        if system.width
    ]
    yield Section(
        "width",
        "Does a wider vector move the cliff?",
        "The cliff is the source length at which BLEU falls to half of the first bucket's, here with 95% intervals. "
        "A grey line joins models that differ only in width. A hollow mark on the upper line is a model that does "
        "not halve within the tested lengths.",
        " ".join(_finding(systems[0], systems[-1], results.unit, values_of(systems[0], keys)) for systems in series),
        partial(_draw, results, series),
        tables={"width": Table(["System", "Width", "First bucket's BLEU", "Halves at", "95%"], rows)},
    )


def _finding(narrow: SystemScores, wide: SystemScores, unit: str, settings: str) -> str:
    def halves(system: SystemScores) -> str:
        length = system.halving.value
        return f"at width {system.width} " + (f"halves at {length:.0f} {unit}" if length else "does not halve")

    text = (
        f"With the {narrow.encoder} encoder{f' and {settings}' if settings else ''}, BLEU {halves(narrow)}, and "
        f"{halves(wide)}."
    )
    if not (narrow.halving.ci and wide.halving.ci):
        return text
    if wide.halving.ci[0] > narrow.halving.ci[1]:
        return f"{text} The wider vector moves the cliff later."
    if wide.halving.ci[1] < narrow.halving.ci[0]:
        return f"{text} The wider vector moves the cliff earlier."
    return f"{text} Their intervals overlap, so width shows no clear effect."


def _draw(results: Results, series: list[list[SystemScores]], figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    top = max(bucket.mean_length or 0 for bucket in series[0][0].buckets)
    axes.axhline(top, color=GREY, linewidth=1)
    for systems in series:
        axes.plot([s.width or 0 for s in systems], [s.halving.value or top for s in systems], color="#bbbbbb")
    for name, system, style in styled(results):
        if not system.width:
            continue
        look: Style = style | {
            "linestyle": "none",
            "markerfacecolor": None if system.halving.value else "white",
        }
        (lines[name],) = axes.plot(system.width or 0, system.halving.value or top, **look)
        if system.halving.ci:
            axes.vlines(system.width or 0, system.halving.ci[0], system.halving.ci[1], color=style["color"])
    log_axis(axes.xaxis, sorted({system.width for system in results.systems.values() if system.width}))
    axes.set_xlabel("Width of the vector")
    axes.set_ylabel(f"BLEU halves at ({results.unit})")
    axes.set_ylim(0, 1.1 * top)
    legend(figure, lines)
