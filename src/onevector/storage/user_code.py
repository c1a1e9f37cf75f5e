"""The file that defines a part of the user's, with the helper files beside it that it imports."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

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
    def read(cls, file: Path, helper_folder: Path | None = None) -> "UserCode":
        folder, helpers = helper_folder or file.parent, {}
        try:
            content = file.read_bytes()
            waiting = _imported(content, PurePosixPath())
            while waiting:
                path = waiting.pop()
                if str(path) not in helpers and (folder / path).is_file():
                    helpers[str(path)] = (folder / path).read_bytes()
                    waiting += _imported(helpers[str(path)], path.parent)
        except OSError as error:
            raise OnevectorError(f"Cannot import {error.filename}: {error.strerror}. Check the path.") from error
        return cls(file, content, folder, dict(sorted(helpers.items())))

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
