"""The probe study."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Probe
from onevector.report.sections import Section, measured
from onevector.report.style import is_narrow
from onevector.report.tables import Table
from onevector.report.words import number

_FEWEST = 20  # tokens in a cell that is drawn


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "probe", Probe)):
        return
    rows = [
        [name, lengths.replace("-", " to "), str(tokens), number(own), number(shuffled)]
        for name, study, _ in systems
        for lengths, tokens, own, shuffled in _by_quarter(study)
    ]
    yield Section(
        "probe",
        "What does the vector remember?",
        "How often a probe names the source token at each position from the frozen summary alone, on held-out "
        "sentences. The probe on the right gets another sentence's summary, so it shows what guessing "
        "achieves.",
        _conclusion({name: _by_quarter(study) for name, study, _ in systems}),
        partial(_draw, results),
        0.5 + 2.5 * len(systems),
        tables={"probe": Table(["System", "Source tokens", "Tokens probed", "Recovered, %", "Shuffled, %"], rows)},
    )


def _by_quarter(study: Probe) -> list[tuple[str, int, float, float]]:
    """For each quarter of the range of lengths: its label, its tokens, and both probes' percentages."""
    quarters = []
    for rows in np.array_split(np.arange(len(study.tokens)), 4):
        tokens, own, shuffled = (
            np.array(grid)[rows].sum() for grid in (study.tokens, study.correct, study.correct_shuffled)
        )
        if tokens:
            lengths = f"{rows[0] * study.bin_size + 1}-{(rows[-1] + 1) * study.bin_size}"
            quarters.append((lengths, tokens, 100 * own / tokens, 100 * shuffled / tokens))
    return quarters


def _conclusion(quarters: dict[str, list[tuple[str, int, float, float]]]) -> str:
    gains = {name: [own[i][2] - own[i][3] for i in (0, -1)] for name, own in quarters.items()}
    named = "; ".join(f"for {name}, by {short:.0f} and {long:.0f}" for name, (short, long) in gains.items())
    fading = all(long < short - 2 for short, long in gains.values())
    verdict = " The longer the sentence, the less of it can be read back from the vector." if fading else ""
    return (
        "The probe beats guessing by these percentage points on the shortest and on the longest sentences: "
        f"{named}.{verdict}"
    )


def _draw(results: Results, figure: Figure) -> None:
    systems = measured(results, "probe", Probe)
    panels = figure.subplots(len(systems), 2, sharex=True, sharey=True, squeeze=False)
    for row, (name, study, _) in zip(panels, systems, strict=True):
        tokens = np.where(np.array(study.tokens) >= _FEWEST, study.tokens, np.nan)
        edges = 0.5 + study.bin_size * np.arange(len(tokens) + 1)
        for axes, correct, title in zip(row, (study.correct, study.correct_shuffled), (name, "shuffled"), strict=True):
            cells = axes.pcolormesh(edges, edges, correct / tokens, vmin=0, vmax=1, cmap="viridis", rasterized=True)
            axes.set_title(title)
            axes.grid(False)
        row[0].set_ylabel("Length in tokens")
    for axes in panels[-1]:
        axes.set_xlabel("Source position")
    where = {"location": "bottom"} if is_narrow(figure) else {"aspect": 15 * len(systems)}
    figure.colorbar(cells, ax=panels, label="Tokens recovered", format=PercentFormatter(1), **where)
