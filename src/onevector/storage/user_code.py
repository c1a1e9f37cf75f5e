"""The file that defines a part or a function of the user's, with the helper files beside it that it imports."""

import ast
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from onevector.errors import OnevectorError
from onevector.storage.files import content_digest, digest, write_bytes

# A user's classes must derive from the very modules that this process runs, whatever files lie beside them.
NEVER_HELPERS = ("onevector", "torch")


@dataclass(frozen=True)
class UserCode:
    """Read once, so that what is checked, trained and stored is the same, whatever is edited meanwhile."""

    file: Path
    content: bytes
    helper_folder: Path
    helpers: dict[str, bytes]  # by their paths inside that folder

    @classmethod
    def read(cls, file: Path, helper_folder: Path | None = None, package: str = "", only_under: str = "") -> "UserCode":
        """`package` is the file's own, as in `mine/parts`, for relative imports. `only_under` limits the helpers."""
        folder = helper_folder or file.parent
        try:
            content = file.read_bytes()
            helpers = _read_helpers(folder, _imported(content, PurePosixPath(package)), only_under)
        except OSError as error:
            raise OnevectorError(f"Cannot import {error.filename}: {error.strerror}. Check the path.") from error
        return cls(file, content, folder, helpers)

    @classmethod
    def of_text(cls, text: str, helper_folder: Path) -> "UserCode":
        """For code that has no file of its own."""
        content = text.encode()
        return cls(
            Path(), content, helper_folder, _read_helpers(helper_folder, _imported(content, PurePosixPath()), "")
        )

    @classmethod
    def of_module(cls, name: str, file: Path) -> "UserCode":
        """Among installed libraries, only the imports from its own package count."""
        names = name.split(".")
        package = names if file.name == "__init__.py" else names[:-1]
        root = file.parents[len(package)]
        is_installed = root.name.endswith("-packages")
        return cls.read(file, root, "/".join(package), only_under=f"{names[0]}/" if is_installed else "")

    @classmethod
    def stored(cls, folder: Path, place: str) -> "UserCode":
        return cls.read(folder / f"{place}.py", folder / f"{place}-imports")

    def store(self, folder: Path, place: str) -> None:
        write_bytes(folder / f"{place}.py", self.content)
        for path, content in self.helpers.items():
            write_bytes(folder / f"{place}-imports" / path, content)

    @property
    def digest(self) -> str:
        return content_digest(self.content)

    @property
    def helper_digests(self) -> dict[str, str]:
        return {path: digest(content.hex()) for path, content in self.helpers.items()}

    @property
    def whole_digest(self) -> str:
        """Of the file and its helpers."""
        return digest([self.digest, self.helper_digests])


def _read_helpers(folder: Path, waiting: list[PurePosixPath], only_under: str) -> dict[str, bytes]:
    """Those of the `waiting` paths that the folder has, and all that they import in turn."""
    helpers: dict[str, bytes] = {}
    while waiting:
        path = waiting.pop()
        may_be_helper = str(path).startswith(only_under) and path.parts[0] not in NEVER_HELPERS
        if may_be_helper and str(path) not in helpers and (folder / path).is_file():
            content = (folder / path).read_bytes()
            helpers[str(path)] = content
            waiting += _imported(content, path.parent)
    return dict(sorted(helpers.items()))


def _imported(content: bytes, package: PurePosixPath) -> list[PurePosixPath]:
    """Every file that an import statement of this code could mean."""
    try:
        statements = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):
        return []  # importing it says what is wrong
    modules = [module for statement in statements for module in _modules_named(statement, package)]
    with_packages = {"/".join(module[:end]) for module in modules for end in range(1, len(module) + 1)}
    return [PurePosixPath(stem + ending) for stem in with_packages for ending in (".py", "/__init__.py")]


def _modules_named(statement: ast.AST, package: PurePosixPath) -> list[list[str]]:
    """`from a.b import c` -> [[a, b, c]], since c may be a module."""
    if isinstance(statement, ast.Import):
        return [alias.name.split(".") for alias in statement.names]
    if not isinstance(statement, ast.ImportFrom):
        return []
    base: list[str] = []
    if statement.level:  # one dot is the package itself, and each further one is a folder up
        base += package.parts[: max(0, len(package.parts) + 1 - statement.level)]
    if statement.module:
        base += statement.module.split(".")
    return [[*base, alias.name] for alias in statement.names]
