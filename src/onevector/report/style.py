"""The look of every figure. Systems differ in marker and dash as well as colour, so they survive grey print."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator

from onevector.errors import OnevectorError, suggest
from onevector.evaluation.results import Results, SystemScores
from onevector.report.findings import shown_buckets, starred
from onevector.report.fonts import fallback_fonts

FORMATS = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": None}  # no dates: same numbers, same file
GREY = "#888888"
# Width in inches, text in points, and height as a share of a page's figure.
SIZES = {"column": (3.3, 8, 0.72), "page": (7.0, 10, 1.0), "slides": (11.0, 18, 1.4)}
_OKABE_ITO = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777"]
_MOST_LINES = 12
_MARKERS = "os^Dv<>PXph"
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
# Users' text must stay text, whatever their own style says.
_FIXED = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.hashsalt": "onevector",
}
_DEFAULTS = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=_OKABE_ITO),
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
}
_SETTINGS = threading.RLock()  # Matplotlib's are global, so threads take turns

Style = dict[str, Any]


class NotebookFigure(Figure):
    """Shows itself in Jupyter, where a figure that pyplot did not make would not."""

    def _repr_png_(self) -> bytes:
        return save(self, "png")


@contextmanager
def styling(size: str | None, texts: Iterable[str] = ()) -> Iterator[None]:
    """Our settings, except those that the user's own style has changed. A `size` given by name always counts."""
    if size not in (None, *SIZES):
        raise OnevectorError(f"The style is '{size}'. {suggest(str(size), SIZES)}")
    width, points, _ = SIZES[size or "page"]
    sizes = {
        "figure.figsize": (width, 4),
        "font.size": points,
        "lines.markersize": points / 2,
        "lines.linewidth": 0.15 * points,
    }
    with _SETTINGS, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not|constrained_layout not|Data has no pos"
        )
        own: Any = matplotlib.rcParams
        ours = {key: value for key, value in (_DEFAULTS | sizes).items() if own[key] == matplotlib.rcParamsDefault[key]}  # type: ignore[index]
        fonts = {"font.family": [*own["font.family"], *fallback_fonts("".join(texts))]}
        settings: Any = ours | (sizes if size else {}) | fonts | _FIXED
        with matplotlib.rc_context(settings):
            yield


def make_figure(draw: Callable[[Figure], None], height: float, size: str | None = None) -> Figure:
    """Call it inside `styling`. `height` is in inches at the page's size, without the legend."""
    width = matplotlib.rcParams["figure.figsize"][0]
    figure = NotebookFigure(figsize=(width, height * SIZES[size or "page"][2]), layout="constrained")
    draw(figure)
    ConstrainedLayoutEngine().execute(figure)  # which also makes the ticks, while the style holds
    return figure


def save(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=300 if figure.get_figwidth() < 5 else 150, metadata=FORMATS[kind])
    return content.getvalue()


def nth_style(place: int) -> Style:
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", _OKABE_ITO)
    colour, marker, dash = (options[place % len(options)] for options in (colours, _MARKERS, _DASHES))
    return {"color": colour, "marker": marker, "linestyle": dash}


def styled(results: Results) -> Iterator[tuple[str, SystemScores, Style]]:
    """A system has the same style in every figure."""
    return ((name, system, nth_style(place)) for place, (name, system) in enumerate(results.systems.items()))


def best_of_each_kind(results: Results) -> list[str]:
    """The best system for each encoder and attention, from the best down."""
    ranked = sorted(results.systems.items(), key=lambda item: -(item[1].bleu or 0))
    best = {(system.encoder, system.attention): name for name, system in reversed(ranked)}
    return [name for name, _ in ranked if name in best.values()]


def thinned(results: Results) -> tuple[Results, str]:
    """With no more systems than a figure has room for, and a sentence for its caption if some were left out."""
    if len(results.systems) <= _MOST_LINES:
        return results, ""
    chosen = best_of_each_kind(results)[: len(_OKABE_ITO)]
    rest = sorted((name for name in results.systems if name not in chosen), key=lambda n: results.systems[n].bleu or 0)
    chosen += [rest[place] for place in np.linspace(0, len(rest) - 1, len(_OKABE_ITO) - len(chosen), dtype=int)]
    systems = {name: system for name, system in results.systems.items() if name in chosen}
    note = (
        f" Of the {len(results.systems)} systems, {len(chosen)} are drawn: first the best for each encoder and "
        "attention, then others from the whole range. The tables have all."
    )
    return results.model_copy(update={"systems": systems}), note


def _width_in_ems(figure: Any) -> float:
    return float(72 * figure.get_figwidth() / matplotlib.rcParams["font.size"])


def is_narrow(figure: Any) -> bool:
    return _width_in_ems(figure) < 36


def side_by_side(figure: Figure, rows: int = 1, **shared: Any) -> Any:
    """[rows, 2] axes. In a narrow figure they stand above one another."""
    if not is_narrow(figure):
        return figure.subplots(rows, 2, squeeze=False, **shared)
    figure.set_figheight(1.8 * figure.get_figheight())
    return figure.subplots(2 * rows, **shared).reshape(rows, 2)


def legend(figure: Figure, lines: dict[str, Any]) -> None:
    """Above the axes, in as many columns as fit. The figure grows to hold it."""
    columns = max(1, min(4, len(lines), int(_width_in_ems(figure) / (4.4 + 0.57 * max(map(len, lines))))))
    rows = -(-len(lines) // columns)
    figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 1.4 * rows * matplotlib.rcParams["font.size"] / 72)


def bucket_axis(axes: Any, results: Results, counts: bool = False) -> int:
    buckets = shown_buckets(results)
    room = (_width_in_ems(axes.figure) / axes.get_gridspec().ncols - 4.5) / len(buckets)  # for each label
    labels = [f"{starred(b)}\nn={b.n}" if counts and room > 4 else starred(b) for b in buckets]
    upright = room < 0.55 * max(len(starred(bucket)) for bucket in buckets) + 0.2
    size = 0.9 * matplotlib.rcParams["font.size"]
    axes.set_xticks(range(len(buckets)), labels, rotation=90 if upright else 0, fontsize=size)
    axes.set_xlim(-0.4, len(buckets) - 0.6)
    axes.set_xlabel(f"Source length in {results.unit}")
    return len(buckets)


def log_axis(axis: Any, ticks: Sequence[float] | None = None) -> None:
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
