"""An entry of `models` with a `grid` stands for one model for each combination of its values."""

import copy
import itertools
import json
import math
import re
from typing import Any

from onevector.config.tree import ConfigError, Tree, flatten, section, set_value, split_key

MAX_GRID = 1000  # models. More is surely a slip, and would take long just to check.
_PLACEHOLDER = r"\{[^}]*\}"


def expand_grids(models: Tree) -> Tree:
    """Each model is named by filling in the `{key}`s of its entry's name."""
    expanded: Tree = {}
    for pattern, entry in models.items():
        has_grid = isinstance(entry, dict) and "grid" in entry
        named = _combinations(pattern, entry) if has_grid else [(pattern, entry)]
        for name, model in named:
            if name in expanded:
                raise _error(pattern, f"two models would be named '{name}'. Give each its own name.")
            expanded[name] = model
    return expanded


def comes_from_grid(name: str, pattern: str) -> bool:
    """Whether a model such as `fixed-8` may come from the entry with a name such as `fixed-{memory.slots}`."""
    literal_pieces = map(re.escape, re.split(_PLACEHOLDER, pattern))
    return name != pattern and bool(re.fullmatch(".*".join(literal_pieces), name))


def _error(pattern: str, problem: str) -> ConfigError:
    return ConfigError(["models", pattern, "grid"], f"models.{pattern}: {problem}")


def _combinations(pattern: str, entry: Tree) -> list[tuple[str, Tree]]:
    grid = flatten(section(entry, "grid"))
    _check(pattern, grid)
    fixed = {key: value for key, value in entry.items() if key != "grid"}
    models = []
    for values in itertools.product(*grid.values()):
        name = pattern
        model = copy.deepcopy(fixed)
        for key, value in zip(grid, values, strict=True):
            name = name.replace(f"{{{key}}}", _label(value))
            set_value(model, split_key(key.removeprefix("model.")), copy.deepcopy(value))
        models.append((name, model))
    return models


def _check(pattern: str, grid: Tree) -> None:
    has_lists = all(split_key(key) and isinstance(values, list) and values for key, values in grid.items())
    if not grid or not has_lists:
        raise _error(pattern, "a grid gives a list of values for each key, as in grid: {width: [64, 128]}.")
    named = [placeholder[1:-1] for placeholder in re.findall(_PLACEHOLDER, pattern)]
    for key in named:
        if key not in grid:
            raise _error(pattern, f"its grid has no key {key}. Use one of: {', '.join(grid)}.")
    for key, values in grid.items():
        if len(values) > 1 and key not in named:
            raise _error(pattern, f"its models would share a name. Put {{{key}}} in it.")
    if math.prod(map(len, grid.values())) > MAX_GRID:
        raise _error(pattern, f"its grid has over {MAX_GRID:,} models. List fewer values.")


def _label(value: Any) -> str:
    """A value as a piece of a model's name."""
    if isinstance(value, dict):
        return "-".join(map(_label, value.values()))
    if isinstance(value, list) and any(isinstance(item, str | dict) for item in value):
        return "-".join(map(_label, value))
    if isinstance(value, str):
        return re.split(r"[:/\\]", value.rstrip("/\\"))[-1]  # a class without its file, a folder without its path
    if value is None:
        return "none"
    return json.dumps(value)
