"""Local files as a corpus, and how each kind is read."""

import re
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from onevector.config.schema import DataConfig, FilesConfig
from onevector.data.checks import checked
from onevector.data.sources.corpus import Corpus, Notes, Stream
from onevector.data.sources.folders import (
    Part,
    Splits,
    find_splits,
    has_tabs,
    is_table,
    parts_of_file,
    suffix_of,
    visible_files,
)
from onevector.data.sources.records import read_json, read_parquet
from onevector.data.sources.tables import read_table
from onevector.data.sources.text import read_aligned
from onevector.errors import OnevectorError, describe
from onevector.storage.files import file_digest, locked, replacing_folder
from onevector.storage.text import Pair

_RECORDS = {".parquet": read_parquet} | dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json)


def open_files(path: Path, data: DataConfig) -> Corpus:
    path = _unpacked(path, data) if is_archive(path) else path
    folder = path if path.is_dir() else path.parent
    warnings: list[str] = []
    if data.files:
        splits = _named_splits(path, data.files, data.task)
    elif path.is_dir():
        splits, warnings = find_splits(path, data)
    else:
        splits = {"train": parts_of_file(path, data)}
    used = {split: list(chain(*parts)) for split, parts in splits.items()}
    spare = [file for file in visible_files(path) if not any(file in files for files in used.values())]
    return Corpus(
        {split: [[file.name, file_digest(file)] for file in files] for split, files in used.items()},
        lambda: {split: _stream(parts, data) for split, parts in splits.items()},
        {split: [_shown(file, folder) for file in files] for split, files in used.items()},
        [_shown(file, folder) + ("/" if file.is_dir() else "") for file in spare],
        warnings,
    )


def is_archive(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(zip|tgz|tar(\.(gz|xz|bz2))?)$", path.name.lower()))


def _unpacked(archive: Path, data: DataConfig) -> Path:
    """The folder that it holds, which is kept in the cache."""
    folder = Path(data.cache).expanduser() / "unpacked" / file_digest(archive)
    if not folder.exists():
        with locked(folder.parent, wait=True), replacing_folder(folder) as new:
            new.mkdir()
            try:
                if archive.suffix.lower() == ".zip":
                    shutil.unpack_archive(archive, new, "zip")
                else:
                    shutil.unpack_archive(archive, new, "tar", filter="data")  # nothing may land outside the folder
            except Exception as error:  # each format has errors of its own
                raise OnevectorError(
                    f"Cannot unpack {archive} ({describe(error)}). Download it again, or unpack it yourself."
                ) from error
    while len(inside := [path for path in folder.iterdir() if path.name[0] not in "._"]) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder


def _shown(file: Path, folder: Path) -> str:
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()


def _named_splits(folder: Path, files: FilesConfig, task: str) -> Splits:
    splits: Splits = {}
    seen: set[Path] = set()
    for split, entries in files:
        for entry in entries:
            part = tuple(folder / Path(name).expanduser() for name in ([entry] if isinstance(entry, str) else entry))
            for file in part:
                if not file.is_file():
                    raise OnevectorError(
                        f"data.files.{split}: there is no file {file}. Paths start at data.path, a folder."
                    )
                if file.resolve() in seen:
                    raise OnevectorError(f"data.files.{split}: {file} is named twice. Name each file once.")
                seen.add(file.resolve())
            if len(part) == 1 and not is_table(part[0]) and len(entries) == 2 and task != "echo":
                raise OnevectorError(
                    f"data.files.{split}: {entry} is no table. Two line-aligned files are one part, in brackets of "
                    f"their own: 'data.files.{split}=[[{entries[0]}, {entries[1]}]]'."
                )
            splits.setdefault(split, []).append(part)
    return splits


def _stream(parts: list[Part], data: DataConfig) -> Stream:
    names, notes = [file.name for file in chain(*parts)], Notes()
    origin = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
    return Stream(origin, chain.from_iterable(_read(part, data, notes) for part in parts), notes)


def _read(part: Part, data: DataConfig, notes: Notes) -> Iterator[Pair]:
    path, suffix = part[0], suffix_of(part[0])
    if data.task == "echo" and len(part) == 1 and not (is_table(path) and (suffix != ".txt" or has_tabs(path))):
        part = (path, path)  # a sentence on each line
    if len(part) == 2:
        rows = read_aligned(part[0], part[1], notes)
    elif not path.stat().st_size:
        raise OnevectorError(f"{path} is empty. Download or copy it again, or remove it.")
    elif suffix in _RECORDS:
        rows = _RECORDS[suffix](path, data, notes)
    else:
        rows = read_table(path, data, notes, tabs=suffix != ".csv")
    counted_in = "row" if suffix in (".parquet", ".json") else "line"
    return checked(rows, [f"{file}, {counted_in}" for file in (part[0], part[-1])], data, notes)
