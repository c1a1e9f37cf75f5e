"""Imports a user's code, so that what runs is what its files held when they were read."""

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from onevector.storage.user_code import NEVER_HELPERS, UserCode

_imported: dict[str, str] = {}  # by a module's name, the digest of its files when it was last imported here


def import_current(name: str) -> ModuleType:
    """A module as its files are now. A notebook may have imported it before an edit."""
    was_imported = name in sys.modules
    module = importlib.import_module(name)
    if not is_editable(module):
        return module
    code = UserCode.of_module(name, Path(str(module.__file__)))
    if was_imported and _imported.get(name) != code.whole_digest:
        _forget({code.file, *(code.helper_folder / path for path in code.helpers)})
        module = importlib.import_module(name)
    _imported[name] = code.whole_digest
    return module


def _forget(files: set[Path]) -> None:
    for name, module in list(sys.modules.items()):
        if _file_of(module) in files and name != "__main__":
            del sys.modules[name]
    for file in files:  # Python's compiled copy misses an edit of equal size within the same second
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()


def _file_of(module: ModuleType | None) -> Path | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return Path(file) if isinstance(file, str) else None


def is_editable(module: ModuleType | None) -> bool:
    """Whether it is a file of the user's, and not Python's, an installed library's or ours."""
    file = _file_of(module)
    if module is None or file is None or file.suffix != ".py":
        return False
    top = module.__name__.partition(".")[0]
    is_installed = any(part.endswith("-packages") for part in file.parts)
    return not (is_installed or top in NEVER_HELPERS or top in sys.stdlib_module_names or top == "__main__")


def import_user_code(code: UserCode) -> ModuleType:
    """Its helpers are private to it, so that two models may each have their own `layers.py`."""
    return _UserPackage(code).run("", code.file, code.content, is_package=True)


class _UserPackage:
    """The files stand under a name of their own, with an `__import__` that looks among the helpers first."""

    def __init__(self, code: UserCode):
        self.code = code
        self.name = f"onevector_user_{code.whole_digest}"
        self.modules: dict[str, ModuleType] = {}  # by their names inside it. The main file's is empty.

    def run(self, name: str, file: Path, content: bytes, is_package: bool) -> ModuleType:
        module = ModuleType(f"{self.name}.{name}".rstrip("."))
        module.__file__ = str(file)
        module.__package__ = module.__name__ if is_package else module.__name__.rpartition(".")[0]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        self.modules[name] = module
        sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
        exec(compile(content, str(file), "exec", dont_inherit=True), vars(module))
        return module

    def _has(self, name: str) -> bool:
        stem = name.replace(".", "/")
        return any(path == f"{stem}.py" or path.startswith(f"{stem}/") for path in self.code.helpers)

    def _module(self, name: str) -> ModuleType:
        if name in self.modules:
            return self.modules[name]
        if not self._has(name):
            raise ModuleNotFoundError(f"No module named {name!r}")
        parent_name, _, own_name = name.rpartition(".")
        parent = self._module(parent_name)
        if name not in self.modules:  # its package may just have imported it
            stem = name.replace(".", "/")
            is_package = f"{stem}.py" not in self.code.helpers
            path = f"{stem}/__init__.py" if is_package else f"{stem}.py"
            self.run(name, self.code.helper_folder / path, self.code.helpers.get(path, b""), is_package)
        if parent_name:
            setattr(parent, own_name, self.modules[name])
        return self.modules[name]

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level:
            absolute = importlib.util.resolve_name("." * level + name, globals["__package__"])
            name = absolute.partition(".")[2]
        elif not self._has(top) or top in NEVER_HELPERS or top in sys.stdlib_module_names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = self._module(name)
        if not fromlist:
            return self._module(top)  # `import a.b` binds a
        for child in fromlist:
            child_name = f"{name}.{child}".lstrip(".")
            if self._has(child_name) and not hasattr(module, child):
                setattr(module, child, self._module(child_name))
        return module
