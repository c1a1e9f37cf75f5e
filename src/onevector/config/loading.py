"""An experiment to and from YAML: a file, a bundled name or a run's folder, with `key=value` overrides."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from onevector.config import entries
from onevector.config.grids import comes_from_grid
from onevector.config.overrides import Overrides, apply_overrides, as_texts, keys_of, shortened
from onevector.config.paths import Anchor, rewrite, stored_run_starts
from onevector.config.problems import first_problem
from onevector.config.schema import ENVIRONMENT_KEYS, Experiment, Origin, ScoreConfig
from onevector.config.tree import ConfigError, Tree, expand_shorthand, overlay, section, split_key
from onevector.config.yaml_text import Document, as_yaml, read
from onevector.errors import OnevectorError, suggest
from onevector.storage import formats

CONFIG = "config.yaml"  # in a run's folder
_HEADLINE_PAIR = {"single-vector": {"attention": "none"}, "attention": {"attention": "dot"}}

AnyPath = str | os.PathLike[str]


def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel = package / "configs"
    folder = in_wheel if in_wheel.is_dir() else package.parents[1] / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def find(name: AnyPath) -> Path:
    """An experiment's YAML file. It is given as that file, a bundled name or a run's folder."""
    path = Path(name).expanduser()
    if os.path.isfile(path):
        return path
    text = os.fspath(name)
    if text in bundled():
        return bundled()[text]
    if os.path.isfile(path / CONFIG):
        return path / CONFIG
    raise OnevectorError(
        f"{text} is not a YAML file, a bundled experiment or a run's folder. {suggest(text, bundled())}"
    )


def default_out(name: AnyPath) -> Path:
    """A run's folder is its own. Any other experiment gets one under runs/."""
    file, path = find(name), Path(name).expanduser()
    return path if file == path / CONFIG else Path("runs") / file.stem


def load(path: Path, overrides: Overrides = ()) -> Experiment:
    overrides = as_texts(overrides)
    document = read(path)
    tree, provenance = _settings_in(path, document)
    tree.setdefault("models", copy.deepcopy(_HEADLINE_PAIR))
    try:
        apply_overrides(tree, overrides)
        # A stored run may name a part from a package that this machine lacks, and must still open.
        experiment = _validated(tree, check_names=provenance is None)
    except ConfigError as error:
        raise OnevectorError(f"{_where(error.keys, path, document, overrides)}: {error}") from error
    experiment.set_origin(Origin(path, provenance, _bundled_command(path, provenance, overrides)))
    return experiment


def _validated(tree: Tree, check_names: bool) -> Experiment:
    # A section with nothing under it, such as `train:`, is null in YAML.
    given = {key: value for key, value in tree.items() if value is not None or key not in Experiment.model_fields}
    try:
        return Experiment.model_validate(entries.resolve(given), context="check_names" if check_names else None)
    except ValidationError as error:
        raise ConfigError(*first_problem(error, Experiment)) from error


def _settings_in(path: Path, document: Document, extended_by: tuple[Path, ...] = ()) -> tuple[Tree, Tree | None]:
    """A file's settings, over those of the file that it `extends`. And its provenance, if a run wrote it."""
    tree = {} if document.values is None else copy.deepcopy(document.values)
    if not isinstance(tree, dict):
        raise OnevectorError(f"{path}, line 1: an experiment is a mapping, with keys such as data and models.")
    provenance = _upgrade(path, tree)
    tree.pop("provenance", None)
    if provenance is None:
        Anchor([path.parent]).experiment(tree)
    else:
        anchor = Anchor(stored_run_starts(path.parent, provenance))
        anchor.experiment(tree)
        rewrite(section(tree, "data"), "cache", anchor.path)
    if (name := tree.pop("extends", None)) is not None:
        chain = (*extended_by, path.resolve())
        base_file = _base_file(str(name), path, chain)
        base, _ = _settings_in(base_file, read(base_file), chain)
        tree = _laid_over(base, tree)
    return tree, provenance


def _upgrade(path: Path, tree: Tree) -> Tree | None:
    """Bring a run's config.yaml to today's format. Returns its provenance, or None for any other file."""
    if not isinstance(tree.get("provenance"), dict):
        return None
    formats.CONFIG.upgrade(tree, tree["provenance"].get("format"), path)
    return tree["provenance"]


def _base_file(name: str, path: Path, chain: tuple[Path, ...]) -> Path:
    """What `extends` names: a file, from the folder of the one that names it, or else a bundled experiment."""
    file = path.parent / Path(name).expanduser()
    if not os.path.isfile(file):
        if name not in bundled():
            raise OnevectorError(
                f"{path}: extends must name a bundled experiment or a YAML file, and there is no {file}. "
                f"{suggest(name, bundled())}"
            )
        file = bundled()[name]
    if file.resolve() in chain:
        raise OnevectorError(f"{path} extends {name}, which leads back to it. Remove one `extends`.")
    return file


def _laid_over(base: Tree, tree: Tree) -> Tree:
    """Its own `models`, if it has any, replace those of the base."""
    expand_shorthand(base.get("model"))
    expand_shorthand(tree.get("model"))
    extended = overlay(base, tree)
    if "models" in tree:
        extended["models"] = tree["models"]
    return extended


def _bundled_command(path: Path, provenance: Tree | None, overrides: Sequence[str]) -> tuple[str, ...]:
    if provenance is not None:
        earlier = provenance.get("command") or []
    else:
        earlier = [path.stem] if path in bundled().values() else []
    if not earlier:
        return ()
    # Where the files are, and what hardware is used, will differ for whoever repeats a run.
    local_keys = {"path", "cache", *ENVIRONMENT_KEYS}
    return (*earlier, *(override for override in overrides if keys_of(override)[-1] not in local_keys))


def _where(keys: list[str], path: Path, document: Document, overrides: Sequence[str]) -> str:
    """The last override that bears on these keys, and else their line in the file."""
    for override in reversed(overrides):
        if keys and _bears_on(keys_of(override), keys):
            return shortened(override)
    match keys:
        case ["models", name, *inner]:
            patterns = [pattern for pattern in section(document.values, "models") if comes_from_grid(name, pattern)]
            keys = ["models", patterns[0], *inner] if patterns else keys
    line = document.line_of(keys)
    return f"{path}, line {line}" if line else str(path)


def _bears_on(given: list[str], keys: list[str]) -> bool:
    """Whether an override with the `given` keys sets those keys, something above them, or something below."""
    match given, keys:
        case ["models", pattern, "grid", *grid_key], ["models", name, *_] if comes_from_grid(name, pattern):
            inner = split_key(grid_key[0].removeprefix("model.")) if grid_key else []
            given = ["models", name, *inner]
        case ["models", pattern, *inner], ["models", name, *_] if comes_from_grid(name, pattern):
            given = ["models", name, *inner]
    shared = min(len(given), len(keys))
    return given[:shared] == keys[:shared]


def read_provenance(path: Path) -> Tree | None:
    """What a run added to its config.yaml. None if there is no such file, or if no run wrote it."""
    if not os.path.isfile(path):
        return None
    tree = read(path).values
    return _upgrade(path, tree) if section(tree, "provenance") else None


def dump(experiment: Experiment, provenance: Tree) -> str:
    """Every setting, in a file that runs as it is."""
    tree = experiment.model_dump(mode="json")
    for name, entry in experiment.models.items():
        tree["models"][name] = entries.entry_for(entry.model, entry.train, experiment)
        if entry.seeds:
            tree["models"][name]["seeds"] = entry.seeds
    tree["provenance"] = {"format": formats.CONFIG.version, "command": experiment.origin.command} | provenance
    return as_yaml(tree)


def with_scoring(path: Path, settings: ScoreConfig) -> str:
    """A run's config.yaml with these buckets and ranges, and all else as it is written."""
    tree = read(path).values
    tree["evaluate"] = section(tree, "evaluate") | settings.model_dump(mode="json")
    return as_yaml(tree)
