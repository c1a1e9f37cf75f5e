"""The path-length study."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.measurements import Gradients
from onevector.evaluation.results import Results
from onevector.report.exhibits.exhibit import Exhibit, measured
from onevector.report.findings import number
from onevector.report.style import legend, log_axis
from onevector.report.tables import Table

_TIMES = ("before", "after")


def exhibits(results: Results) -> Iterator[Exhibit]:
    if not (systems := measured(results, "path")):
        return
    runs: list[tuple[str, str, Gradients]] = [
        (name, time, getattr(study, time)) for name, study, _ in systems for time in _TIMES
    ]
    errors = [run.check_error for _, _, run in runs if run.check_error is not None]
    yield Exhibit(
        "path",
        "Does the gradient fade along the way?",
        "The gradient of an output token's log-probability with respect to a source embedding (the geometric "
        f"mean of its norm over {systems[0][1].n} long sentences), by the recurrent steps between that token and "
        "the summary. The decoder reads the summary at every step, so it adds none; attention skips them all."
        + (f" Finite differences agree to within {max(errors):.2%}." if errors else ""),
        partial(_draw, results),
        findings=[
            f"For {name}, the gradient {_trend(study.before)} before training, and {_trend(study.after)} after."
            for name, study, _ in systems
        ],
        table=Table(
            ["System", "Training", "Factor for each step", "Gap from finite differences, %"],
            [
                [name, time, number(run.decay, 3), number(run.check_error and 100 * run.check_error, 3)]
                for name, time, run in runs
            ],
        ),
    )


def _trend(run: Gradients) -> str:
    if run.decay is None:
        return "shows no trend that can be fitted"
    steps = len(run.norms) - 1
    factor = run.decay**steps
    if 0.5 < factor < 2:
        return f"changes by less than half over {steps} steps"
    return f"{'falls' if factor < 1 else 'grows'} {max(factor, 1 / factor):,.1f}-fold over {steps} steps"


def _draw(results: Results, figure: Figure) -> None:
    panels, lines = figure.subplots(1, 2, sharey=True), {}
    for axes, time in zip(panels, _TIMES, strict=True):
        for name, study, style in measured(results, "path"):
            norms = np.array(getattr(study, time).norms, float)
            (lines[name],) = axes.plot(norms, markevery=max(1, len(norms) // 8), **style)
        log_axis(axes.yaxis)
        axes.set_title(f"{time.capitalize()} training")
        axes.set_xlabel("Recurrent steps to the summary")
    panels[0].set_ylabel("Gradient norm")
    legend(figure, lines)
