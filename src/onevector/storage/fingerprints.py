"""A digest of a live class or function, such as one from a notebook's cell. It changes when the code does.

It covers the code, and the values that the code names. It does not change when a cell is moved or run again.
"""

import os
import sys
import uuid
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from onevector.storage.files import content_digest, digest
from onevector.storage.user_code import UserCode
from onevector.storage.user_modules import is_editable

_PROCESS = uuid.uuid4().hex
# Into a library's object, such as a model or an API's client. Its settings are near the top, and caches further down.
_DEEPEST = 2


def fingerprint(value: Any) -> str:
    return digest(_Describer().describe(value))


def is_importable(value: Any) -> bool:
    """Whether another process would find this very class or function under its name."""
    if value.__module__ == "__main__":
        return False
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def global_names(code: CodeType) -> list[str]:
    """All that the code, or code nested in it, may look up outside itself."""
    nested = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in global_names(constant)]
    return list(dict.fromkeys([*code.co_names, *nested]))


class _Describer:
    """Turns a value into what JSON can hold."""

    def __init__(self) -> None:
        self.open: list[int] = []  # what is being described, since a class's methods name the class again

    def describe(self, value: Any, depth: int = 0) -> Any:
        """`depth` counts the objects that it lies inside."""
        if isinstance(value, str | bytes | int | float | complex | os.PathLike | range | None):
            return repr(value)
        if id(value) in self.open:
            return "itself"
        self.open.append(id(value))
        try:
            return self._compound(value, depth)
        finally:
            self.open.pop()

    def _compound(self, value: Any, depth: int) -> Any:
        describe = partial(self.describe, depth=depth)
        match value:
            case list() | tuple():
                return [describe(item) for item in value]
            case set() | frozenset():
                return sorted(digest(describe(item)) for item in value)
            case Mapping() if value is not os.environ:
                return [[describe(key), describe(item)] for key, item in value.items()]
            case CodeType():
                return [value.co_code.hex(), value.co_names, value.co_varnames, describe(value.co_consts)]
            case ModuleType():
                return _module(value)
            case MethodType():
                return describe([value.__func__, value.__self__])
            case partial():
                return describe([value.func, value.args, value.keywords])
            case staticmethod() | classmethod():
                return describe(value.__func__)
            case property():
                return describe([value.fget, value.fset])
            case FunctionType() | type() if _is_from_library(value):
                return f"{value.__module__}.{value.__qualname__}"
            case FunctionType():
                return self._function(value, depth)
            case type():
                return self._class(value, depth)
        return self._object(value, depth)

    def _function(self, function: FunctionType, depth: int) -> Any:
        known = function.__globals__
        named = {name: known[name] for name in global_names(function.__code__) if name in known}
        named.pop("__name__", None)
        enclosed = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        return self.describe(
            [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, named], depth
        )

    def _class(self, cls: type, depth: int) -> Any:
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith(("__", "_abc_")) or isinstance(member, FunctionType)
        }
        return self.describe([cls.__name__, cls.__bases__, members], depth)

    def _object(self, value: Any, depth: int) -> Any:
        kind = self.describe(type(value), depth)
        if hasattr(value, "__wrapped__"):  # by a decorator, such as functools.cache
            return self.describe(value.__wrapped__, depth)
        if hasattr(type(value), "state_dict") and hasattr(value, "parameters"):  # a torch module
            return [kind, repr(value), self.describe(value.state_dict(), depth)]
        if hasattr(type(value), "__array__"):
            return [kind, _array_digest(value)]
        if depth >= _DEEPEST:
            return kind
        if getattr(value, "__dict__", None):
            return [kind, self.describe(vars(value), depth + 1)]
        if " at 0x" not in repr(value):
            return repr(value)
        # Nothing says what it holds, so it is known only as this one object. Inside another, it is a lock or the like.
        return kind if depth else [kind, _PROCESS, id(value)]


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _is_from_library(value: Any) -> bool:
    """Its name says enough, since nobody edits it."""
    module = sys.modules.get(value.__module__)
    if module is None or value.__module__ == "__main__" or is_editable(module):
        return False
    return isinstance(value, type) or is_importable(value)  # a library's decorator may enclose a user's function


def _module(module: ModuleType) -> Any:
    if not is_editable(module):
        return module.__name__
    return [module.__name__, UserCode.of_module(module.__name__, Path(str(module.__file__))).whole_digest]


def _array_digest(value: Any) -> str:
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu().float()
    array = np.asarray(value)
    return digest(array.tolist()) if array.dtype == object else content_digest(array.tobytes())
