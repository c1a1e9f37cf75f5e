"""Files that are whole or absent: atomic writes, digests and locks."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from onevector.errors import OnevectorError
from onevector.runtime.progress import waiting

_DIGEST_LENGTH = 16  # hexadecimal digits. They guard against accidents, not against forgery.


class DamagedFile(OnevectorError):
    """A stored file is missing or unreadable, so a caller may fall back or rebuild it."""


@contextmanager
def writing(path: Path, otherwise: str = "or check the folder's permissions") -> Iterator[None]:
    """Explain a failure to write. `otherwise` is the remedy besides freeing space."""
    try:
        yield
    except OSError as error:
        raise OnevectorError(
            f"Cannot write {path}: {error.strerror}. Free some space {otherwise}, then run the same command again. "
            "What was saved before is intact."
        ) from error


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_files(
    files: Mapping[Path, bytes], remove: Iterable[Path] = (), move_first: Mapping[Path, Path] | None = None
) -> None:
    """All or none: nothing is moved, replaced or removed until every new file is safely on disk.

    `move_first` says where to keep files that are in the way.
    """
    try:
        for path, content in files.items():
            with writing(path):
                _write_to_disk(_partial(path), content)
        for path, new_place in (move_first or {}).items():
            with writing(new_place):
                new_place.parent.mkdir(parents=True, exist_ok=True)
                path.replace(new_place)
        for path in files:
            with writing(path):
                _partial(path).replace(path)
    finally:
        for path in files:
            with suppress(OSError):
                _partial(path).unlink()
    for path in set(remove) - set(files):
        path.unlink(missing_ok=True)


def _write_to_disk(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    write_files({path: content})


def json_bytes(content: dict[str, Any]) -> bytes:
    """Indented, but with each list of numbers on one line."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    list_of_numbers = r"\[\n[\s\d.,eE+nul-]+\]"  # no string can match: it would hold its line breaks escaped
    text = re.sub(list_of_numbers, lambda found: "".join(found[0].split()).replace(",", ", "), text)
    return f"{text}\n".encode()


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def discard_folder(folder: Path) -> None:
    """One rename first, so that a kill cannot leave half of it in place."""
    discarded = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    if folder.exists():
        folder.rename(discarded)
        shutil.rmtree(discarded)


def replace_folder(folder: Path, new: Path) -> None:
    discard_folder(folder)
    new.rename(folder)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the place of `folder` if that succeeds."""
    new = _partial(folder)
    shutil.rmtree(new, ignore_errors=True)
    try:
        new.mkdir(parents=True)
        yield new
        replace_folder(folder, new)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def digest(content: Any) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return content_digest(json.dumps(content, sort_keys=True).encode())


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


def folder_digest(folder: Path) -> str:
    """Of a model that someone else stored, without its hidden files and its notes."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return digest({name: file_digest(path) for name, path in files.items() if name[0] != "." and path.suffix != ".md"})


def check_digests(folder: Path, digests: dict[str, str], remedy: str = "") -> None:
    for name, expected in digests.items():
        path = folder / name
        if not path.is_file() or file_digest(path) != expected:
            raise DamagedFile(f"{path} is missing or damaged. {remedy}".strip())


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold `folder` for this process. Where the file system has locks, it frees them however the process ends."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _acquire(lock, folder, wait)
    except OSError as error:
        raise OnevectorError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: filelock.BaseFileLock, folder: Path, wait: bool) -> None:
    if_stale = f"If none is, a killed one has left {folder / '.lock'} behind: delete it."
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        if not wait:
            raise OnevectorError(
                f"Another onevector process is working in {folder}. Wait for it, or choose another --out. {if_stale}"
            ) from error
        with waiting(f"Waiting for another process that is working in {folder}. {if_stale}"):
            lock.acquire()
