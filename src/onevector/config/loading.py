"""An experiment to and from YAML: bundled names, a run's folder, and `key=value` overrides."""

import copy
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from onevector.config import tree as trees
from onevector.config.kinds import KINDS, code_file, in_file
from onevector.config.schema import GENERATED, HARDWARE_KEYS, Experiment, ScoreConfig, first_problem
from onevector.config.tree import Tree, section
from onevector.config.yaml_text import Document, as_yaml, read
from onevector.errors import OnevectorError, suggest
from onevector.migrations import records
from onevector.runtime.progress import log
from onevector.storage.files import check_format

FORMAT = 4  # of the config.yaml that a run writes
FILE = "config.yaml"
_HEADLINE_PAIR = {"single-vector": {"attention": "none"}, "attention": {"attention": "dot"}}

Overrides = Sequence[str] | Mapping[str, Any]


def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "configs", package.parents[1] / "configs"
    return {file.stem: file for file in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml"))}


def find(name: str | os.PathLike[str]) -> Path:
    return locate(name)[0]


def locate(name: str | os.PathLike[str]) -> tuple[Path, Path]:
    """An experiment's YAML file and its default folder. It is given as that file, a bundled name or a run's folder."""
    path, text = Path(name).expanduser(), os.fspath(name)
    if os.path.isfile(path):
        return path, Path("runs") / path.stem
    if text in bundled():
        return bundled()[text], Path("runs") / text
    if os.path.isfile(path / FILE):
        return path / FILE, path
    raise OnevectorError(
        f"{text} is not a YAML file, a bundled experiment or a run's folder. {suggest(text, bundled())}"
    )


def load(path: Path, overrides: Overrides = ()) -> Experiment:
    document, overrides = read(path), _as_texts(overrides)
    tree = {} if document.values is None else document.values
    if not isinstance(tree, dict):
        raise OnevectorError(f"{path}, line 1: an experiment is a mapping, with keys such as data and models.")
    tree, folders = _extended(tree, path), [path.parent]
    command = [path.stem] if path in bundled().values() else []
    if isinstance(provenance := tree.pop("provenance", None), dict):
        check_format(path, provenance.get("format"), FORMAT)
        records.config(tree)
        folders, command = records.working_folders(path.parent, provenance), provenance.get("command") or []
    _anchor_paths(tree, folders, is_stored=bool(provenance))
    tree.setdefault("models", copy.deepcopy(_HEADLINE_PAIR))
    try:
        apply_overrides(tree, overrides)
        given = {key: value for key, value in tree.items() if value is not None or key not in Experiment.model_fields}
        # A stored run may name a part from a package that this machine lacks, and must still open.
        experiment = Experiment.model_validate(trees.resolve(given), context=None if provenance else "check_names")
    except trees.GridError as error:
        raise OnevectorError(f"{_place(error.keys, path, document, overrides)}: {error}") from error
    except ValidationError as error:
        keys, problem = first_problem(error, Experiment)
        raise OnevectorError(f"{_place(keys, path, document, overrides)}: {problem}") from error
    experiment._command = [*command, *filter(_matters_elsewhere, overrides)] if command else []
    return experiment


def _extended(tree: Tree, path: Path) -> Tree:
    """Laid over the settings of the bundled experiment that it `extends`. Its own `models` replace that one's."""
    if (name := tree.pop("extends", None)) is None:
        return tree
    if str(name) not in bundled():
        raise OnevectorError(f"{path}: extends must name a bundled experiment. {suggest(str(name), bundled())}")
    base = _extended(read(bundled()[name]).values, path)
    for each in (base, tree):
        trees.expand_shorthand(each.get("model"))
    return trees.overlay(base, tree) | ({"models": tree["models"]} if "models" in tree else {})


def _matters_elsewhere(override: str) -> bool:
    """Where the files are, and what hardware is used, will differ for whoever repeats a run."""
    key = trees.split_key(override.partition("=")[0])[-1]
    return key not in {"path", "cache", *HARDWARE_KEYS}


def apply_overrides(tree: Tree, overrides: Sequence[str]) -> None:
    earlier: dict[str, str] = {}
    for override in overrides:
        trees.apply_override(tree, override)
        key = override.partition("=")[0]
        if earlier.get(key, override) != override:
            log.warning(f"{key} is given twice, so {override[:80]} replaces {earlier[key][:80]}.")
        earlier[key] = override


def _as_texts(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [
            f"{key}={value if isinstance(value, str | os.PathLike) else json.dumps(value, default=str)}"
            for key, value in overrides.items()
        ]
    if isinstance(overrides, str):
        raise OnevectorError(f"overrides is one string. Pass a list, [{overrides!r}], or a mapping of keys to values.")
    return [str(override) for override in overrides]


def read_provenance(path: Path) -> Tree | None:
    """What a run added to its config.yaml, or None if no run wrote the file."""
    provenance = section(read(path).values, "provenance")
    if provenance:
        check_format(path, provenance.get("format"), FORMAT)
    return provenance or None


def relative(path: Path, start: Path = Path()) -> str:
    """Relative where it can be, so that a stored run can be moved together with its data."""
    with suppress(ValueError):  # on Windows, it is on another drive
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    return str(path.resolve())


def _anchor_paths(tree: Tree, folders: list[Path], is_stored: bool) -> None:
    """A path in a file starts at the first of these folders that has it, and else at the working folder."""

    def path(value: Any) -> Any:
        for folder in folders if isinstance(value, str) and value not in ("", GENERATED) else ():
            if os.path.exists(folder / value):
                start = Path(relative(folder)) if is_stored else folder
                return value if start == Path() else str(start / value)
        return value

    def code(name: Any) -> Any:
        file = code_file(str(name))
        return in_file(name, found) if file and (found := path(str(file))) != str(file) else name

    def anchor(settings: Tree, key: str, how: Any = path) -> None:
        if key in settings:
            value = settings[key]
            settings[key] = [how(each) for each in value] if isinstance(value, list) else how(value)

    evaluate, models = section(tree, "evaluate"), section(tree, "models")
    other_tests, systems = section(evaluate, "other_tests"), section(evaluate, "systems")
    for corpus in [section(tree, "data"), *(section(other_tests, name) for name in other_tests)]:
        anchor(corpus, "path")
    if is_stored:
        anchor(section(tree, "data"), "cache")
    for name in systems:
        anchor(systems, name)
    anchor(section(tree, "train"), "init_from")
    for entry in [section(tree, "model"), *(section(models, name) for name in models)]:
        trees.expand_shorthand(entry)
        anchor(section(entry, "train"), "init_from")
        anchor(section(entry, "grid"), "train.init_from")
        if section(entry, "encoder").get("name") == "pretrained":
            anchor(section(entry, "encoder"), "model")
        for kind in KINDS:
            anchor(section(entry, kind), "name", code)
            for key in (kind, f"{kind}.name"):
                anchor(section(entry, "grid"), key, code)


def _place(keys: list[str], path: Path, document: Document, overrides: Sequence[str]) -> str:
    """The last override that bears on these keys, and else their line in the file."""
    for override in reversed(overrides):
        given = trees.split_key(override.partition("=")[0])
        if given[:1] == ["models"] and given[1:] and keys[1:] and _is_of_grid(keys[1], given[1]):
            inner = trees.split_key(given[3].removeprefix("model.")) if given[2:3] == ["grid"] and given[3:] else []
            given = [*keys[:2], *(inner if given[2:3] == ["grid"] else given[2:])]
        if keys and all(a == b for a, b in zip(given, keys, strict=False)):
            return override[:80]
    patterns = (name for name in section(document.values, "models") if keys[1:] and _is_of_grid(keys[1], name))
    keys = ["models", pattern, *keys[2:]] if keys[:1] == ["models"] and (pattern := next(patterns, None)) else keys
    line = document.line_of(keys)
    return f"{path}, line {line}" if line else str(path)


def _is_of_grid(name: str, pattern: str) -> bool:
    """Whether a model of this name may come from the entry with that name, such as `fixed-{memory.slots}`."""
    return name != pattern and bool(re.fullmatch(".*".join(map(re.escape, re.split(r"\{[^}]*\}", pattern))), name))


def dump(experiment: Experiment, provenance: Tree) -> str:
    """Every setting, in a file that runs as it is."""
    tree = experiment.model_dump(mode="json")
    shared = tree["model"] | {"train": tree["train"]}
    tree["models"] = {name: trees.difference(shared, entry) for name, entry in tree["models"].items()}
    return as_yaml(tree | {"provenance": {"format": FORMAT, "command": experiment._command} | provenance})


def with_scoring(path: Path, settings: ScoreConfig) -> str:
    """A run's config.yaml with these buckets and ranges, and all else as it is written."""
    tree = read(path).values
    tree["evaluate"] = section(tree, "evaluate") | settings.model_dump(mode="json")
    return as_yaml(tree)
