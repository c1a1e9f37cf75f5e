"""Each system's colour, marker and dash, which it keeps in every figure. So lines also differ in grey print."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgb

from onevector.evaluation.results import Results
from onevector.reporting.designs import compares_sizes, counted_states, design_of
from onevector.reporting.style import COLOURS

_MARKERS = "os^Dv<>PXph"
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
_PALEST = 0.45  # the share of white in the colour of a design's smallest model

Style = dict[str, Any]  # for Axes.plot


def nth_style(place: int) -> Style:
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
    return {
        "color": colours[place % len(colours)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "linestyle": _DASHES[place % len(_DASHES)],
    }


def styles_of(results: Results) -> dict[str, Style]:
    """Give it all of a report's systems, also for a figure that draws only some."""
    published = [name for name, system in results.systems.items() if system.origin == "published"]
    own = [name for name in results.systems if name not in published]
    styles = {name: nth_style(place) for place, name in enumerate(own + published)}
    if compares_sizes(results):
        for name, colour in _colours_by_design(results, list(styles)).items():
            styles[name]["color"] = colour
    if own and published:
        width = matplotlib.rcParams["lines.linewidth"]
        size = matplotlib.rcParams["lines.markersize"]
        for name in own:
            styles[name] |= {"color": nth_style(own.index(name))["color"], "linewidth": 2.2 * width, "zorder": 4}
            styles[name]["markersize"] = 1.3 * size
        for name in published:
            styles[name] |= {"linewidth": 0.7 * width, "markersize": 0.7 * size, "alpha": 0.65}
    return styles


def _colours_by_design(results: Results, names: list[str]) -> dict[str, str]:
    """One hue for each design, and paler for a smaller state."""
    counted = counted_states(results)
    has_published = any(system.origin == "published" for system in results.systems.values())
    groups: dict[tuple[str, str], list[str]] = {}
    for name in names:
        is_by_design = name in counted and (not has_published or counted[name].origin == "published")
        key = ("design", design_of(counted[name]).name) if is_by_design else ("system", name)
        groups.setdefault(key, []).append(name)
    colours = {}
    for place, group in enumerate(groups.values()):
        hue = np.array(to_rgb(nth_style(place)["color"]))
        largest_first = sorted(group, key=lambda name: -(results.systems[name].readable or 0))
        for name, white in zip(largest_first, np.linspace(0, _PALEST, len(group)), strict=True):
            colours[name] = to_hex(hue + white * (1 - hue))
    return colours
