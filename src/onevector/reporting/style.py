"""The look of every figure: its size, fonts, panels and legend, and how it is saved."""

import base64
import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler

from onevector.errors import OnevectorError, suggest
from onevector.runtime.progress import warn_once

FORMATS = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": None}  # no dates: same numbers, same file
GREY = "#888888"
# Width and height in inches, and text in points.
SIZES = {"column": (3.3, 2.6, 8), "page": (7.0, 3.6, 10), "slides": (11.0, 5.0, 18)}
# For scripts that Matplotlib's own font lacks, if they are installed.
_FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei", "Nirmala UI"]
# Okabe and Ito's, which colour-blind readers can tell apart, and two more of Paul Tol's.
COLOURS = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777", "#882255", "#999933"]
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
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
}
_SETTINGS = threading.RLock()  # Matplotlib's are global, so threads take turns


class NotebookFigure(Figure):
    """Shows itself in Jupyter, where a figure that pyplot did not make would not."""

    def _repr_png_(self) -> bytes:
        return save(self, "png")


@contextmanager
def styling(size: str | None) -> Iterator[None]:
    """Our settings, except those that the user's own style has changed. A `size` given by name always counts."""
    if size not in (None, *SIZES):
        raise OnevectorError(f"The style is '{size}'. {suggest(str(size), SIZES)}")
    width, height, points = SIZES[size or "page"]
    sizes = {
        "figure.figsize": (width, height),
        "font.size": points,
        "lines.markersize": points / 2,
        "lines.linewidth": 0.15 * points,
    }
    with _SETTINGS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not|constrained_layout not|Data has no pos")
        users: Any = matplotlib.rcParams
        matplotlibs: Any = matplotlib.rcParamsDefault
        ours = {key: value for key, value in (_DEFAULTS | sizes).items() if users[key] == matplotlibs[key]}
        installed = set(font_manager.get_font_names())
        fonts = {"font.family": [*users["font.family"], *(font for font in _FALLBACK_FONTS if font in installed)]}
        settings: Any = ours | (sizes if size else {}) | fonts | _FIXED
        with matplotlib.rc_context(settings):
            yield


def make_figure(draw: Callable[[Figure], None]) -> Figure:
    """Call it inside `styling`."""
    figure = NotebookFigure(layout="constrained")
    draw(figure)
    with warnings.catch_warnings(record=True, action="always") as caught:
        ConstrainedLayoutEngine().execute(figure)  # which also makes the ticks, while the style holds
    if glyph := re.search(r"Glyph (\d+)", " ".join(str(warning.message) for warning in caught)):
        warn_once(f"No installed font has {chr(int(glyph[1]))}, so figures show boxes. Install one, such as Noto.")
    return figure


def save(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=300 if figure.get_figwidth() < 5 else 150, metadata=FORMATS[kind])
    return content.getvalue()


def width_in_ems(figure: Any) -> float:
    return float(72 * figure.get_figwidth() / matplotlib.rcParams["font.size"])


def is_narrow(figure: Any) -> bool:
    return width_in_ems(figure) < 36


def grid(figure: Figure, count: int, columns: int = 2, **shared: Any) -> list[Any]:
    """That many axes, and a figure high enough for them. In a narrow one they stand above one another."""
    columns = 1 if is_narrow(figure) else min(count, columns)
    rows = math.ceil(count / columns)
    figure.set_figheight(figure.get_figheight() * (1 if count == 1 else 0.15 + 0.65 * rows))
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def legend(figure: Figure, lines: dict[str, Any]) -> None:
    """Above the axes, in as many columns as fit. The figure grows to hold it."""
    ems_for_each = 4.4 + 0.57 * max(map(len, lines))  # the sample of the line, and the label
    columns = max(1, min(4, len(lines), int(width_in_ems(figure) / ems_for_each)))
    rows = math.ceil(len(lines) / columns)
    figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 1.4 * rows * matplotlib.rcParams["font.size"] / 72)


def heat_map(source: list[str], target: list[str], weights: np.ndarray) -> Figure:
    """An attention map, for notebooks. The page's own is templates/attention.html."""
    with styling(None):
        figure = NotebookFigure(figsize=(2.4 + 0.17 * len(source), 1.6 + 0.17 * len(target)), layout="constrained")
        axes = figure.subplots()
        cells = axes.imshow(weights, cmap="Oranges", norm=PowerNorm(0.5, 0, 1), aspect="auto")  # weak weights show too
        axes.set_xticks(range(len(source)), [token.strip() for token in source], rotation=90, fontsize=8)
        axes.set_yticks(range(len(target)), [token.strip() for token in target], fontsize=8)
        axes.set(xlabel="Source", ylabel="Translation")
        axes.xaxis.tick_top()
        axes.xaxis.set_label_position("top")
        axes.grid(False)
        figure.colorbar(cells, label="Attention weight", ticks=[0, 0.1, 0.25, 0.5, 1])
        figure.draw_without_rendering()
    return figure


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
