"""An attention map as a picture, for notebooks. The page's own is templates/attention.html."""

import base64

import numpy as np
from markupsafe import Markup
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from onevector.report.style import NotebookFigure, save, styling

_CELL = 0.17  # inches


def heat_map(source: list[str], target: list[str], weights: np.ndarray) -> Figure:
    with styling(None, [*source, *target]):
        figure = NotebookFigure(figsize=(2.4 + _CELL * len(source), 1.6 + _CELL * len(target)), layout="constrained")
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


def as_html(figure: Figure, translation: str) -> str:
    with styling(None):
        picture = base64.b64encode(save(figure, "png")).decode()
    html = Markup(
        '<figure><img src="data:image/png;base64,{}" width="{}" alt="Attention"><figcaption>{}</figcaption></figure>'
    )
    return str(html.format(picture, round(96 * figure.get_figwidth()), translation))
