"""From a name to a part of the model: a built-in, an entry point, `pkg.module:Class` or `file.py:Class`."""

import importlib
import inspect
import pkgutil
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from onevector.config.kinds import KINDS, class_path, code_file
from onevector.config.schema import PartConfig
from onevector.errors import OnevectorError, describe, suggest
from onevector.storage.user_code import UserCode, UserPackage


class PartClass:
    """The class that a config names, and the options that it gives."""

    def __init__(self, kind: str, config: PartConfig, code: UserCode | None = None):
        """For a name with a file, `code` is used in place of what the file holds now."""
        self.kind, self.config, self.code = kind, config, code
        self.is_built_in = config.name in KINDS[kind].built_in
        self.cls = _find_class(class_path(kind, config.name), [kind], code)
        self._arguments = dict(list(inspect.signature(self.cls).parameters.items())[len(KINDS[kind].given) :])

    def build(self, *given: Any, **suggested: Any) -> Any:
        """An option that is left at None takes its value from `suggested`, which other parts supply."""
        options = self._checked_options()
        for key, value in suggested.items():
            if key in self._arguments and options.get(key, self._arguments[key].default) is None:
                options[key] = value
        try:
            return self.cls(*given, **options)
        except OnevectorError:  # from an attention that this decoder made
            raise
        except Exception as error:
            names = KINDS[self.kind].given
            sizes = " and ".join(f"{name} {size}" for name, size in zip(names, given, strict=True) if type(size) is int)
            raise OnevectorError(
                f"Cannot build the {self} at {sizes}: {explain(error)}. Check its options, and that "
                f"__init__ takes ({', '.join(names)}) and calls super().__init__() first."
            ) from error

    def defaults(self) -> dict[str, Any]:
        """Those that a config could state."""
        values = {key: argument.default for key, argument in self._arguments.items()}
        values = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
        return {key: value for key, value in values.items() if _is_plain(value)}

    def files(self) -> UserCode | None:
        """The file that defines a class of the user's and those that it imports, so that an edit is noticed."""
        file = getattr(sys.modules.get(self.cls.__module__), "__file__", None)
        if self.code or self.is_built_in or not file:
            return self.code
        return UserCode.of_module(self.cls.__module__, Path(file))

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
            if key in arguments and (adapter := self._adapter(arguments[key])):
                try:
                    options[key] = adapter.validate_python(value)
                except ValidationError as error:
                    raise OnevectorError(
                        f"Option '{key}' of the {self} is {value!r}. {error.errors()[0]['msg']}."
                    ) from error
        return options

    def _adapter(self, argument: inspect.Parameter) -> TypeAdapter | None:
        """None if the annotation says nothing that a config's value could be held to."""
        holder = SimpleNamespace(__annotations__={"value": argument.annotation})  # it may still be a string
        with suppress(NameError, PydanticUserError):
            names = inspect.unwrap(self.cls.__init__).__globals__  # type: ignore[misc]
            return TypeAdapter(get_type_hints(holder, names, include_extras=True)["value"])
        return None


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)


def kind_of(name: str) -> str:
    """Where a built-in name serves two kinds, as `transformer` does, the first."""
    if ":" in name:
        cls = _find_class(name, list(KINDS))
        return next(kind for kind in KINDS if issubclass(cls, _base(kind)))
    for kind in KINDS if name != "none" else ():
        with suppress(OnevectorError):
            class_path(kind, name)
            return kind
    names = dict.fromkeys(name for kind in KINDS.values() for name, path in kind.built_in.items() if path)
    raise OnevectorError(f"There is no part named '{name}'. {suggest(name, names)} Name your own as file.py:Class.")


def _base(kind: str) -> type:
    return pkgutil.resolve_name(f"onevector.{KINDS[kind].base}")


def _find_class(path: str, kinds: list[str], code: UserCode | None = None) -> type:
    what = " or ".join(kinds)
    module_name, _, class_name = path.rpartition(":")
    if not code and (file := code_file(path)):
        code = UserCode.read(file)
    try:
        module = UserPackage(code).main() if code else importlib.import_module(module_name)
    except Exception as error:
        raise OnevectorError(
            f"Cannot import the {what} {path}: {explain(error)}. Check the name, and that the code runs by itself."
        ) from error
    bases = tuple(map(_base, kinds))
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


def _users_lines(error: Exception) -> list[str]:
    own = ("torch", "onevector", *sys.stdlib_module_names)
    return [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").split(".")[0] not in own
    ]


def is_from_users_code(error: Exception) -> bool:
    return bool(_users_lines(error))


def explain(error: Exception) -> str:
    """An exception from a part, with the line of the user's code that it came from."""
    return describe(error) + "".join(f" ({line})" for line in _users_lines(error)[-1:])
