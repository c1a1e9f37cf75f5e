"""From an encoder's name to its class: a built-in, an entry point, `pkg.module:Class` or `file.py:Class`."""

import importlib
import inspect
import sys
import traceback
import types
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from onevector.config.parts import BUILT_IN, ENTRY_POINTS, encoder_file
from onevector.config.schema import EncoderConfig
from onevector.errors import OnevectorError, describe, suggest
from onevector.models.encoders.base import Encoder
from onevector.storage.files import file_digest


def find_encoder(name: str) -> type[Encoder]:
    spec = name if ":" in name else _registered(name)
    module_name, _, class_name = spec.rpartition(":")
    file = encoder_file(spec)
    try:
        module = _import_file(file) if file else importlib.import_module(module_name)
    except Exception as error:
        raise OnevectorError(
            f"Cannot import the encoder {name}: {explain(error)}. Check the name, and that the code runs by itself."
        ) from error
    encoders = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Encoder) and value is not Encoder
    }
    if class_name not in encoders:
        advice = suggest(class_name, encoders) if encoders else "Derive your class from onevector.Encoder."
        raise OnevectorError(f"{module_name} has no encoder named '{class_name}'. {advice}")
    return encoders[class_name]


def _registered(name: str) -> str:
    specs = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | BUILT_IN
    if name not in specs:
        raise OnevectorError(
            f"There is no encoder named '{name}'. {suggest(name, specs)} "
            "Name your own as file.py:Class or pkg.module:Class."
        )
    return specs[name]


def _import_file(file: Path) -> types.ModuleType:
    # Compiled from source each time: Python's bytecode cache misses an edit made within the second.
    name = f"onevector_encoder_{file_digest(file)}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    return module


def explain(error: Exception) -> str:
    """An exception from an encoder, with the line of the user's code that it came from."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").split(".")[0] not in ("torch", "onevector", "importlib", "pathlib")
    ]
    return describe(error) + (f" ({frames[-1][0]}, line {frames[-1][1]})" if frames else "")


def build_encoder(config: EncoderConfig, input_size: int, width: int) -> Encoder:
    kind: Any = find_encoder(config.name)
    options = _checked_options(kind, config)
    try:
        return kind(input_size, width, **options)
    except Exception as error:
        raise OnevectorError(
            f"Cannot build the encoder {config.name} at width {width}: {explain(error)}. Check its options, "
            "and that __init__ takes (input_size, width) and calls super().__init__() first."
        ) from error


def _checked_options(kind: type[Encoder], config: EncoderConfig) -> dict[str, Any]:
    """The options, held to the names and annotations of the encoder's own arguments."""
    arguments = dict(list(inspect.signature(kind).parameters.items())[2:])
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
    options = config.options
    for key, value in options.items():
        if key not in arguments and not takes_any:
            advice = suggest(key, arguments) if arguments else "It takes none."
            raise OnevectorError(f"The encoder {config.name} has no option '{key}'. {advice}")
        annotation = arguments[key].annotation if key in arguments else inspect.Parameter.empty
        if annotation is not inspect.Parameter.empty and not isinstance(annotation, str):
            try:
                options[key] = TypeAdapter(annotation).validate_python(value)
            except ValidationError as error:
                raise OnevectorError(
                    f"Option '{key}' of the encoder {config.name} is {value!r}. {error.errors()[0]['msg']}."
                ) from error
    return options


def encoder_source(name: str) -> Path | None:
    """The file that defines an encoder of the user's, so that an edit to it is noticed."""
    if name in BUILT_IN:
        return None
    file = getattr(sys.modules[find_encoder(name).__module__], "__file__", None)
    return encoder_file(name) or (Path(file) if file else None)
