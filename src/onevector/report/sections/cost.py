"""The cost study."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Cost, CostAtLength
from onevector.report.sections import Section, measured
from onevector.report.style import is_narrow, legend, log_axis
from onevector.report.tables import Table
from onevector.report.words import number, subject

DEPTH_NOTE = (
    "A CPU's time follows the total work, so it cannot show what a shallow model gains on a GPU, which runs all "
    "positions at once. Read that from the sequential depth."
)
_FIT_FROM = 1024  # tokens; below that, fixed overheads flatten every line
_PANELS: dict[str, Callable[[CostAtLength], float]] = {
    "Forward time in ms": lambda row: 1000 * row.forward_seconds,
    "Backward time in ms": lambda row: 1000 * row.backward_seconds,
    "Peak memory in MB": lambda row: row.peak_bytes / 1e6,
    "Sequential depth in operations": lambda row: row.depth,
    "Numbers carried in a stream": lambda row: row.carried,
}


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "cost", Cost)):
        return
    devices = sorted({study.device for _, study, _ in systems})
    caption = (
        f"Each encoder alone on one input, on {' and '.join(devices)}. The number at the end of a line is its "
        f"slope from {_FIT_FROM:,} tokens on: 0 is constant, 1 linear, 2 quadratic."
    )
    if any("CPU" in device for device in devices):
        caption += f" {DEPTH_NOTE}"
        if any(results.systems[name].encoder == "gru" for name, _, _ in systems):
            caption += " On a CPU torch has a fused kernel for the LSTM and none for the GRU, which slows the GRU."
    rows = [
        [name, str(row.tokens), *(number(value(row), 2 if i < 3 else 0) for i, value in enumerate(_PANELS.values()))]
        for name, study, _ in systems
        for row in study.lengths
    ]
    yield Section(
        "cost",
        "What does recurrence cost, and what does it gain?",
        caption,
        _conclusion({name: study for name, study, _ in systems if study.lengths}),
        partial(_draw, results),
        6.4,
        tables={"cost": Table(["System", "Tokens", *_PANELS], rows)},
        notes=[f"{name} was measured no further: {study.stopped}." for name, study, _ in systems if study.stopped],
    )


def slope(study: Cost, value: Callable[[CostAtLength], float]) -> float | None:
    """The exponent of the power law that fits the long inputs."""
    points = [(row.tokens, value(row)) for row in study.lengths if row.tokens >= _FIT_FROM and value(row) > 0]
    if len(points) < 2:
        return None
    tokens, values = np.log(points).T
    return round(np.polyfit(tokens, values, 1)[0], 2) + 0.0  # never -0.0


def _conclusion(studies: dict[str, Cost]) -> str:
    chained = [name for name, study in studies.items() if (slope(study, lambda row: row.depth) or 0) > 0.7]
    streaming = [name for name, study in studies.items() if study.streams]
    facts = []
    if chained:
        facts.append(f"the price is that {subject(chained, 'reads', 'read')} only one token at a time")
    if streaming:
        facts.append(f"the gain is that {subject(streaming, 'needs', 'need')} no more state for a longer input")
    return f"Here {'; '.join(facts)}." if facts else "No encoder here reads a token at a time, or keeps a fixed state."


def _draw(results: Results, figure: Figure) -> None:
    narrow = is_narrow(figure)
    figure.set_figheight(figure.get_figheight() * (1.6 if narrow else 1))
    panels = list(figure.subplots(*((5, 1) if narrow else (3, 2))).flat)
    lines = {}
    for axes, (title, value) in zip(panels, _PANELS.items(), strict=False):
        ends = []
        for name, study, style in measured(results, "cost", Cost):
            values = list(map(value, study.lengths))
            (lines[name],) = axes.plot([row.tokens for row in study.lengths], values, **style)
            if (fitted := slope(study, value)) is not None:
                ends.append((values[-1], fitted, style["color"]))
        log_axis(axes.xaxis, [16, 128, 1024, 8192])
        log_axis(axes.yaxis)
        axes.set(title=title, xlabel="Tokens")
        # Beside each line's end, pushed apart where ends are close.
        (low, high), height = np.log(axes.get_ylim()), -1.0
        for end, fitted, colour in sorted(ends):
            height = max((np.log(end) - low) / (high - low) - 0.03, height + 0.11)
            axes.text(1, height, f"{fitted:.2f}", transform=axes.transAxes, color=colour)
    for spare in panels[len(_PANELS) :]:
        spare.axis("off")
    legend(figure, lines)
