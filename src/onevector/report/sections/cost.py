"""The cost study."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.measurements import Cost, CostAtLength
from onevector.evaluation.results import Results
from onevector.report.findings import number
from onevector.report.sections.section import Section, measured
from onevector.report.style import legend, log_axis
from onevector.report.tables import Table

_FIT_FROM = 1024  # tokens; below that, fixed overheads flatten every line
_PANELS: dict[str, Callable[[CostAtLength], float]] = {
    "Forward time in ms": lambda row: 1000 * row.forward_seconds,
    "Backward time in ms": lambda row: 1000 * row.backward_seconds,
    "Peak memory in MB": lambda row: row.peak_bytes / 1e6,
    "Sequential depth in operations": lambda row: row.depth,
    "Numbers carried in a stream": lambda row: row.carried,
}


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "cost")):
        return
    devices = sorted({study.device for _, study, _ in systems})
    caption = (
        f"Each encoder alone on one input, on {' and '.join(devices)}. The number at the end of a line is its "
        f"slope from {_FIT_FROM:,} tokens on: 0 is constant, 1 linear, 2 quadratic."
    )
    if any("CPU" in device for device in devices):
        caption += (
            " A CPU's time follows the total work, so it cannot show what a shallow encoder gains on a GPU, "
            "which runs all positions at once. Read that from the depth."
        )
    rows = [
        [name, str(row.tokens), *(number(value(row), 2 * (i < 3)) for i, value in enumerate(_PANELS.values()))]
        for name, study, _ in systems
        for row in study.lengths
    ]
    yield Section(
        "cost",
        "What does recurrence cost?",
        caption,
        partial(_draw, results, ", ".join(devices)),
        7.4,
        [_finding(name, study) for name, study, _ in systems],
        Table(["System", "Tokens", *_PANELS], rows),
    )


def slope(study: Cost, value: Callable[[CostAtLength], float]) -> float | None:
    """The exponent of the power law that fits the long inputs."""
    points = [(row.tokens, value(row)) for row in study.lengths if row.tokens >= _FIT_FROM and value(row) > 0]
    if len(points) < 2:
        return None
    tokens, values = np.log(points).T
    return round(np.polyfit(tokens, values, 1)[0], 2) + 0.0  # never -0.0


def _finding(name: str, study: Cost) -> str:
    stopped = f" It was measured no further: {study.stopped}." if study.stopped else ""
    if not study.lengths:
        return f"{name} has no measurements.{stopped}"
    last = study.lengths[-1]
    time = slope(study, lambda row: row.forward_seconds + row.backward_seconds)
    stream = f"it streams with {last.carried:,} numbers" if study.streams else "it cannot stream, so keeps its input"
    return (
        f"At {last.tokens:,} tokens {name} takes {1000 * (last.forward_seconds + last.backward_seconds):,.0f} ms "
        f"forward and back (slope {number(time, 2)}) and {last.peak_bytes / 1e6:,.0f} MB, in a chain of "
        f"{last.depth:,} operations; {stream}.{stopped}"
    )


def _draw(results: Results, device: str, figure: Figure) -> None:
    *panels, spare = figure.subplots(3, 2).flat
    lines = {}
    for axes, (title, value) in zip(panels, _PANELS.items(), strict=True):
        ends = []
        for name, study, style in measured(results, "cost"):
            values = list(map(value, study.lengths))
            (lines[name],) = axes.plot([row.tokens for row in study.lengths], values, **style | {"markersize": 3.5})
            if (fitted := slope(study, value)) is not None:
                ends.append((values[-1], fitted, style["color"]))
        log_axis(axes.xaxis, [16, 128, 1024, 8192])
        log_axis(axes.yaxis)
        axes.set(title=title, xlabel="Tokens")
        # Beside each line's end, pushed apart where ends are close.
        (low, high), height = np.log(axes.get_ylim()), -1.0
        for end, fitted, colour in sorted(ends):
            height = max((np.log(end) - low) / (high - low) - 0.03, height + 0.08)
            axes.text(1, height, f"{fitted:.2f}", transform=axes.transAxes, color=colour, size=8)
    spare.axis("off")
    spare.text(0.5, 0.5, device.replace(", ", ",\n"), ha="center", va="center", size=9, wrap=True)
    legend(figure, lines)
