"""The figures. Systems differ in marker and dash as well as colour, so they can be told apart in grey."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from onevector.evaluation.buckets import Bucket
from onevector.evaluation.results import Results, SystemScores
from onevector.report.tables import shown_buckets, starred

_COLOURS = [
    "#D55E00",
    "#0072B2",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#777777",
]  # Okabe-Ito
_MARKERS = "os^Dv<>PX"
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a name is a dollar
    "svg.fonttype": "none",
    "svg.hashsalt": "onevector",  # the same numbers give the same file
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.handlelength": 3,
}


def _styled(results: Results) -> Iterator[tuple[SystemScores, dict[str, Any]]]:
    for i, system in enumerate(results.systems.values()):
        colour, marker, dash = (options[i % len(options)] for options in (_COLOURS, _MARKERS, _DASHES))
        yield system, {"color": colour, "marker": marker, "linestyle": dash, "markersize": 5}


def _bucket_axis(axes: Axes, results: Results, counts: bool = True) -> int:
    buckets = shown_buckets(results)
    labels = [starred(bucket) + f"\nn={bucket.n}" * counts for bucket in buckets]
    axes.set_xticks(range(len(buckets)), labels, rotation=90 * (len(buckets) > 12), fontsize=9)
    axes.set_xlim(-0.4, len(buckets) - 0.6)
    axes.set_xlabel(f"Source length in {results.unit}")
    return len(buckets)


def _legend(axes: Axes, results: Results, lines: list[Any]) -> None:
    labels = [
        name + (f" ({system.parameters / 1e6:.2f}M parameters)" if system.parameters else "")
        for name, system in results.systems.items()
    ]
    columns = 2 if max(map(len, labels)) < 42 else 1
    axes.figure.legend(lines, labels, loc="outside upper center", ncols=columns)


def _bleu(axes: Axes, results: Results) -> None:
    count, lines = _bucket_axis(axes, results), []
    for system, style in _styled(results):
        buckets = system.buckets[:count]
        # None becomes NaN, which leaves a gap in the line.
        scores = np.array([bucket.bleu for bucket in buckets], float)
        low, high = np.array([bucket.ci or [None, None] for bucket in buckets], float).T
        axes.fill_between(range(count), low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.vlines(range(count), low, high, color=style["color"], linewidth=1)
        lines += axes.plot(scores, **style)
        thin = [i for i, bucket in enumerate(buckets) if bucket.thin]
        axes.plot(thin, scores[thin], **style | {"linestyle": "none", "markerfacecolor": "white"})
        for curve in system.seeds.values():
            seed_scores = np.array([bucket.bleu for bucket in curve.buckets[:count]], float)
            axes.plot(seed_scores, color=style["color"], linewidth=0.6, alpha=0.7)
    axes.set_ylabel("BLEU, with 95% interval")
    axes.set_ylim(0, max(1, 1.03 * axes.get_ylim()[1]))
    _legend(axes, results, lines)


def _length_ratio(axes: Axes, results: Results) -> None:
    count, lines = _bucket_axis(axes, results), []
    axes.axhline(1, color="#888888", linewidth=1)
    for system, style in _styled(results):
        lines += axes.plot(
            np.array([bucket.length_ratio for bucket in system.buckets[:count]], float), **style
        )
    axes.set_ylabel("Output length / reference length")
    axes.set_ylim(min(0.8, axes.get_ylim()[0]), max(1.2, axes.get_ylim()[1]))
    _legend(axes, results, lines)


def _tokens_seen(axes: Axes, results: Results) -> None:
    count, lines = _bucket_axis(axes, results, counts=False), []
    for system, style in _styled(results):
        seen = np.zeros(count)
        for run in system.training:
            tokens = np.array(run.tokens_by_length)
            for i, bucket in enumerate(system.buckets[:count]):
                seen[i] += tokens[Bucket(bucket.lo, bucket.hi).holds(np.arange(len(tokens)))].sum()
        lines += axes.plot(seen / len(system.training), **style)
    axes.set_ylabel("Target tokens seen in training")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    _legend(axes, results, lines)


def _training(axes: Axes, results: Results) -> None:
    lines = []
    for system, style in _styled(results):
        for run in system.training:
            for key, look in (
                ("train_loss", {"color": style["color"], "linewidth": 0.6, "alpha": 0.5}),
                ("validation_loss", style),
            ):
                rows = [row for row in run.history if key in row]
                line = axes.plot([row["step"] for row in rows], [row[key] for row in rows], **look)
        lines += line
    axes.set_xlabel("Training step")
    axes.set_ylabel("Loss in nats a token")
    axes.set_ylim(bottom=0)
    _legend(axes, results, lines)


_FIGURES: dict[str, Callable[[Axes, Results], None]] = {
    "bleu-by-length": _bleu,
    "length-ratio": _length_ratio,
}
_TRAINING_FIGURES: dict[str, Callable[[Axes, Results], None]] = {
    "tokens-seen": _tokens_seen,
    "training": _training,
}


def draw(results: Results) -> dict[str, bytes]:
    """File name -> content, for each figure as PNG and SVG."""
    trained = all(system.training for system in results.systems.values())
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        for name, plot in (_FIGURES | (_TRAINING_FIGURES if trained else {})).items():
            height = (3.8 if plot is _bleu else 2.9) + 0.12 * len(results.systems)
            figure = Figure(figsize=(7.2, height), layout="constrained")
            plot(figure.subplots(), results)
            for kind, metadata in (("png", None), ("svg", {"Date": None})):
                content = io.BytesIO()
                figure.savefig(content, format=kind, dpi=150, metadata=metadata)
                files[f"{name}.{kind}"] = content.getvalue()
    return files
