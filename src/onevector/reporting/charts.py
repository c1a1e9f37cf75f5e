"""The two kinds of figure that most sections have: BLEU by length, and panels with a line for each system."""

from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from onevector.evaluation.results import Curve, Results
from onevector.reporting.findings import bucket_labels, label_of, shown_buckets, training_limits
from onevector.reporting.style import GREY, Style, grid, is_narrow, legend, styles_of, width_in_ems

METRICS = {"bleu": "BLEU", "chrf": "chrF"}
_MOST_LINES, _THINNED = 12, 8

Line = tuple[Any, Any]  # x and y; with no x, it has a point for each bucket


@dataclass
class Panel:
    lines: dict[str, Line]  # by system
    settings: dict[str, Any]  # for Axes.set
    log: str = ""  # the axes that are logarithmic, of "x" and "y"
    faint: list[tuple[str, Line]] = field(default_factory=list)  # further lines, in their systems' colours
    ends: dict[str, str] = field(default_factory=dict)  # what to write at the end of a system's line


def draw_panels(results: Results, panels: list[Panel], figure: Figure) -> None:
    styles, handles = styles_of(thinned(results)[0]), {}
    for axes, panel in zip(grid(figure, len(panels)), panels, strict=True):
        lines, ends = {name: line for name, line in panel.lines.items() if name in styles}, []
        for name, (x, y) in (line for line in panel.faint if line[0] in styles):
            axes.plot(x, y, color=styles[name]["color"], alpha=0.4, linewidth=1)
        for name, (x, y) in lines.items():
            x = range(bucket_axis(axes, results)) if x is None else x
            (handles[name],) = axes.plot(x, np.array(y, float), markevery=1 + len(x) // 12, **styles[name])
            ends += [((x[-1], y[-1]), panel.ends[name], styles[name]["color"])] if name in panel.ends else []
        for axis in panel.log:
            log_axis(getattr(axes, f"{axis}axis"))
        if "y" not in panel.log:
            axes.set_ylim(min(0, axes.dataLim.y0), max(1e-3, 1.1 * axes.dataLim.y1))
        axes.set(**panel.settings)
        label_ends(axes, ends)
    legend(figure, handles)


def label_ends(axes: Any, ends: list[tuple[tuple[Any, Any], str, Any]]) -> None:
    """At the right edge, each near the height of its line's last point. Those that are close are pushed apart."""
    gap, height = 1.1 * matplotlib.rcParams["font.size"] / 72 / (0.8 * axes.bbox.height / axes.figure.dpi), -1.0
    axes.autoscale_view()
    for point, text, colour in sorted(ends, key=lambda end: end[0][1]):
        height = max(axes.transLimits.transform(axes.transScale.transform(point))[1], height + gap)
        leader = {"arrowstyle": "-", "color": "#cccccc", "linewidth": 0.5, "relpos": (0, 0.5)}
        look = {"color": colour, "va": "center", "fontsize": "small", "zorder": 1, "arrowprops": leader}
        axes.annotate(text, point, (1.03, height), textcoords="axes fraction", **look)


def best_of_each_kind(results: Results) -> list[str]:
    """The best system for each encoder and attention, from the best down."""
    ranked = sorted(results.systems.items(), key=lambda item: -(item[1].bleu or 0))
    best = {(system.encoder, system.attention): name for name, system in reversed(ranked)}
    return [name for name, _ in ranked if name in best.values()]


def thinned(results: Results) -> tuple[Results, str]:
    """With no more systems than a figure has room for, and a sentence for its caption if some were left out."""
    if len(results.systems) <= _MOST_LINES:
        return results, ""
    chosen = best_of_each_kind(results)[:_THINNED]
    rest = sorted((name for name in results.systems if name not in chosen), key=lambda n: results.systems[n].bleu or 0)
    chosen += [rest[place] for place in np.linspace(0, len(rest) - 1, _THINNED - len(chosen), dtype=int)]
    systems = {name: system for name, system in results.systems.items() if name in chosen}
    note = (
        f" Of the {len(results.systems)} systems, {len(chosen)} are drawn: first the best for each encoder and "
        "attention, then others from the whole range. The tables have all."
    )
    return results.model_copy(update={"systems": systems}), note


def draw_curve(results: Results, metric: str, figure: Figure) -> None:
    legend(figure, draw_curves(grid(figure, 1)[0], results, styles_of(results), metric))


def draw_curves(axes: Any, results: Results, styles: dict[str, Style], metric: str = "bleu") -> dict[str, Any]:
    """Returns each line by its label."""
    count, lines = bucket_axis(axes, results, counts=True), {}

    def by_bucket(curve: Curve, key: str) -> np.ndarray:
        return np.array([getattr(bucket, key) for bucket in curve.buckets[:count]], float)  # None leaves a gap

    for name, system in results.systems.items():
        style, scores, thin = styles[name], by_bucket(system, metric), np.flatnonzero(by_bucket(system, "thin"))
        if metric == "bleu":
            low, high = np.array([bucket.ci or [np.nan] * 2 for bucket in system.buckets[:count]], float).T
            axes.fill_between(range(count), low, high, color=style["color"], alpha=0.15, linewidth=0)
            axes.vlines(range(count), low, high, color=style["color"], linewidth=0.8)
        size = f" ({system.parameters / 1e6:.2f}M parameters)" if system.parameters else ""
        (lines[label_of(name, results) + ("" if is_narrow(axes.figure) else size)],) = axes.plot(scores, **style)
        axes.plot(thin, scores[thin], **style | {"linestyle": "none", "markerfacecolor": "white"})
        for curve in system.seeds.values():
            axes.plot(by_bucket(curve, metric), color=style["color"], linewidth=0.6, alpha=0.7)
    floors = [by_bucket(system, "floor") for system in results.systems.values() if system.floor is not None]
    if floors and metric == "bleu":
        lines.setdefault("floor", axes.fill_between(range(count), 0, np.max(floors, 0), color="#dddddd"))
    axes.set(ylabel=METRICS[metric], ylim=(0, max(1, 1.03 * axes.get_ylim()[1])))
    _mark_limits(axes, results)
    return lines


def _mark_limits(axes: Any, results: Results) -> None:
    for limit in sorted(set(training_limits(results).values())):
        for place, bucket in enumerate(shown_buckets(results)):
            if bucket.lo <= limit <= (bucket.hi or limit):
                x = place - 0.5 + ((limit - bucket.lo + 1) / (bucket.hi - bucket.lo + 1) if bucket.hi else 0.5)
                axes.axvline(x, color=GREY, linewidth=1)
                label = f"{'' if is_narrow(axes.figure) else 'training '}limit {limit}"
                axes.text(x, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", color="#555555")


def bucket_axis(axes: Any, results: Results, counts: bool = False) -> int:
    buckets = shown_buckets(results)
    room = (width_in_ems(axes.figure) / axes.get_gridspec().ncols - 4.5) / len(buckets)  # for each label
    labels = bucket_labels(results)
    upright = room < 0.55 * max(map(len, labels)) + 0.2
    if counts and room > 4:
        labels = [f"{label}\nn={bucket.n}" for label, bucket in zip(labels, buckets, strict=True)]
    size = 0.9 * matplotlib.rcParams["font.size"]
    axes.set_xticks(range(len(buckets)), labels, rotation=90 if upright else 0, fontsize=size)
    axes.set(xlim=(-0.4, len(buckets) - 0.6), xlabel=f"Source length in {results.unit}")
    return len(buckets)


def log_axis(axis: Any) -> None:
    """Plain tick labels: Matplotlib's own need the maths that is turned off here."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter(lambda value, _: format(value, ",g" if 1e-3 <= value < 1e6 else ".0e"))
    axis.set_minor_locator(LogLocator(subs=[]))
    low, high = axis.get_view_interval()
    if high < 100 * low:  # too narrow for powers of ten alone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
