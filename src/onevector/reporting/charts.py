"""The two kinds of figure that most sections have: BLEU by length, and panels with a line for each system."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from onevector.evaluation.results import BucketScores, Curve, Results
from onevector.reporting.caveats import bucket_labels, label_of
from onevector.reporting.judging import shown_buckets, training_limits
from onevector.reporting.line_styles import Style, styles_of
from onevector.reporting.style import GREY, grid, is_narrow, legend, width_in_ems

METRICS = {"bleu": "BLEU", "chrf": "chrF"}
_MOST_LINES = 12
_THINNED = 8  # the lines that are drawn where there are more than that
_MOST_MARKERS = 12  # on a line

Line = tuple[Any, Any]  # x and y. With no x, it has a point for each bucket.


@dataclass
class Panel:
    lines: dict[str, Line]  # by system
    settings: dict[str, Any]  # for Axes.set
    log: str = ""  # the axes that are logarithmic, of "x" and "y"
    faint: list[tuple[str, Line]] = field(default_factory=list)  # further lines, in their systems' colours
    dots: list[tuple[str, Line]] = field(default_factory=list)  # further points, likewise
    ends: dict[str, str] = field(default_factory=dict)  # what to write at the end of a system's line

    @classmethod
    def by_bucket(cls, results: Results, title: str, value: Callable[[BucketScores], float | None]) -> "Panel":
        """With a faint line for each seed."""
        count = len(shown_buckets(results))

        def line(curve: Curve) -> Line:
            return None, [value(bucket) for bucket in curve.buckets[:count]]

        panel = cls({name: line(system) for name, system in results.systems.items()}, {"title": title})
        panel.faint = [(name, line(seed)) for name, system in results.systems.items() for seed in system.seeds.values()]
        return panel

    @property
    def is_empty(self) -> bool:
        return all(value is None for _, values in self.lines.values() for value in values)


class EndLabel(NamedTuple):
    point: tuple[Any, Any]
    text: str
    colour: Any


def draw_panels(results: Results, panels: list[Panel], figure: Figure) -> None:
    all_styles = styles_of(results)
    styles = {name: all_styles[name] for name in thinned(results).names}
    handles: dict[str, Any] = {}
    for axes, panel in zip(grid(figure, len(panels)), panels, strict=True):
        handles |= _draw_panel(axes, panel, results, styles)
    legend(figure, handles)


def _draw_panel(axes: Any, panel: Panel, results: Results, styles: dict[str, Style]) -> dict[str, Any]:
    """Returns each line by its label."""

    def points(line: Line) -> tuple[Any, np.ndarray]:
        x, y = line
        return range(len(y)) if x is None else x, np.array(y, float)

    handles = {}
    ends = []
    for lines, look in ((panel.faint, {"linewidth": 0.9}), (panel.dots, {"linestyle": "none", "marker": "."})):
        for name, line in lines:
            if name in styles:
                axes.plot(*points(line), color=styles[name]["color"], alpha=0.45, **look)
    for name, line in panel.lines.items():
        if name not in styles:
            continue
        x, y = points(line)
        (handles[label_of(name, results)],) = axes.plot(x, y, markevery=1 + len(x) // _MOST_MARKERS, **styles[name])
        if name in panel.ends:
            ends.append(EndLabel((x[-1], y[-1]), panel.ends[name], styles[name]["color"]))
    if any(x is None for x, _ in panel.lines.values()):
        bucket_axis(axes, results)
    for axis in panel.log:
        log_axis(getattr(axes, f"{axis}axis"))
    if "y" not in panel.log:
        axes.set_ylim(min(0, axes.dataLim.y0), max(1e-3, 1.1 * axes.dataLim.y1))
    axes.set(**panel.settings)
    label_ends(axes, ends)
    return handles


def label_ends(axes: Any, labels: list[EndLabel]) -> None:
    """At the right edge, each with a leader of its own colour from its point. Those that are close are pushed apart."""
    axes.autoscale_view()
    text_inches = matplotlib.rcParams["font.size"] / 72
    axes_inches = 0.8 * axes.bbox.height / axes.figure.dpi  # the layout has yet to shrink it
    gap = 1.1 * text_inches / axes_inches
    labels = sorted(labels, key=lambda label: label.point[1])
    heights = [axes.transLimits.transform(axes.transScale.transform(label.point))[1] for label in labels]
    for label, height in zip(labels, _spread(heights, gap), strict=True):
        leader = {"arrowstyle": "-", "color": label.colour, "linewidth": 0.6, "linestyle": ":", "relpos": (0, 0.5)}
        look = {"color": label.colour, "va": "center", "fontsize": "small", "zorder": 1, "arrowprops": leader}
        axes.annotate(label.text, label.point, (1.04, height), textcoords="axes fraction", **look)


def _spread(heights: list[float], gap: float) -> list[float]:
    """Rising heights, moved to be a gap apart. A crowd is centred on where its members were."""

    def bottom(crowd: list[float]) -> float:
        centred = float(np.mean(crowd)) - gap * (len(crowd) - 1) / 2
        return max(centred, 0)  # any lower, it would run into the labels of the axis

    crowds: list[list[float]] = []
    for height in heights:
        crowds.append([height])
        while len(crowds) > 1 and bottom(crowds[-1]) < bottom(crowds[-2]) + gap * len(crowds[-2]):
            crowds[-2:] = [crowds[-2] + crowds[-1]]
    return [bottom(crowd) + gap * place for crowd in crowds for place in range(len(crowd))]


def best_of_each_kind(results: Results) -> list[str]:
    """The best system for each encoder and attention, or list of mixers, from the best down."""
    best: dict[object, str] = {}
    for name, system in sorted(results.systems.items(), key=lambda item: -(item[1].bleu or 0)):
        best.setdefault((system.encoder, system.attention, tuple(system.mixers or ())), name)
    return list(best.values())


class Thinned(NamedTuple):
    names: list[str]
    note: str  # for the caption, if some were left out


def thinned(results: Results) -> Thinned:
    """No more systems than a figure has room for."""
    systems = results.systems
    if len(systems) <= _MOST_LINES:
        return Thinned(list(systems), "")
    own = [name for name, system in systems.items() if system.origin != "published"]
    first = own if len(own) < len(systems) else []
    chosen = list(dict.fromkeys(first + best_of_each_kind(results)))[:_THINNED]
    rest = sorted((name for name in systems if name not in chosen), key=lambda name: systems[name].bleu or 0)
    chosen += [rest[place] for place in np.linspace(0, len(rest) - 1, _THINNED - len(chosen), dtype=int)]
    note = (
        f" Of the {len(systems)} systems, {len(chosen)} are drawn: first the best for each encoder and "
        "attention, then others from the whole range. The tables have all."
    )
    return Thinned([name for name in systems if name in chosen], note)


def draw_curve(results: Results, metric: str, figure: Figure, names: list[str] | None = None) -> None:
    """`names` are those to draw, if not all."""
    (axes,) = grid(figure, 1)
    legend(figure, draw_curves(axes, results.with_systems(names or list(results.systems)), styles_of(results), metric))


def draw_curves(axes: Any, results: Results, styles: dict[str, Style], metric: str = "bleu") -> dict[str, Any]:
    """Returns each line by its label."""
    count = bucket_axis(axes, results, with_counts=True)

    def by_bucket(curve: Curve, key: str) -> np.ndarray:
        return np.array([getattr(bucket, key) for bucket in curve.buckets[:count]], float)  # None leaves a gap

    handles = {}
    for name, system in results.systems.items():
        style = styles[name]
        colour, strength = style["color"], style.get("alpha", 1) ** 2
        scores = by_bucket(system, metric)
        if metric == "bleu":
            low, high = np.array([bucket.ci or [np.nan] * 2 for bucket in system.buckets[:count]], float).T
            axes.fill_between(range(count), low, high, color=colour, alpha=0.15 * strength, linewidth=0)
            axes.vlines(range(count), low, high, color=colour, linewidth=0.8, alpha=strength)
        label = label_of(name, results)
        if system.parameters and not is_narrow(axes.figure):
            label += f" ({system.parameters / 1e6:.2f}M parameters)"
        (handles[label],) = axes.plot(scores, **style)
        thin = np.flatnonzero(by_bucket(system, "thin"))
        axes.plot(thin, scores[thin], **style | {"linestyle": "none", "markerfacecolor": "white"})
        for seed in system.seeds.values():
            axes.plot(by_bucket(seed, metric), color=colour, linewidth=0.6, alpha=0.7 * strength)
    floors = [by_bucket(system, "floor") for system in results.systems.values() if system.floor is not None]
    if floors and metric == "bleu":
        handles.setdefault("floor", axes.fill_between(range(count), 0, np.max(floors, 0), color="#dddddd"))
    top = min(104, 1.03 * axes.get_ylim()[1])  # an interval over few seeds may reach past what BLEU can be
    axes.set(ylabel=METRICS[metric], ylim=(0, max(1, top)))
    _mark_limits(axes, results)
    return handles


def _mark_limits(axes: Any, results: Results) -> None:
    for limit in sorted(set(training_limits(results).values())):
        for place, bucket in enumerate(shown_buckets(results)):
            if not bucket.lo <= limit <= (bucket.hi or limit):
                continue
            share_of_bucket = (limit - bucket.lo + 1) / (bucket.hi - bucket.lo + 1) if bucket.hi else 0.5
            x = place - 0.5 + share_of_bucket
            axes.axvline(x, color=GREY, linewidth=1)
            label = f"limit {limit}" if is_narrow(axes.figure) else f"training limit {limit}"
            axes.text(x, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", color="#555555")


def bucket_axis(axes: Any, results: Results, with_counts: bool = False) -> int:
    """Returns the number of buckets."""
    buckets = shown_buckets(results)
    labels = bucket_labels(results)
    ems_for_each = (width_in_ems(axes.figure) / axes.get_gridspec().ncols - 4.5) / len(buckets)
    is_crowded = ems_for_each < 0.55 * max(map(len, labels)) + 0.2
    if with_counts and ems_for_each > 4:
        labels = [f"{label}\nn={bucket.n}" for label, bucket in zip(labels, buckets, strict=True)]
    size = 0.9 * matplotlib.rcParams["font.size"]
    axes.set_xticks(range(len(buckets)), labels, rotation=90 if is_crowded else 0, fontsize=size)
    axes.set(xlim=(-0.4, len(buckets) - 0.6), xlabel=f"Source length in {results.unit}")
    return len(buckets)


def log_axis(axis: Any) -> None:
    """Plain tick labels: Matplotlib's own need the maths that is turned off here."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter(lambda value, _: format(value, ",.9g" if 1e-3 <= value < 1e8 else ".0e"))
    axis.set_minor_locator(NullLocator())
    low, high = axis.get_view_interval()
    if high < 6 * low:  # it may hold only one of the ticks below
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    elif high < 100 * low:  # too narrow for powers of ten alone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3)))
