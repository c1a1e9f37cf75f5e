"""A class or a function that has no file of its own, as in a notebook's cell, is written to one.

It is then watched, sent to workers and stored with its model, just as `file.py:Class` is.
"""

import ast
import base64
import inspect
import linecache
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from onevector.config import loading
from onevector.config.overrides import Overrides
from onevector.config.schema import Experiment, ModelConfig
from onevector.errors import OnevectorError, describe
from onevector.storage.files import digest, write_files
from onevector.storage.fingerprints import fingerprint, is_importable
from onevector.storage.user_code import UserCode
from onevector.storage.user_modules import import_user_code, is_editable

_MAIN = "__main__"

Model = TypeVar("Model", bound=ModelConfig)


def load_with_classes(file: Path, overrides: Overrides) -> Experiment:
    """As `loading.load`, but an override's value may be a class or a function, or hold some."""
    classes: dict[str, Any] = {}
    if isinstance(overrides, Mapping):
        overrides = {key: _with_names(value, classes) for key, value in overrides.items()}
    experiment = loading.load(file, overrides)
    folder = Path(experiment.data.cache).expanduser() / "code"
    experiment.model = _with_files(experiment.model, classes, folder)
    experiment.models = {name: _with_files(entry, classes, folder) for name, entry in experiment.models.items()}
    systems = experiment.evaluate.systems
    experiment.evaluate.systems = {
        name: name_of(classes[system], folder) if system in classes else system for name, system in systems.items()
    }
    if classes:  # no command line can repeat it
        experiment.set_origin(replace(experiment.origin, command=()))
    return experiment


def _with_names(value: Any, classes: dict[str, Any]) -> Any:
    """The value with a name in place of each class, which is added to `classes`."""
    if isinstance(value, Mapping):
        return {key: _with_names(item, classes) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_names(item, classes) for item in value]
    if not callable(value):
        return value
    if not getattr(value, "__name__", "").isidentifier():
        raise OnevectorError(
            f"An override's value is {type(value).__name__}. Give a part's class and not an instance of it, and a "
            "system as a function that is defined with `def`."
        )
    name = f"class{len(classes)}:{value.__name__}"
    classes[name] = value
    return name


def _with_files(model: Model, classes: dict[str, type], folder: Path) -> Model:
    renamed = {}
    for place, part in model.parts.items():
        if cls := classes.get(part.name) or class_in_main(part.name):
            renamed[place] = part.model_copy(update={"name": name_of(cls, folder)})
    return model.with_parts(renamed)


def class_in_main(name: str) -> type | None:
    """The class of a name such as `__main__:Mine`."""
    module, _, class_name = name.rpartition(":")
    found = getattr(sys.modules[_MAIN], class_name, None) if module == _MAIN else None
    return found if isinstance(found, type) else None


def name_of(cls: Any, folder: Path) -> str:
    """What a config calls it. If it needs a file, that is written under `folder`."""
    if is_importable(cls) and cls.__qualname__ == cls.__name__:
        module = sys.modules[cls.__module__]
        is_single_file = is_editable(module) and not module.__package__
        if is_single_file or isinstance(cls, type):
            return f"{module.__file__ if is_single_file else module.__name__}:{cls.__name__}"
    code = _as_source(cls) or _as_pickle(cls)
    home = folder / digest([fingerprint(cls), code.helper_digests])
    if not (home / "cell.py").exists():
        helpers = {home / path: content for path, content in code.helpers.items()}
        write_files(helpers | {home / "cell.py": code.content})
    return f"{home / 'cell.py'}:{cls.__name__}"


def _as_source(cls: type) -> UserCode | None:
    """Its source, after that of all that it names. None if that is not to be had, or would give another class."""
    with suppress(Exception):  # finding and running it can fail in any way, and a pickle serves then
        code = UserCode.of_text(_Module(cls).text(), helper_folder=Path())
        rebuilt = getattr(import_user_code(replace(code, helpers={})), cls.__name__)
        if fingerprint(rebuilt) == fingerprint(cls):
            return code
    return None


def _as_pickle(cls: type) -> UserCode:
    """It opens only in the version of Python that wrote it."""
    try:
        pickled = base64.b64encode(cloudpickle.dumps(cls)).decode()
    except Exception as error:
        raise OnevectorError(
            f"The class {cls.__name__} uses something that cannot be stored with it ({describe(error)}). "
            "Put it in a file, and name it as file.py:Class."
        ) from error
    text = f"import base64\nimport pickle\n\n{cls.__name__} = pickle.loads(base64.b64decode({pickled!r}))\n"
    return UserCode.of_text(text, helper_folder=Path())


class _Module:
    """The text of a module that defines one class."""

    def __init__(self, cls: type):
        self.imports: list[str] = []
        self.definitions: list[str] = []
        self.defined: set[str] = set()
        self._add(cls.__name__, cls)

    def text(self) -> str:
        return "\n\n\n".join(["\n".join(self.imports), *self.definitions]) + "\n"

    def _add(self, name: str, value: Any) -> None:
        if name in self.defined:
            return
        self.defined.add(name)
        if isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self.imports.append(f"import {value.__name__}{alias}")
        elif not isinstance(value, type | FunctionType):
            self.definitions.append(f"{name} = {ast.literal_eval(repr(value))!r}")
        elif is_importable(value):
            alias = "" if name == value.__name__ else f" as {name}"
            self.imports.append(f"from {_public_module(value)} import {value.__name__}{alias}")
        else:
            self._add_definition(value)

    def _add_definition(self, value: Any) -> None:
        source = _source_of(value)
        function = _own_function(value)
        known = function.__globals__ if function else vars(sys.modules[value.__module__])
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Name) and node.id in known and node.id not in _local_names(source):
                self._add(node.id, known[node.id])
        self.definitions.append(source.rstrip())


def _public_module(value: Any) -> str:
    """`onevector` and not `onevector.model.encoders.base`, which a later release may move."""
    names = value.__module__.split(".")
    packages = (".".join(names[:end]) for end in range(1, len(names) + 1))
    return next(package for package in packages if getattr(sys.modules[package], value.__name__, None) is value)


def _local_names(source: str) -> set[str]:
    """A notebook often has globals such as `x` too, which the code does not mean."""
    nodes = list(ast.walk(ast.parse(source)))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _own_function(value: Any) -> FunctionType | None:
    """The function itself, or a method that the class's own text defines."""
    members = [value] if isinstance(value, FunctionType) else vars(value).values()
    functions = (inspect.unwrap(member) for member in members if isinstance(member, FunctionType))
    return next((each for each in functions if each.__qualname__.startswith(value.__qualname__)), None)


def _source_of(value: Any) -> str:
    """Python finds a class's source only in a file, but a method knows the cell that it is from."""
    method = _own_function(value)
    if isinstance(value, FunctionType) or method is None:
        return textwrap.dedent(inspect.getsource(value))
    lines = linecache.getlines(method.__code__.co_filename)
    for node in ast.walk(ast.parse("".join(lines))):
        if not isinstance(node, ast.ClassDef) or node.name != value.__name__:
            continue
        if node.lineno <= method.__code__.co_firstlineno <= (node.end_lineno or 0):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            return textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
    raise OSError("its cell is gone")
