"""From a name to a part of the model: a built-in, an entry point, `pkg.module:Class` or `file.py:Class`."""

import inspect
import pkgutil
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from onevector.config.kinds import KINDS, class_path, code_file
from onevector.config.schema import PartConfig
from onevector.errors import OnevectorError, explain, suggest
from onevector.storage.user_code import UserCode
from onevector.storage.user_modules import import_current, import_user_code


class PartClass:
    """The class that a config names, and the options that it gives."""

    def __init__(self, kind: str, config: PartConfig, code: UserCode | None = None):
        """For a name with a file, `code` is used in place of what the file holds now."""
        self.kind = kind
        self.config = config
        self.code = code
        self.is_built_in = config.name in KINDS[kind].built_in
        self.cls = _find_class(class_path(kind, config.name), [kind], code)
        arguments = list(inspect.signature(self.cls).parameters.values())
        self._options = {argument.name: argument for argument in arguments[len(KINDS[kind].given) :]}

    def __str__(self) -> str:
        return f"{self.kind} {self.config.name}"

    def build(self, *given: Any, **suggested: Any) -> Any:
        """An option that is left at None takes its value from `suggested`, which other parts supply."""
        options = {key: self._checked(key, value) for key, value in self.config.options.items()}
        for key, value in suggested.items():
            if key in self._options and options.get(key, self._options[key].default) is None:
                options[key] = value
        try:
            return self.cls(*given, **options)
        except OnevectorError:  # from an attention that this decoder made
            raise
        except Exception as error:
            names = KINDS[self.kind].given
            sizes = [f"{name} {size}" for name, size in zip(names, given, strict=True) if type(size) is int]
            raise OnevectorError(
                f"Cannot build the {self} at {' and '.join(sizes)}: {explain(error)}. Check its options, and that "
                f"__init__ takes ({', '.join(names)}) and calls super().__init__() first."
            ) from error

    def defaults(self) -> dict[str, Any]:
        """Those of its options that a config could state."""
        defaults = {}
        for key, option in self._options.items():
            value = list(option.default) if isinstance(option.default, tuple) else option.default
            if _is_plain(value):
                defaults[key] = value
        return defaults

    def files(self) -> UserCode | None:
        """The file that defines a class of the user's and those that it imports, so that an edit is noticed."""
        if self.code or self.is_built_in:
            return self.code
        module = self.cls.__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        return UserCode.of_module(module, Path(file)) if file else None

    def _checked(self, key: str, value: Any) -> Any:
        """An option's value, held to the name and the annotation of the class's own argument."""
        if key not in self._options:
            if any(option.kind is option.VAR_KEYWORD for option in self._options.values()):
                return value
            advice = suggest(key, self._options) if self._options else "It takes none."
            raise OnevectorError(f"The {self} has no option '{key}'. {advice}")
        try:
            return self._adapter(self._options[key]).validate_python(value)
        except ValidationError as error:
            raise OnevectorError(f"Option '{key}' of the {self} is {value!r}. {error.errors()[0]['msg']}.") from error

    def _adapter(self, option: inspect.Parameter) -> TypeAdapter:
        """It takes anything if the annotation says nothing that a config's value could be held to."""
        holder = SimpleNamespace(__annotations__={"value": option.annotation})  # it may still be a string
        with suppress(NameError, PydanticUserError):
            names = inspect.unwrap(self.cls.__init__).__globals__  # type: ignore[misc]
            return TypeAdapter(get_type_hints(holder, names, include_extras=True)["value"])
        return TypeAdapter(Any)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)


def kind_of(name: str) -> str:
    """Where a built-in name serves two kinds, as `transformer` does, the first."""
    if ":" in name:
        cls = _find_class(name, list(KINDS))
        return next(kind for kind in KINDS if issubclass(cls, _base(kind)))
    if name != "none":  # which is the lack of a part
        for kind in KINDS:
            with suppress(OnevectorError):
                class_path(kind, name)
                return kind
    known = dict.fromkeys(name for kind in KINDS.values() for name, path in kind.built_in.items() if path)
    raise OnevectorError(f"There is no part named '{name}'. {suggest(name, known)} Name your own as file.py:Class.")


def _base(kind: str) -> type:
    return pkgutil.resolve_name(f"onevector.{KINDS[kind].base}")


def _find_class(path: str, kinds: list[str], code: UserCode | None = None) -> type:
    """`path` is `module:Class` or `file.py:Class`, and the class must be of one of these kinds."""
    what = " or ".join(kinds)
    module_name, _, class_name = path.rpartition(":")
    if not code and (file := code_file(path)):
        code = UserCode.read(file)
    try:
        module = import_user_code(code) if code else import_current(module_name)
    except Exception as error:
        raise OnevectorError(
            f"Cannot import the {what} {path}: {explain(error)}. Check the name, and that the code runs by itself."
        ) from error
    bases = tuple(map(_base, kinds))
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bases) and value not in bases
    }
    if class_name in classes:
        return classes[class_name]
    base_names = " or ".join(f"onevector.{base.__name__}" for base in bases)
    advice = suggest(class_name, classes) if classes else f"Derive your class from {base_names}."
    raise OnevectorError(f"{module_name} has no {what} named '{class_name}'. {advice}")
