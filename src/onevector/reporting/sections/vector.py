"""The studies of the one vector: what a probe reads from it, and how far a gradient gets back through it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Gradients, PathLength, Probe
from onevector.reporting.charts import Panel, draw_panels
from onevector.reporting.sections import Section, left_out, measured
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number

_FEWEST_TOKENS = 20  # in a cell of the probe's map, for it to be drawn
_CLEARLY_LESS = 2  # percentage points
_VANISHING = 0.1  # of the nearest token's gradient


class _Quarter(NamedTuple):
    """Of the range of lengths."""

    label: str
    tokens: int
    recovered: float  # in percent
    guessed: float  # with another sentence's summary

    @property
    def gain(self) -> float:
        return self.recovered - self.guessed


def probe(results: Results) -> Section | None:
    studies = measured(results, "probe", Probe)
    if not studies:
        return None
    by_system = {name: _quarters(study) for name, study in studies.items()}
    rows = [
        [name, quarter.label, str(quarter.tokens), number(quarter.recovered), number(quarter.guessed)]
        for name, quarters in by_system.items()
        for quarter in quarters
    ]
    gains = [
        f"for {name}, by {quarters[0].gain:.0f} and {quarters[-1].gain:.0f}" for name, quarters in by_system.items()
    ]
    answer = (
        "The probe beats guessing by these percentage points on the shortest and on the longest sentences: "
        f"{'; '.join(gains)}."
    )
    if all(quarters[-1].gain < quarters[0].gain - _CLEARLY_LESS for quarters in by_system.values()):
        answer += " The longer the sentence, the less of it can be read back from the vector."
    return Section(
        title="What does the vector remember?",
        caption="How often a probe names the source token at each position from the frozen summary alone, on held-out "
        "sentences. The probe on the right gets another sentence's summary, so it shows what guessing achieves.",
        conclusion=answer,
        table=Table(["System", "Source tokens", "Tokens probed", "Recovered, %", "Shuffled, %"], rows),
        draw=partial(_draw_probes, studies),
        notes=left_out(results, "probe"),
    )


def _quarters(study: Probe) -> list[_Quarter]:
    grids = np.array([study.tokens, study.correct, study.correct_shuffled])
    quarters = []
    for bins in np.array_split(np.arange(len(study.tokens)), 4):
        tokens, recovered, guessed = grids[:, bins].sum((1, 2))
        if tokens:
            label = f"{bins[0] * study.bin_size + 1} to {(bins[-1] + 1) * study.bin_size}"
            quarters.append(_Quarter(label, tokens, 100 * recovered / tokens, 100 * guessed / tokens))
    return quarters


def _draw_probes(studies: dict[str, Probe], figure: Figure) -> None:
    figure.set_figheight(figure.get_figheight() * (0.3 + 0.65 * len(studies)))
    panels = figure.subplots(len(studies), 2, sharex=True, sharey=True, squeeze=False)
    for row, (name, study) in zip(panels, studies.items(), strict=True):
        tokens = np.where(np.array(study.tokens) >= _FEWEST_TOKENS, study.tokens, np.nan)
        edges = 0.5 + study.bin_size * np.arange(len(tokens) + 1)
        for axes, correct, title in zip(row, (study.correct, study.correct_shuffled), (name, "shuffled"), strict=True):
            cells = axes.pcolormesh(edges, edges, correct / tokens, vmin=0, vmax=1, cmap="viridis", rasterized=True)
            axes.set(title=title, xlabel="Source position", ylabel="Length in tokens")
            axes.label_outer()
            axes.grid(False)
    figure.colorbar(
        cells, ax=panels, label="Tokens recovered", format=PercentFormatter(1), location="bottom", aspect=40
    )


def path(results: Results) -> Section | None:
    studies = measured(results, "path", PathLength)
    if not studies:
        return None
    panels, rows, errors = [], [], []
    for time in ("before", "after"):
        labels = {"xlabel": "Recurrent steps to the summary", "ylabel": "Relative gradient"}
        panel = Panel({}, labels | {"title": f"{time.capitalize()} training"}, log="y")
        for name, study in studies.items():
            gradients: Gradients = getattr(study, time)
            nearest = next(filter(None, gradients.norms), 0)  # a confident model's are tiny at every distance
            panel.lines[name] = range(len(gradients.norms)), [norm and norm / nearest for norm in gradients.norms]
            rows.append([name, time, f"{nearest:.1e}", number(_fading(gradients), 3), number(gradients.decay, 3)])
            if gradients.check_error is not None:
                errors.append(gradients.check_error)
        panels.append(panel)
    caption = (
        "The gradient of an output token's log-probability with respect to a source embedding (the geometric mean of "
        f"its norm over {next(iter(studies.values())).n} long sentences), by the recurrent steps between that token "
        "and the summary. The decoder reads the summary at every step, so it adds none; attention can skip them all."
    )
    if errors:
        caption += f" Finite differences agree to within {max(errors):.2%}."
    header = ["System", "Training", "Nearest norm", "Farthest over nearest", "Fitted factor for each step"]
    return Section(
        title="Does the gradient fade along the way?",
        caption=caption,
        conclusion=_how_it_fades(studies),
        table=Table(header, rows, text_columns=2),
        draw=partial(draw_panels, results, panels),
        notes=left_out(results, "path"),
    )


def _how_it_fades(studies: dict[str, PathLength]) -> str:
    factors = {name: factor for name, study in studies.items() if (factor := _fading(study.after))}
    if not factors:
        return "The gradient reaches too few tokens to tell."
    kept = listed(f"{factor:.0%} for {name}" for name, factor in factors.items())
    vanishing = [name for name, factor in factors.items() if factor < _VANISHING]
    verdict = f"more than tenfold for {listed(vanishing)}" if vanishing else "less than tenfold, so it does not vanish"
    return f"After training, the farthest tokens get this share of the nearest's gradient: {kept}. It fades {verdict}."


def _fading(gradients: Gradients) -> float | None:
    """The gradient at the farthest fifth of the distances, which one alone would give too noisily, over the nearest."""
    reached = [norm for norm in gradients.norms if norm]
    if len(reached) < 2:
        return None
    farthest = reached[-max(1, len(reached) // 5) :]
    return np.exp(np.mean(np.log(farthest))) / reached[0]
