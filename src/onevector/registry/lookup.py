"""From a name to an encoder or a memory: a built-in, an entry point, `pkg.module:Class` or `file.py:Class`."""

import importlib
import inspect
import sys
import traceback
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from onevector.config.components import BUILT_IN, ENTRY_POINTS, KINDS, Kind, code_file
from onevector.config.schema import ComponentConfig
from onevector.errors import OnevectorError, describe, suggest
from onevector.models.encoders.base import Encoder
from onevector.models.memory import Memory
from onevector.registry.importing import import_code
from onevector.storage.files import file_digest
from onevector.storage.user_code import UserCode

_BASES = {"encoder": Encoder, "memory": Memory}
_SIZES = {"encoder": ("input_size", "width"), "memory": ("width",)}  # the arguments that come before the options


class Component:
    """The class that a config names, and the options that it gives."""

    def __init__(self, kind: Kind, config: ComponentConfig, code: UserCode | None = None):
        """For a name with a file, `code` is used in place of what the file holds now."""
        self.kind, self.config, self.code = kind, config, code
        self.cls = _find_class(config.name, (kind,), code)
        self._arguments = dict(list(inspect.signature(self.cls).parameters.items())[len(_SIZES[kind]) :])

    def build(self, input_size: int, width: int) -> Any:
        sizes, options = {"input_size": input_size, "width": width}, self._checked_options()
        try:
            return self.cls(*(sizes[name] for name in _SIZES[self.kind]), **options)
        except Exception as error:
            raise OnevectorError(
                f"Cannot build the {self} at width {width}: {explain(error)}. Check its options, and that "
                f"__init__ takes ({', '.join(_SIZES[self.kind])}) and calls super().__init__() first."
            ) from error

    def defaults(self) -> dict[str, Any]:
        """Those that a config could state."""
        values = {key: argument.default for key, argument in self._arguments.items()}
        values = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
        return {key: value for key, value in values.items() if _is_plain(value)}

    def digest(self) -> str | None:
        """Of the file that defines a class of the user's, so that an edit to it is noticed."""
        if self.code:
            return self.code.digest
        file = getattr(sys.modules[self.cls.__module__], "__file__", None)
        return file_digest(Path(file)) if file and self.config.name not in BUILT_IN[self.kind] else None

    def __str__(self) -> str:
        return f"{self.kind} {self.config.name}"

    def _checked_options(self) -> dict[str, Any]:
        """The options, held to the names and annotations of the class's own arguments."""
        arguments, options = self._arguments, self.config.options
        takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
        for key, value in options.items():
            if key not in arguments and not takes_any:
                advice = suggest(key, arguments) if arguments else "It takes none."
                raise OnevectorError(f"The {self} has no option '{key}'. {advice}")
            annotation = arguments[key].annotation if key in arguments else inspect.Parameter.empty
            if annotation is not inspect.Parameter.empty and not isinstance(annotation, str):
                try:
                    options[key] = TypeAdapter(annotation).validate_python(value)
                except ValidationError as error:
                    raise OnevectorError(
                        f"Option '{key}' of the {self} is {value!r}. {error.errors()[0]['msg']}."
                    ) from error
        return options


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)


def kind_of(name: str) -> Kind:
    return "memory" if issubclass(_find_class(name, KINDS), Memory) else "encoder"


def _find_class(name: str, kinds: tuple[Kind, ...], code: UserCode | None = None) -> type:
    what = " or ".join(kinds)
    spec = name if ":" in name else _registered(name, kinds)
    module_name, _, class_name = spec.rpartition(":")
    if not code and (file := code_file(spec)):
        code = UserCode.read(file)
    try:
        module = import_code(code) if code else importlib.import_module(module_name)
    except Exception as error:
        raise OnevectorError(
            f"Cannot import the {what} {name}: {explain(error)}. Check the name, and that the code runs by itself."
        ) from error
    bases = tuple(_BASES[kind] for kind in kinds)
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bases) and value not in bases
    }
    if class_name not in classes:
        derive = f"Derive your class from {' or '.join(f'onevector.{base.__name__}' for base in bases)}."
        raise OnevectorError(
            f"{module_name} has no {what} named '{class_name}'. {suggest(class_name, classes) if classes else derive}"
        )
    return classes[class_name]


def _registered(name: str, kinds: tuple[Kind, ...]) -> str:
    specs: dict[str, str] = {}
    for kind in reversed(kinds):
        if name in BUILT_IN[kind] and kind == kinds[0]:
            return BUILT_IN[kind][name]  # without reading every installed package's metadata
        specs |= {point.name: point.value for point in entry_points(group=ENTRY_POINTS[kind])} | BUILT_IN[kind]
    if name not in specs:
        raise OnevectorError(
            f"There is no {' or '.join(kinds)} named '{name}'. {suggest(name, specs)} "
            "Name your own as file.py:Class or pkg.module:Class."
        )
    return specs[name]


def explain(error: Exception) -> str:
    """An exception from an encoder or a memory, with the line of the user's code that it came from."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").split(".")[0] not in ("torch", "onevector", "importlib", "pathlib")
    ]
    return describe(error) + (f" ({frames[-1][0]}, line {frames[-1][1]})" if frames else "")
