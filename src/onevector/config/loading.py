"""An experiment to and from YAML: bundled names, `key=value` overrides, and errors that name the line."""

import io
import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError, events, nodes

from onevector.config.parts import encoder_file, in_file
from onevector.config.schema import GENERATED, Experiment
from onevector.errors import OnevectorError, suggest
from onevector.storage.files import check_format
from onevector.storage.text import read_lines

FORMAT = 1  # of the `provenance` that a run adds to its config.yaml
MAX_SIZE = 100_000  # characters
MAX_DEPTH = 20
MAX_VALUES = 50_000  # once aliases are expanded
_HEADLINE_PAIR = {"single-vector": {"attention": "none"}, "attention": {"attention": "dot"}}
_PLAIN_TEXT = (".path", ".cache", ".name", ".note")  # overrides that YAML must not read: they may hold `#` or `:`

Tree = dict[str, Any]


def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "configs", package.parents[1] / "configs"
    return {file.stem: file for file in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml"))}


def find(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if str(name) in bundled():
        return bundled()[str(name)]
    raise OnevectorError(f"{name} is neither a YAML file nor a bundled experiment. {suggest(str(name), bundled())}")


def default_out(path: Path) -> Path:
    return Path("runs") / path.stem


def load(path: Path, overrides: Sequence[str] = ()) -> Experiment:
    text = read_text(path)
    tree = parse(text, str(path))
    if tree is None:
        tree = {}
    if not isinstance(tree, dict):
        raise OnevectorError(f"{path}, line 1: an experiment is a mapping, with keys such as data and models.")
    if isinstance(provenance := tree.pop("provenance", None), dict):
        check_format(path, provenance.get("format"), FORMAT)
    _anchor_paths(tree, path.parent)
    tree.setdefault("models", _plain(_HEADLINE_PAIR))
    for override in overrides:
        apply_override(tree, override)
    try:
        return Experiment.model_validate(_resolve(tree))
    except ValidationError as error:
        keys, problem = first_problem(error, Experiment)
        raise OnevectorError(f"{_place(keys, path, text, overrides)}: {problem}") from error


def read_text(path: Path) -> str:
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_SIZE:
            raise OnevectorError(f"{path} is past the limit of {MAX_SIZE:,} characters. Is it really a config?")
    return "\n".join(lines)


def _yaml() -> YAML:
    # YAML 1.2, in which 1e-3 is a number and `no` is Norwegian.
    return YAML(typ="safe", pure=True)


def parse(text: str, name: str) -> Any:
    try:
        depth = 0
        for event in _yaml().parse(text):
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise OnevectorError(
                    f"{name}, line {event.start_mark.line + 1}: nested past the limit of {MAX_DEPTH} levels."
                )
        _count_values(_yaml().compose(text), name)
        return _plain(_yaml().load(text))
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error)).partition(" with value")[0]
        remedy = "Keep one of them." if "duplicate" in problem else "Fix the YAML: indent with spaces, quote text."
        raise OnevectorError(f"{name}{f', line {mark.line + 1}' if mark else ''}: {problem}. {remedy}") from error


def _count_values(root: nodes.Node | None, name: str) -> None:
    """Aliases can make a small file stand for a huge or endless one."""
    waiting = [(root, 0)]
    for seen in count():
        if not waiting:
            return
        node, depth = waiting.pop()
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise OnevectorError(
                f"{name}: its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Use fewer."
            )
        if isinstance(node, nodes.SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]
        elif isinstance(node, nodes.MappingNode):
            waiting += [(child, depth + 1) for pair in node.value for child in pair]


def _plain(value: Any) -> Any:
    """A copy that shares nothing through aliases, with only what JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_plain(child) for child in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _anchor_paths(tree: Tree, folder: Path) -> None:
    """A path in a file is relative to that file if something is there, and else to the working folder."""
    for corpus in [_section(tree, "data"), *_entries(_section(tree, "evaluate"), "other_tests")]:
        path = corpus.get("path")
        if isinstance(path, str) and path != GENERATED and os.path.exists(folder / path):
            corpus["path"] = str(folder / path)
    for section in [_section(tree, "model"), *_entries(tree, "models")]:
        encoder = _encoder_of(section)
        if (file := encoder_file(str(encoder.get("name")))) and (folder / file).exists():
            encoder["name"] = in_file(encoder["name"], folder / file)


def _section(tree: Tree, key: str) -> Tree:
    """What is not a mapping counts as empty here; the schema refuses it later."""
    return tree[key] if isinstance(tree.get(key), dict) else {}


def _entries(tree: Tree, key: str) -> list[Tree]:
    return [_section(tree[key], name) for name in _section(tree, key)]


def _encoder_of(section: Any) -> Tree:
    """The section's encoder, turning the shorthand `encoder: gru` into `encoder: {name: gru}`."""
    if not isinstance(section, dict):
        return {}
    if isinstance(section.get("encoder"), str):
        section["encoder"] = {"name": section["encoder"]}
    return _section(section, "encoder")


def apply_override(tree: Tree, override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key or key.count(".") > MAX_DEPTH:
        raise OnevectorError(f"'{override[:80]}' is not an override. Write key=value, as in train.steps=1000.")
    value = text if key.endswith(_PLAIN_TEXT) else parse(text, override[:80])
    *parents, last = key.split(".")
    section = tree
    for parent in parents:
        _encoder_of(section)
        if not isinstance(section.get(parent), dict):
            section[parent] = {}
        section = section[parent]
    if key.endswith("encoder.name") and section.get("name") != value:
        section.clear()  # the options were another encoder's
    section[last] = value


def _overlay(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    if "name" in top and top["name"] != base.get("name", "lstm"):
        return top  # another encoder does not inherit this one's options
    return base | {key: _overlay(base.get(key), value) for key, value in top.items()}


def _resolve(tree: Tree) -> Tree:
    """Lay each entry of `models` over the shared `model` and `train`."""
    tree = {key: value for key, value in tree.items() if value is not None or key not in Experiment.model_fields}
    model, models = tree.get("model", {}), tree.get("models")
    if isinstance(model, dict) and isinstance(models, dict):
        for section in [model, *models.values()]:
            _encoder_of(section)
        shared = model | {"train": tree.get("train", {})}
        tree["models"] = {name: _overlay(shared, {} if entry is None else entry) for name, entry in models.items()}
    return tree


def first_problem(error: ValidationError, schema: type[BaseModel]) -> tuple[list[str], str]:
    """The keys that lead to the first error, and what to say about it."""
    problem = error.errors()[0]
    keys = [str(key) for key in problem["loc"] if key != "[key]"]
    if problem["type"] == "extra_forbidden":
        return keys, f"unknown key {'.'.join(keys)}. {suggest(keys[-1], _keys_at(schema, keys[:-1]))}"
    advice = problem["msg"].removeprefix("Value error, ").rstrip(".")
    advice = advice[0].upper() + advice[1:] + "."
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        advice = suggest(str(problem["input"]), choices)
    elif problem["type"] == "model_type":
        advice = "It should be a mapping of keys to values."
    value = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r:.60}"
    return keys, f"{'.'.join(keys)}{value}. {advice}".removeprefix(". ")


def _keys_at(schema: Any, keys: list[str]) -> list[str]:
    for key in keys:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema = schema.model_fields[key].annotation
            if type(None) in get_args(schema):
                schema = get_args(schema)[0]
        else:
            schema = get_args(schema)[1]  # a mapping of names
    return list(schema.model_fields)


def _place(keys: list[str], path: Path, text: str, overrides: Sequence[str]) -> str:
    for override in reversed(overrides):
        if keys and all(a == b for a, b in zip(override.partition("=")[0].split("."), keys, strict=False)):
            return override[:80]
    node, line = _yaml().compose(text), None
    for key in keys:
        children = node.value if isinstance(node, nodes.MappingNode) else []
        name, node = next(((name, child) for name, child in children if name.value == key), (None, None))
        line = name.start_mark.line + 1 if name else line
    return f"{path}, line {line}" if line else str(path)


def dump(experiment: Experiment, provenance: Tree) -> str:
    """Every setting, in a file that runs as it is."""
    tree = experiment.model_dump(mode="json")
    shared = tree["model"] | {"train": tree["train"]}
    tree["models"] = {name: _difference(shared, entry) for name, entry in tree["models"].items()}
    yaml, stream = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 110
    yaml.dump(tree | {"provenance": {"format": FORMAT} | provenance}, stream)
    return stream.getvalue()


def _difference(shared: Tree, entry: Tree) -> Tree:
    changed = {key: value for key, value in entry.items() if value != shared[key]}
    if "train" in changed:
        changed["train"] = _difference(shared["train"], entry["train"])
    return changed
