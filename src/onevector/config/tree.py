"""A config as nested mappings, before the schema sees it: overrides, grids, and entries laid over shared settings."""

import copy
import itertools
import json
import re
import shlex
from typing import Any

from onevector.config.kinds import KINDS
from onevector.config.yaml_text import MAX_DEPTH, parse
from onevector.errors import OnevectorError

MAX_GRID = 1000  # models
# Overrides that YAML must not read: they may hold `#` or `:`.
_PLAIN_TEXT = re.compile(
    r"data\.(path|cache|revision)|evaluate\.(systems\..*|other_tests\..*\.(path|note))|report\.(title|question)"
    rf"|(model|models\..+)\.({'|'.join(KINDS)})\.name|(models\..+\.)?train\.init_from"
)

Tree = dict[str, Any]


def section(tree: Any, key: str) -> Tree:
    """What is not a mapping counts as empty here; the schema refuses it later."""
    return tree[key] if isinstance(tree, dict) and isinstance(tree.get(key), dict) else {}


def expand_shorthand(entry: Any) -> None:
    """Turn `encoder: gru` into `encoder: {name: gru}`, and likewise for the other parts."""
    for kind in KINDS:
        if isinstance(entry, dict) and isinstance(entry.get(kind), str):
            entry[kind] = {"name": entry[kind]}


def split_key(key: str) -> list[str]:
    """Dots separate keys, except inside quotes or braces, and inside the key of a grid."""
    keys = [part.strip('"') for part in re.findall(r'"[^"]*"|(?:\{[^}]*\}|[^.])+', key)]
    return [*keys[:3], ".".join(keys[3:])] if keys[:1] == ["models"] and keys[2:3] == ["grid"] and keys[3:] else keys


def apply_override(tree: Tree, override: str) -> None:
    key, equals, text = override.partition("=")
    keys = split_key(key)
    if not equals or not keys or len(keys) > MAX_DEPTH:
        raise OnevectorError(f"'{override[:80]}' is not an override. Write key=value, as in train.steps=1000.")
    models = section(tree, "models")
    if keys[0] == "models" and keys[1:] and keys[1] not in models and keys[1] in expand_grids(models):
        tree["models"] = expand_grids(models)  # it addresses one model of a grid
    plain = (
        _PLAIN_TEXT.fullmatch(key) and "grid" not in keys[2:3] and not (key.endswith("init_from") and text == "null")
    )
    _set(tree, keys, text if plain else parse(text, override[:80]).values)


def as_override(keys: list[str], value: Any) -> str:
    """The override that sets this value, quoted for a shell."""
    text = json.dumps(value, ensure_ascii=False)
    text = re.sub(r'"((?!(?i:true|false|null)")[A-Za-z_][\w./-]*)"', r"\1", text)  # YAML needs no quotes on these
    return shlex.quote(".".join(f'"{key}"' if "." in key else key for key in keys) + f"={text}")


def _set(tree: Tree, keys: list[str], value: Any) -> None:
    *parents, last = keys
    for depth, parent in enumerate(parents):
        if parents[:depth] != ["models"]:  # where a model may be named `encoder`
            expand_shorthand(tree)
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    if (
        last == "name"
        and parents
        and parents[-1] in KINDS
        and parents != ["models", parents[-1]]
        and tree.get("name", value) != value
    ):
        tree.clear()  # the options were another component's
    tree[last] = value


def expand_grids(models: Tree) -> Tree:
    """An entry with a `grid` becomes one entry for each combination, named by filling in its `{key}`s."""
    expanded: Tree = {}
    for pattern, entry in models.items():
        has_grid = isinstance(entry, dict) and "grid" in entry
        for name, model in _combinations(pattern, entry) if has_grid else [(pattern, entry)]:
            if name in expanded:
                raise GridError(pattern, f"two models would be named '{name}'. Give each its own name.")
            expanded[name] = model
    return expanded


class GridError(OnevectorError):
    def __init__(self, pattern: str, problem: str):
        super().__init__(f"models.{pattern}: {problem}")
        self.keys = ["models", pattern, "grid"]


def _combinations(pattern: str, entry: Tree) -> list[tuple[str, Tree]]:
    grid = flatten(section(entry, "grid"))
    if not grid or not all(split_key(key) and isinstance(values, list) and values for key, values in grid.items()):
        raise GridError(pattern, "a grid gives a list of values for each key, as in grid: {width: [64, 128]}.")
    for key in re.findall(r"\{([^}]*)\}", pattern):
        if key not in grid:
            raise GridError(pattern, f"its grid has no key {key}. Use one of: {', '.join(grid)}.")
    for key, values in grid.items():
        if len(values) > 1 and f"{{{key}}}" not in pattern:
            raise GridError(pattern, f"its models would share a name. Put {{{key}}} in it.")
    combinations = list(itertools.islice(itertools.product(*grid.values()), MAX_GRID + 1))
    if len(combinations) > MAX_GRID:
        raise GridError(pattern, f"its grid has over {MAX_GRID:,} models. List fewer values.")
    models = []
    for values in combinations:
        name, model = pattern, copy.deepcopy({key: value for key, value in entry.items() if key != "grid"})
        for key, value in zip(grid, values, strict=True):
            name = name.replace(f"{{{key}}}", _label(value))
            _set(model, split_key(key.removeprefix("model.")), copy.deepcopy(value))
        models.append((name, model))
    return models


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return "-".join(map(_label, value.values()))
    if isinstance(value, str):
        return re.split(r"[:/\\]", value.rstrip("/\\"))[-1]  # a class without its file, a folder without its path
    return "none" if value is None else json.dumps(value)


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """{"a": {"b": 1}} -> {"a.b": 1}."""
    flat = {}
    for key, value in tree.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def resolve(tree: Tree) -> Tree:
    """Lay each entry of `models` over the shared `model` and `train`."""
    model, models = tree.get("model", {}), tree.get("models")
    if not (isinstance(model, dict) and isinstance(models, dict)):
        return tree
    entries: Tree = {name: {} if entry is None else entry for name, entry in expand_grids(models).items()}
    for entry in [model, *entries.values()]:
        expand_shorthand(entry)
    shared = model | {"train": tree.get("train", {})}
    models = {name: overlay(shared, entry) for name, entry in entries.items()}
    mappings = {name: entry for name, entry in models.items() if isinstance(entry, dict)}
    single_vector = [
        name for name, entry in mappings.items() if section(entry, "attention").get("name", "none") == "none"
    ]
    if len(single_vector) < len(models):
        # A shared memory, or a shared lack of a summary, is for the models that have attention.
        for name in single_vector:
            if "memory" not in entries[name]:
                models[name].pop("memory", None)
            if "summary_size" not in entries[name] and model.get("summary_size") == 0:
                del models[name]["summary_size"]
    return tree | {"models": models}


def overlay(base: Any, top: Any, key: str = "") -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    if key in KINDS and "name" in top and top["name"] != base.get("name", next(iter(KINDS[key].built_in))):
        return top  # another component does not inherit this one's options
    return base | {key: overlay(base.get(key), value, key) for key, value in top.items()}


def difference(shared: Tree, entry: Tree) -> Tree:
    """What an entry of `models` must say, beyond the shared settings."""
    changed = {key: value for key, value in entry.items() if value != shared.get(key)}
    if "train" in changed:
        changed["train"] = difference(shared["train"], entry["train"])
    return changed
