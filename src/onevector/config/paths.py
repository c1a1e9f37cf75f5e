"""A path in a config file starts from that file's folder. Here it is rewritten to start from the working folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from onevector.config.kinds import ENCODER_DECODER_PLACES, code_file, in_file
from onevector.config.schema import GENERATED
from onevector.config.tree import Tree, expand_shorthand, section


def relative(path: Path, start: Path = Path()) -> str:
    """Relative where it can be, so that a stored run can be moved together with its data."""
    with suppress(ValueError):  # on Windows, it is on another drive
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    return str(path.resolve())


def stored_run_starts(run: Path, provenance: Tree) -> list[Path]:
    """Where the paths in a run's config.yaml may start, likeliest first."""
    if recorded := provenance.get("working_folder"):
        folders = [run / str(recorded), Path(), run]
    else:
        folders = [Path(), run, run / "..", run / "../.."]  # the last is right for the default runs/NAME
    return [Path(relative(folder)) for folder in folders]


class Anchor:
    """Starts each path at the first of `folders` that has it. Any other value is left as it is."""

    def __init__(self, folders: list[Path]):
        self.folders = folders

    def path(self, value: Any) -> Any:
        if not isinstance(value, str) or value in ("", GENERATED):
            return value
        for folder in self.folders:
            if os.path.exists(folder / value):
                return value if folder == Path() else str(folder / value)
        return value

    def code(self, name: Any) -> Any:
        """`file.py:Name`."""
        file = code_file(str(name))
        if file is None or self.path(str(file)) == str(file):
            return name
        return in_file(name, self.path(str(file)))

    def system(self, value: Any) -> Any:
        """A file, a folder or a function."""
        return self.code(value) if code_file(str(value)) else self.path(value)

    def part(self, part: Any) -> Any:
        """A bare name, a mapping with a name, or a list of either."""
        if isinstance(part, list):
            return [self.part(each) for each in part]
        if not isinstance(part, dict):
            return self.code(part)
        rewrite(part, "name", self.code)
        if part.get("name") == "pretrained":
            rewrite(part, "model", self.path)
        return part

    def experiment(self, tree: Tree) -> None:
        """Every path of a config, in place."""
        rewrite(section(tree, "data"), "path", self.path)
        rewrite(section(tree, "train"), "init_from", self.path)
        evaluate = section(tree, "evaluate")
        other_tests = section(evaluate, "other_tests")
        for name in other_tests:
            rewrite(section(other_tests, name), "path", self.path)
        systems = section(evaluate, "systems")
        for name in systems:
            rewrite(systems, name, self.system)
        self._model(section(tree, "model"))
        models = section(tree, "models")
        for name in models:
            self._model(section(models, name))

    def _model(self, entry: Tree) -> None:
        expand_shorthand(entry)
        grid = section(entry, "grid")
        rewrite(section(entry, "train"), "init_from", self.path)
        rewrite(grid, "train.init_from", self.path)
        for key in (*ENCODER_DECODER_PLACES, "mixers"):
            rewrite(entry, key, self.part)
            rewrite(grid, key, self.part)
            rewrite(grid, f"{key}.name", self.code)


def rewrite(settings: Tree, key: str, how: Callable[[Any], Any]) -> None:
    """The key's value if it has one, or each value in its list."""
    if key not in settings:
        return
    value = settings[key]
    settings[key] = [how(each) for each in value] if isinstance(value, list) else how(value)
