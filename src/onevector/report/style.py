"""The look of every figure. Systems differ in marker and dash as well as colour, so they survive grey print."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from onevector.evaluation.results import Results, SystemScores
from onevector.report.findings import shown_buckets, starred

FORMATS = {"png": None, "svg": {"Date": None}, "pdf": {"CreationDate": None}}  # no dates: same numbers, same file
GREY = "#888888"
_OKABE_ITO = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777"]
_MARKERS = "os^Dv<>PX"
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a name is a dollar
    "svg.fonttype": "none",
    "svg.hashsalt": "onevector",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.handlelength": 3,
}

Style = dict[str, Any]


def styled(results: Results) -> Iterator[tuple[str, SystemScores, Style]]:
    """A system has the same style in every figure."""
    for i, (name, system) in enumerate(results.systems.items()):
        colour, marker, dash = (options[i % len(options)] for options in (_OKABE_ITO, _MARKERS, _DASHES))
        yield name, system, {"color": colour, "marker": marker, "linestyle": dash, "markersize": 5}


def legend(figure: Figure, lines: dict[str, Any]) -> None:
    longest = max(map(len, lines))
    columns = 4 if longest < 14 else 3 if longest < 22 else 2 if longest < 40 else 1
    figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=columns)


def bucket_axis(axes: Axes, results: Results, counts: bool = False) -> int:
    buckets = shown_buckets(results)
    labels = [starred(bucket) + f"\nn={bucket.n}" * counts for bucket in buckets]
    axes.set_xticks(range(len(buckets)), labels, rotation=90 * (len(buckets) > 12), fontsize=9)
    axes.set_xlim(-0.4, len(buckets) - 0.6)
    axes.set_xlabel(f"Source length in {results.unit}")
    return len(buckets)


def log_axis(axis: Any, ticks: Sequence[int] | None = None) -> None:
    """Plain tick labels: matplotlib's own need the maths that is turned off here."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    if ticks:
        axis.set_ticks(ticks)
    axis.set_major_formatter(lambda value, _: format(value, ",g" if 1e-3 <= value < 1e6 else ".0e"))
    axis.set_minor_formatter("")
    low, high = axis.get_view_interval()
    if not ticks and high < 100 * low:  # too narrow for powers of ten alone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_tick_params(which="minor", length=0)


def render(draw: Callable[[Figure], None], height: float) -> dict[str, bytes]:
    """The figure in each format."""
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied|Data has no positive")
        figure = Figure(figsize=(7.2, height), layout="constrained")
        draw(figure)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laid out once for all formats
        for kind, metadata in FORMATS.items():
            content = io.BytesIO()
            figure.savefig(content, format=kind, dpi=150, metadata=metadata)
            files[kind] = content.getvalue()
    return files
