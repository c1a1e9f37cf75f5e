"""The file that defines a part of the user's, with the helper files beside it that it imports.

Those are private to it: two models may each have their own `layers.py`.
"""

import ast
import builtins
import importlib.util
import sys
import types
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from onevector.errors import OnevectorError
from onevector.storage.files import content_digest, digest, write_bytes


@dataclass(frozen=True)
class UserCode:
    """Read once, so that what is checked, trained and stored is the same, whatever is edited meanwhile."""

    file: Path
    content: bytes
    helper_folder: Path
    helpers: dict[str, bytes]  # by their paths inside that folder

    @classmethod
    def read(cls, file: Path, helper_folder: Path | None = None, package: str = "", within: str = "") -> "UserCode":
        folder, helpers = helper_folder or file.parent, {}
        try:
            content = file.read_bytes()
            waiting = _imported(content, PurePosixPath(package))
            while waiting:
                path = waiting.pop()
                is_ours = str(path).startswith(within) and path.parts[0] not in ("onevector", "torch")
                if str(path) not in helpers and is_ours and (folder / path).is_file():
                    helpers[str(path)] = (folder / path).read_bytes()
                    waiting += _imported(helpers[str(path)], path.parent)
        except OSError as error:
            raise OnevectorError(f"Cannot import {error.filename}: {error.strerror}. Check the path.") from error
        return cls(file, content, folder, dict(sorted(helpers.items())))

    @classmethod
    def of_module(cls, name: str, file: Path) -> "UserCode":
        """Among installed libraries, only the imports from its own package count."""
        package = name.split(".")[: None if file.name == "__init__.py" else -1]
        root = file.parents[len(package)]
        return cls.read(file, root, "/".join(package), f"{name.split('.')[0]}/" * root.name.endswith("-packages"))

    @classmethod
    def stored(cls, folder: Path, kind: str) -> "UserCode":
        return cls.read(folder / f"{kind}.py", folder / f"{kind}-imports")

    def store(self, folder: Path, kind: str) -> None:
        write_bytes(folder / f"{kind}.py", self.content)
        for path, content in self.helpers.items():
            write_bytes(folder / f"{kind}-imports" / path, content)

    @property
    def digest(self) -> str:
        return content_digest(self.content)

    @property
    def helper_digests(self) -> dict[str, str]:
        return {path: digest(content.hex()) for path, content in self.helpers.items()}


def _imported(content: bytes, package: PurePosixPath) -> list[PurePosixPath]:
    """Every file that an import statement of this code could mean."""
    modules: list[tuple[str, ...]] = []
    with suppress(SyntaxError, ValueError):  # importing it says what is wrong
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                modules += [tuple(alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = package.parts[: max(0, len(package.parts) + 1 - node.level)] if node.level else ()
                base += tuple(node.module.split(".")) if node.module else ()
                modules += [(*base, alias.name) for alias in node.names]
    prefixes = {"/".join(parts[: end + 1]) for parts in modules for end in range(len(parts))}
    return [PurePosixPath(prefix + ending) for prefix in prefixes for ending in (".py", "/__init__.py")]


class UserPackage:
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
