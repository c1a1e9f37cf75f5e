"""The path-length study."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Gradients, PathLength
from onevector.report.sections import Section, measured
from onevector.report.style import legend, log_axis, side_by_side
from onevector.report.tables import Table
from onevector.report.words import listed, number

_TIMES = ("before", "after")


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "path", PathLength)):
        return
    runs: list[tuple[str, str, Gradients]] = [
        (name, time, getattr(study, time)) for name, study, _ in systems for time in _TIMES
    ]
    errors = [run.check_error for _, _, run in runs if run.check_error is not None]
    header = ["System", "Training", "Nearest norm", "Farthest over nearest", "Fitted factor for each step"]
    rows = [
        [name, time, f"{_nearest(run) or 0:.1e}", number(_fading(run), 3), number(run.decay, 3)]
        for name, time, run in runs
    ]
    yield Section(
        "path",
        "Does the gradient fade along the way?",
        "The gradient of an output token's log-probability with respect to a source embedding (the geometric "
        f"mean of its norm over {systems[0][1].n} long sentences), by the recurrent steps between that token and "
        "the summary. The decoder reads the summary at every step, so it adds none; attention can skip them all."
        + (f" Finite differences agree to within {max(errors):.2%}." if errors else ""),
        _conclusion({name: study.after for name, study, _ in systems}),
        partial(_draw, results),
        tables={"path": Table(header, rows, text_columns=2)},
    )


def _nearest(run: Gradients) -> float | None:
    """Lines are drawn relative to this: a confident model's gradients are tiny at every distance."""
    return next((norm for norm in run.norms if norm), None)


def _fading(run: Gradients) -> float | None:
    """The gradient at the farthest fifth of the distances, which one alone would give too noisily, over the nearest."""
    reached = [norm for norm in run.norms if norm]
    if len(reached) < 2:
        return None
    return np.exp(np.mean(np.log(reached[-max(1, len(reached) // 5) :]))) / reached[0]


def _conclusion(trained: dict[str, Gradients]) -> str:
    factors = {name: fading for name, run in trained.items() if (fading := _fading(run))}
    if not factors:
        return "The gradient reaches too few tokens to tell."
    kept = listed(f"{factor:.0%} for {name}" for name, factor in factors.items())
    vanishing = [name for name, factor in factors.items() if factor < 0.1]
    verdict = (
        f"It fades more than tenfold for {listed(vanishing)}."
        if vanishing
        else "It fades less than tenfold, so it does not vanish."
    )
    return f"After training, the farthest tokens get this share of the gradient that the nearest get: {kept}. {verdict}"


def _draw(results: Results, figure: Figure) -> None:
    panels, lines = side_by_side(figure, sharey=True)[0], {}
    for axes, time in zip(panels, _TIMES, strict=True):
        for name, study, style in measured(results, "path", PathLength):
            norms = np.array(getattr(study, time).norms, float)
            (lines[name],) = axes.plot(
                norms / (_nearest(getattr(study, time)) or 1), markevery=max(1, len(norms) // 8), **style
            )
        axes.set_title(f"{time.capitalize()} training")
        axes.set_xlabel("Recurrent steps to the summary")
    log_axis(panels[0].yaxis)
    panels[0].set_ylabel("Relative gradient")
    legend(figure, lines)
