"""The headline: BLEU by source length."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onevector.evaluation.results import Curve, Results, SystemScores
from onevector.report.findings import caveats, conclusion, findings, shown_buckets, training_limits
from onevector.report.sections import Section
from onevector.report.style import GREY, Style, bucket_axis, is_narrow, legend, styled, thinned
from onevector.report.tables import Table
from onevector.report.words import bounds, number

FILES = ["bleu-by-length"]
METRICS = {"bleu": "BLEU", "chrf": "chrF"}
HEIGHT = 3.6


def sections(results: Results) -> Iterator[Section]:
    drawn, left_out = thinned(results)
    caption = f"BLEU by source length, on {results.first.n:,} test sentences. Bands are 95% intervals.{left_out}"
    if drawn.has_seeds:
        caption += " Thick lines are means over seeds; thin lines are the seeds."
    if results.first.floor is not None:
        caption += " The floor is the highest of any system."
    yield Section(
        "bleu-by-length",
        "How much does each system lose as sentences grow?",
        caption,
        conclusion(results),
        partial(draw, drawn, "bleu"),
        HEIGHT,
        findings(results),
        {"bleu-by-length": _table(results)},
        caveats(results),
    )


def draw(results: Results, metric: str, figure: Figure) -> None:
    legend(figure, draw_curves(figure.subplots(), results, metric))


def by_bucket(curve: Curve, field: str, count: int) -> np.ndarray:
    """None becomes NaN, which leaves a gap in a line."""
    return np.array([getattr(bucket, field) for bucket in curve.buckets[:count]], float)


def draw_curve(axes: Axes, system: SystemScores, count: int, style: Style, metric: str = "bleu") -> Any:
    buckets, scores = system.buckets[:count], by_bucket(system, metric, count)
    if metric == "bleu":
        low, high = np.array([bucket.ci or [np.nan] * 2 for bucket in buckets], float).T
        axes.fill_between(range(count), low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.vlines(range(count), low, high, color=style["color"], linewidth=0.8)
    (line,) = axes.plot(scores, **style)
    thin = [i for i, bucket in enumerate(buckets) if bucket.thin]
    hollow: Style = style | {"linestyle": "none", "markerfacecolor": "white"}
    axes.plot(thin, scores[thin], **hollow)
    for curve in system.seeds.values():
        axes.plot(by_bucket(curve, metric, count), color=style["color"], linewidth=0.6, alpha=0.7)
    return line


def draw_floor(axes: Axes, systems: list[SystemScores], count: int) -> dict[str, Any]:
    floors = [by_bucket(system, "floor", count) for system in systems if system.floor is not None]
    if not floors:
        return {}
    return {
        "floor": axes.fill_between(
            range(count), 0, np.max(floors, 0), facecolor="#dddddd", edgecolor=GREY, linewidth=0.5
        )
    }


def draw_curves(
    axes: Axes, results: Results, metric: str = "bleu", styles: dict[str, Style] | None = None
) -> dict[str, Any]:
    """Returns each line by its label."""
    count, lines = bucket_axis(axes, results, counts=True), {}
    for name, system, style in styled(results):
        sized = system.parameters and not is_narrow(axes.figure)
        label = name + (f" ({(system.parameters or 0) / 1e6:.2f}M parameters)" if sized else "")
        lines[label] = draw_curve(axes, system, count, styles[name] if styles else style, metric)
    floor = draw_floor(axes, list(results.systems.values()), count) if metric == "bleu" else {}
    axes.set_ylabel(METRICS[metric])
    axes.set_ylim(0, max(1, 1.03 * axes.get_ylim()[1]))
    _mark_limits(axes, results)
    return lines | {label: band for label, band in floor.items() if label not in lines}


def _mark_limits(axes: Axes, results: Results) -> None:
    for limit in sorted(set(training_limits(results).values())):
        for place, bucket in enumerate(shown_buckets(results)):
            if bucket.lo <= limit <= (bucket.hi or limit):
                x = place - 0.5 + ((limit - bucket.lo + 1) / (bucket.hi - bucket.lo + 1) if bucket.hi else 0.5)
                axes.axvline(x, color=GREY, linewidth=1)
                label = f"{'' if is_narrow(axes.figure) else 'training '}limit {limit}"
                axes.text(x, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", color="#555555")


def _table(results: Results) -> Table:
    header = ["System", f"Source {results.unit}", "Sentences", "BLEU", "95% from", "95% to", "chrF"]
    rows = [
        [name, bucket.spelled, str(bucket.n), number(bucket.bleu, 2), *bounds(bucket.ci), number(bucket.chrf, 2)]
        + [number(bucket.length_ratio, 2), f"{bucket.capped:g}" if system.training and bucket.n else number(None)]
        + [number(bucket.floor, 2), number(bucket.readable, 0)]
        for name, system in results.systems.items()
        for bucket in system.buckets[: len(shown_buckets(results))]
    ]
    return Table([*header, "Length ratio", "Cut off", "Floor", "Numbers readable"], rows)
