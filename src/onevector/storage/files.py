"""Files that are whole or absent: atomic writes, format versions, digests and locks."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError
from onevector.runtime.progress import waiting

Record = TypeVar("Record", bound=BaseModel)


@contextmanager
def writing(path: Path, otherwise: str = "or check the folder's permissions") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OnevectorError(
            f"Cannot write {path}: {error.strerror}. Free some space {otherwise}, then run the same command again. "
            "What was saved before is intact."
        ) from error


def write_files(files: Mapping[Path, bytes], remove: Iterable[Path] = (), keep_as: Path | None = None) -> None:
    """All or none: nothing is replaced or removed until every new file is safely on disk.

    With one file, `keep_as` is where the old one moves to.
    """
    partials = {path: path.with_name(f".{path.name}.partial") for path in files}
    try:
        for path, content in files.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with partials[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for path, partial in partials.items():
            with writing(path):
                if keep_as and path.exists():
                    path.replace(keep_as)
                partial.replace(path)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
    for path in set(remove) - set(files):
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    write_files({path: content}, keep_as=keep_as)


def json_bytes(content: dict[str, Any]) -> bytes:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    # A list of numbers goes on one line. No string can match: it would hold its line breaks escaped.
    text = re.sub(r"\[\n[\s\d.,eE+nul-]+\]", lambda found: "".join(found[0].split()).replace(",", ", "), text)
    return f"{text}\n".encode()


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def discard_folder(folder: Path) -> None:
    """One rename first, so that a kill cannot leave half of it in place."""
    discarded = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(discarded))


def replace_folder(folder: Path, new: Path) -> None:
    discard_folder(folder)
    new.rename(folder)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the place of `folder` if that succeeds."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        yield partial
        replace_folder(folder, partial)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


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


def read_record(
    kind: type[Record], path: Path, known_format: int, remedy: str, migrate: Callable[[Any], Any] = dict
) -> Record:
    try:
        return kind(**migrate(read_json(path, known_format, remedy)))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise DamagedFile(f"{path} is damaged at {place}: {problem['msg']}. {remedy}") from error


def digest(content: Any) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_digests(folder: Path, digests: dict[str, str], remedy: str = "") -> None:
    for name, expected in digests.items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise DamagedFile(f"{folder / name} is missing or damaged. {remedy}".strip())


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold `folder` for this process. Where the file system has locks, it frees them however the process ends."""
    file = folder / ".lock"
    lock, stale = filelock.FileLock(file), f"If none is, a killed one has left {file} behind: delete it."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout as error:
            if not wait:
                raise OnevectorError(
                    f"Another onevector process is working in {folder}. Wait for it, or choose another --out. {stale}"
                ) from error
            with waiting(f"Waiting for another process that is working in {folder}. {stale}"):
                lock.acquire()
    except OSError as error:
        raise OnevectorError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
