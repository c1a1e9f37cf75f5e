"""`key=value` overrides, such as `train.steps=100`."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from onevector.config.grids import expand_grids
from onevector.config.kinds import ENCODER_DECODER_PLACES
from onevector.config.tree import Tree, section, set_value, split_key
from onevector.config.yaml_text import MAX_DEPTH, parse
from onevector.errors import OnevectorError
from onevector.runtime.progress import log

Overrides = Sequence[str] | Mapping[str, Any]


def as_texts(overrides: Overrides) -> list[str]:
    """Python may give them as a mapping."""
    if isinstance(overrides, str):
        raise OnevectorError(f"overrides is one string. Pass a list, [{overrides!r}], or a mapping of keys to values.")
    if isinstance(overrides, Mapping):
        return [f"{key}={_as_text(value)}" for key, value in overrides.items()]
    return [str(override) for override in overrides]


def _as_text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value)
    return json.dumps(value, default=str)


def keys_of(override: str) -> list[str]:
    return split_key(override.partition("=")[0])


def shortened(override: str) -> str:
    """For a message."""
    return override[:80]


def apply_overrides(tree: Tree, overrides: Sequence[str]) -> None:
    earlier: dict[str, str] = {}
    for override in overrides:
        _apply(tree, override)
        key = override.partition("=")[0]
        if earlier.get(key, override) != override:
            log.warning(f"{key} is given twice, so {shortened(override)} replaces {shortened(earlier[key])}.")
        earlier[key] = override


def _apply(tree: Tree, override: str) -> None:
    key, equals, text = override.partition("=")
    keys = split_key(key)
    if not equals or not keys or len(keys) > MAX_DEPTH:
        raise OnevectorError(f"'{shortened(override)}' is not an override. Write key=value, as in train.steps=1000.")
    models = section(tree, "models")
    match keys:
        case ["models", name, *_] if name not in models and name in expand_grids(models):
            tree["models"] = expand_grids(models)  # it addresses one model of a grid
    value = text if _is_plain_text(keys, text) else parse(text, shortened(override)).values
    set_value(tree, keys, value)


def _is_plain_text(keys: list[str], text: str) -> bool:
    """Paths, names and prose may hold `#` or `:`, so YAML must not read them."""
    match keys:
        case ["data", "path" | "cache" | "revision"] | ["report", "title" | "question"]:
            return True
        case ["evaluate", "systems" | "prompts", _] | ["evaluate", "other_tests", _, "path" | "note"]:
            return True
        case ["model", place, "name"] | ["models", _, place, "name"]:
            return place in ENCODER_DECODER_PLACES
        case ["train", "init_from"] | ["models", _, "train", "init_from"]:
            return text != "null"
    return False


def dotted(keys: list[str]) -> str:
    """The keys as an override writes them."""
    return ".".join(f'"{key}"' if "." in key else key for key in keys)


def as_override(keys: list[str], value: Any) -> str:
    """The override that sets this value, quoted for a shell."""
    if isinstance(value, os.PathLike):
        return shlex.quote(f"{dotted(keys)}={os.fspath(value)}")
    text = json.dumps(value, ensure_ascii=False)
    needs_no_quotes = r'"((?!(?i:true|false|null)")[A-Za-z_][\w./-]*)"'  # in YAML
    text = re.sub(needs_no_quotes, r"\1", text)
    return shlex.quote(f"{dotted(keys)}={text}")
