"""How each system fails as sentences grow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.buckets import THIN
from onevector.evaluation.results import Results
from onevector.report.findings import growing_faults, shown_buckets, undiagnosed
from onevector.report.sections import Section
from onevector.report.style import bucket_axis, is_narrow, legend, styled, thinned
from onevector.report.tables import Table
from onevector.report.words import number

_NAMES, _LENGTH = "Names and numbers kept", "Output length"
_MEASURES: dict[str, Callable[[Any], float | None]] = {
    "Missing at the start": lambda part: part.diagnosis and part.diagnosis.missing[0],
    "Missing in the middle": lambda part: part.diagnosis and part.diagnosis.missing[1],
    "Missing at the end": lambda part: part.diagnosis and part.diagnosis.missing[2],
    "Repeated": lambda part: part.diagnosis and part.diagnosis.repeated,
    _NAMES: lambda part: part.diagnosis and part.diagnosis.names_kept,
    _LENGTH: lambda part: part.length_ratio,
}


def sections(results: Results) -> Iterator[Section]:
    (drawn, left_out), retention = thinned(results), results.first.retention
    measured = {name: system for name, system in results.systems.items() if system.diagnosis}
    if not measured:  # results from before format 3
        caption = f"BLEU punishes short outputs, so a line below 100% explains part of that system's loss.{left_out}"
        lowest = min(
            system.retention.long.length_ratio or system.length_ratio or 0 for system in results.systems.values()
        )
        answer = f"On long sentences, every system's outputs are at least {lowest:.0%} as long as the references."
        answer = " ".join([answer, *undiagnosed(results)])
        yield Section("length-ratio", "Do the outputs stop early?", caption, answer, partial(_draw, drawn, [_LENGTH]))
        return
    rows = [
        [name, bucket.spelled, str(bucket.n), *map(number, _percentages(bucket))]
        + [str(bucket.diagnosis.names if bucket.diagnosis else 0)]
        for name, system in measured.items()
        for bucket in system.buckets[: len(shown_buckets(results))]
    ]
    header = [
        "System",
        f"Source {results.unit}",
        "Sentences",
        *(f"{name}, %" for name in _MEASURES),
        "Names and numbers",
    ]
    conclusion = " ".join(growing_faults(results) + undiagnosed(results)) or "No fault clearly grows with length."
    if min(retention.short.n, retention.long.n) < THIN and not undiagnosed(results):
        conclusion = "There are too few short or long sentences to name a fault."
    yield Section(
        "faults",
        "How do the outputs fail?",
        "Missing: the reference's words that the output lacks, in each third of the reference. A good translation "
        "also words things differently, so look at how this changes with length. Repeated: the output's runs of "
        f"three words that it has already written. Names and numbers are those that the reference keeps too.{left_out}",
        conclusion,
        partial(_draw, drawn, list(_MEASURES)),
        4.4,
        tables={"faults": Table(header, rows)},
    )


def _percentages(part: Any) -> np.ndarray:
    return 100 * np.array([measure(part) for measure in _MEASURES.values()], float)


def _draw(results: Results, measures: list[str], figure: Figure) -> None:
    columns = min(len(measures), 2 if is_narrow(figure) else 3)
    figure.set_figheight(figure.get_figheight() * (1.7 if columns == 2 else 1))
    panels, lines = list(figure.subplots(len(measures) // columns, columns, squeeze=False).flat), {}
    for axes, title in zip(panels, measures, strict=True):
        count, place = bucket_axis(axes, results), list(_MEASURES).index(title)
        for name, system, style in styled(results):
            (lines[name],) = axes.plot([_percentages(bucket)[place] for bucket in system.buckets[:count]], **style)
        if title == _NAMES and all(np.isnan(line.get_ydata()).all() for line in lines.values()):
            axes.text(0.5, 0.5, "There are\nnone to keep", ha="center", va="center", transform=axes.transAxes)
        top = max(110 if title == _LENGTH else 10 if title == "Repeated" else 100, axes.dataLim.y1)
        axes.set(
            title=title.replace("and numbers", "and\nnumbers") if columns == 2 else title,
            xlabel="",
            ylim=(0, 1.05 * top),
        )
        axes.yaxis.set_major_formatter("{x:.0f}%")
    figure.supxlabel(f"Source length in {results.unit}", fontsize="medium")
    legend(figure, lines)
