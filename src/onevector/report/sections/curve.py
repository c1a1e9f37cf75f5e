"""The headline: BLEU by source length."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from onevector.evaluation.results import Results
from onevector.report.findings import findings, number, shown_buckets, training_limits
from onevector.report.sections.section import Section
from onevector.report.style import GREY, Style, bucket_axis, legend, styled
from onevector.report.tables import Table


def sections(results: Results) -> Iterator[Section]:
    caption, draw = curve_caption(results), partial(_draw, results)
    yield Section("bleu-by-length", "The curve", caption, draw, 3.8, findings(results), _table(results))


def curve_caption(results: Results) -> str:
    caption = "BLEU by source length. Bands are 95% bootstrap intervals, and n counts the test sentences."
    return caption + " Thick lines are means over seeds; thin lines are the seeds." * bool(results.seeds)


def _draw(results: Results, figure: Figure) -> None:
    legend(figure, draw_curves(figure.subplots(), results))


def draw_curves(axes: Axes, results: Results) -> dict[str, Line2D]:
    """Returns each system's line by its label."""
    count, lines = bucket_axis(axes, results, counts=True), {}
    for name, system, style in styled(results):
        buckets = system.buckets[:count]
        # None becomes NaN, which leaves a gap in the line.
        scores = np.array([bucket.bleu for bucket in buckets], float)
        low, high = np.array([bucket.ci or [np.nan] * 2 for bucket in buckets], float).T
        axes.fill_between(range(count), low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.vlines(range(count), low, high, color=style["color"], linewidth=1)
        label = name + (f" ({system.parameters / 1e6:.2f}M parameters)" if system.parameters else "")
        (lines[label],) = axes.plot(scores, **style)
        thin = [i for i, bucket in enumerate(buckets) if bucket.thin]
        hollow: Style = style | {"linestyle": "none", "markerfacecolor": "white"}
        axes.plot(thin, scores[thin], **hollow)
        for curve in system.seeds.values():
            seed_scores = np.array([bucket.bleu for bucket in curve.buckets[:count]], float)
            axes.plot(seed_scores, color=style["color"], linewidth=0.6, alpha=0.7)
    axes.set_ylabel("BLEU, with 95% interval")
    axes.set_ylim(0, max(1, 1.03 * axes.get_ylim()[1]))
    _mark_limits(axes, results)
    return lines


def _mark_limits(axes: Axes, results: Results) -> None:
    for limit in sorted(set(training_limits(results).values())):
        for place, bucket in enumerate(shown_buckets(results)):
            if bucket.lo <= limit <= (bucket.hi or limit):
                x = place - 0.5 + ((limit - bucket.lo + 1) / (bucket.hi - bucket.lo + 1) if bucket.hi else 0.5)
                axes.axvline(x, color=GREY, linewidth=1)
                where = axes.get_xaxis_transform()
                axes.text(x, 1.01, f"training limit {limit}", transform=where, ha="center", size=8, color="#555555")


def _table(results: Results) -> Table:
    header = ["System", f"Source {results.unit}", "Sentences", "BLEU", "95% from", "95% to", "chrF"]
    rows = [
        [
            name,
            bucket.spelled,
            str(bucket.n),
            *(number(value, 2) for value in (bucket.bleu, *(bucket.ci or [np.nan] * 2), bucket.chrf)),
            number(bucket.length_ratio, 2),
            f"{bucket.capped:g}" if system.training and bucket.n else number(None),
        ]
        for name, system in results.systems.items()
        for bucket in system.buckets[: len(shown_buckets(results))]
    ]
    return Table([*header, "Length ratio", "Cut off"], rows)
