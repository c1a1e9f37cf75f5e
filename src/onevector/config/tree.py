"""A config as nested mappings, before the schema sees it, and how one is laid over another."""

import re
from typing import Any

from onevector.config.kinds import ENCODER_DECODER_PLACES, KINDS
from onevector.errors import OnevectorError

Tree = dict[str, Any]


class ConfigError(OnevectorError):
    """A problem at some nested keys. Whoever read the config adds the file and line, or the override."""

    def __init__(self, keys: list[str], message: str):
        super().__init__(message)
        self.keys = keys


def section(tree: Any, key: str) -> Tree:
    """What is not a mapping counts as empty here; the schema refuses it later."""
    if isinstance(tree, dict) and isinstance(tree.get(key), dict):
        return tree[key]
    return {}


def expand_shorthand(entry: Any) -> None:
    """Turn `encoder: gru` into `encoder: {name: gru}`, and likewise for the other parts."""
    if not isinstance(entry, dict):
        return
    for place in ENCODER_DECODER_PLACES:
        if isinstance(entry.get(place), str):
            entry[place] = {"name": entry[place]}


def split_key(key: str) -> list[str]:
    """Dots separate keys, except inside quotes or braces, and inside the key of a grid."""
    quoted_or_plain = r'"[^"]*"|(?:\{[^}]*\}|[^.])+'
    keys = [part.strip('"') for part in re.findall(quoted_or_plain, key)]
    match keys:
        case ["models", name, "grid", *inner] if inner:
            return ["models", name, "grid", ".".join(inner)]
    return keys


def set_value(tree: Tree, keys: list[str], value: Any) -> None:
    *parents, last = keys
    is_part = False  # whether `tree` is now the mapping of a part, such as an encoder's
    for depth, parent in enumerate(parents):
        lists_models = parents[:depth] == ["models"]  # where `encoder` would be the name of a model
        if not lists_models:
            expand_shorthand(tree)
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
        is_part = parent in ENCODER_DECODER_PLACES and not lists_models
    if is_part and last == "name" and tree.get("name", value) != value:
        tree.clear()  # the options were another part's
    tree[last] = value


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """{"a": {"b": 1}} -> {"a.b": 1}."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def overlay(base: Any, top: Any, key: str = "") -> Any:
    """`top`'s values, and `base`'s where it has none. `key` is the one that both stand under."""
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    if key in ENCODER_DECODER_PLACES and "name" in top and top["name"] != base.get("name", KINDS[key].default):
        return top  # another part does not inherit this one's options
    return base | {inner: overlay(base.get(inner), value, inner) for inner, value in top.items()}
