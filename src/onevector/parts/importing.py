"""Running a user's file. Its helpers are private to it: two models may each have their own `layers.py`."""

import builtins
import importlib.util
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onevector.storage.files import digest
from onevector.storage.user_code import UserCode


def import_code(code: UserCode) -> types.ModuleType:
    return _Package(code).main()


class _Package:
    """The user's files, as modules under a name of their own, with an `__import__` that looks there first."""

    def __init__(self, code: UserCode):
        self.code, self.name = code, f"onevector_user_{digest([code.digest, code.helper_digests])}"
        self.modules: dict[str, types.ModuleType] = {}

    def main(self) -> types.ModuleType:
        return self._run("", self.code.file, self.code.content, is_package=True)

    def _run(self, name: str, file: Path, content: bytes, is_package: bool) -> types.ModuleType:
        module = self.modules[name] = types.ModuleType(f"{self.name}.{name}".rstrip("."))
        sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
        module.__file__ = str(file)
        module.__package__ = module.__name__ if is_package else module.__name__.rpartition(".")[0]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(content, str(file), "exec", dont_inherit=True), vars(module))
        return module

    def _has(self, name: str) -> bool:
        stem = name.replace(".", "/")
        return any(path == f"{stem}.py" or path.startswith(f"{stem}/") for path in self.code.helpers)

    def _module(self, name: str) -> types.ModuleType:
        if name not in self.modules:
            if not self._has(name):
                raise ModuleNotFoundError(f"No module named {name!r}")
            parent_name, _, last = name.rpartition(".")
            parent, stem = self._module(parent_name), name.replace(".", "/")
            path = f"{stem}.py" if f"{stem}.py" in self.code.helpers else f"{stem}/__init__.py"
            if name not in self.modules:  # its package may have imported it
                self._run(name, self.code.helper_folder / path, self.code.helpers.get(path, b""), path != f"{stem}.py")
            if parent_name:
                setattr(parent, last, self.modules[name])
        return self.modules[name]

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        if level:
            name = importlib.util.resolve_name("." * level + name, globals["__package__"]).partition(".")[2]
        elif not self._has(name.partition(".")[0]) or name.partition(".")[0] in _NEVER_LOCAL:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = self._module(name)
        for child in fromlist or ():
            if self._has(full_name := f"{name}.{child}".lstrip(".")) and not hasattr(module, child):
                setattr(module, child, self._module(full_name))
        return module if fromlist else self._module(name.partition(".")[0])


# The user's classes must derive from the very modules that this process runs.
_NEVER_LOCAL = {"onevector", "torch", *sys.stdlib_module_names}
