"""Files that are whole or absent: atomic writes, format versions, digests and locks."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError

Record = TypeVar("Record", bound=BaseModel)


def write_bytes(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace `path` in one step. The old file moves to `keep_as` once the new one is safely on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if keep_as and path.exists():
                path.replace(keep_as)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OnevectorError(
            f"Cannot write {path}: {error.strerror}. Free some space or check the folder's "
            "permissions, then run the same command again; what was saved before is intact."
        ) from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    # A list of numbers goes on one line. No string can match: it would hold its line breaks escaped.
    text = re.sub(r"\[\n[\s\d.,eE+nul-]+\]", lambda found: "".join(found[0].split()).replace(",", ", "), text)
    write_bytes(path, f"{text}\n".encode())


class DamagedFile(OnevectorError):
    """A stored file is missing or unreadable, so a caller may fall back or rebuild it."""


def check_format(path: Path, found: Any, known: int) -> None:
    if not isinstance(found, int):
        raise DamagedFile(f"{path} has no format version: it is damaged, or was not written by onevector.")
    if found > known:
        raise OnevectorError(
            f"{path} has format {found}, and this onevector reads up to format {known}. Upgrade onevector."
        )


def read_json(path: Path, known_format: int, remedy: str = "") -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedFile(f"Cannot read {path}: {error.strerror}. {remedy}".strip()) from error
    except (ValueError, RecursionError) as error:
        raise DamagedFile(f"{path} is damaged: {error}. {remedy}".strip()) from error
    check_format(path, content.get("format") if isinstance(content, dict) else None, known_format)
    return content


def read_record(kind: type[Record], path: Path, known_format: int, remedy: str) -> Record:
    try:
        return kind(**read_json(path, known_format, remedy))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise DamagedFile(f"{path} is damaged at {place}: {problem['msg']}. {remedy}") from error


def digest(content: Any) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_digests(folder: Path, digests: dict[str, str], remedy: str = "") -> None:
    for name, expected in digests.items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise DamagedFile(f"{folder / name} is missing or damaged. {remedy}".strip())


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold `folder` for this process. The system frees the lock however the process ends."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=wait_seconds)
    except filelock.Timeout as error:
        raise OnevectorError(
            f"Another onevector process is working in {folder}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise OnevectorError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
