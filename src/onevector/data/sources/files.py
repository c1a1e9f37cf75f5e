"""Local files as a corpus, and how each kind is read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.checks import checked
from onevector.data.languages import fit
from onevector.data.sources import folders
from onevector.data.sources.aligned import read_aligned
from onevector.data.sources.corpus import Corpus, Notes, Stream
from onevector.data.sources.delimited import delimited_rows
from onevector.data.sources.folders import Part, Splits
from onevector.data.sources.records import record_rows
from onevector.data.sources.tables import read_table
from onevector.errors import OnevectorError
from onevector.storage.archives import is_archive, unpacked
from onevector.storage.files import file_digest
from onevector.storage.text import Pair


def open_files(path: Path, data: DataConfig) -> Corpus:
    path, warnings = unpacked(path, data) if is_archive(path) else path, list[str]()
    if data.files:
        splits = _named_splits(path, data)
    elif path.is_dir():
        splits, warnings = folders.find_splits(path, data, cache(partial(_sample, data=data)))
    else:
        splits = {"train": [_part_with(path, data)]}
    folder, used = path if path.is_dir() else path.parent, {split: [*chain(*parts)] for split, parts in splits.items()}

    def shown(file: Path) -> str:
        return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix() + "/" * file.is_dir()

    def stream(split: str) -> Stream:
        names, notes = [file.name for file in used[split]], Notes()
        origin = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
        return Stream(origin, chain.from_iterable(read_part(part, data, notes) for part in splits[split]), notes)

    spare = [shown(file) for file in folders.visible_files(path) if file not in chain(*used.values())]
    files = {split: list(map(shown, own)) for split, own in used.items()}
    reading = {"files": files, "not_read": spare, "warnings": warnings}
    identity = {split: [[file.name, file_digest(file)] for file in own] for split, own in used.items()}
    return Corpus(identity, lambda: {split: stream(split) for split in splits}, reading)


def _part_with(file: Path, data: DataConfig) -> Part:
    """A table, or one of two line-aligned files."""
    beside = sorted(filter(Path.is_file, file.parent.iterdir()))
    pairs = [pair for pair in folders.aligned_pairs(beside, data) if file in pair]
    if not (pairs or data.task == "echo" or folders.suffix_of(file) in {*folders.TABLES, ".txt"}):
        raise OnevectorError(
            f"{file} is no table, and has no partner that is named alike, as train.{data.source_lang} and "
            f"train.{data.target_lang} are. Use Parquet, JSON, CSV or TSV, or name the files in data.files."
        )
    return pairs[0] if pairs else (file,)


def _named_splits(folder: Path, data: DataConfig) -> Splits:
    splits: Splits = {}
    seen: set[Path] = set()
    for split, entries in data.files or ():
        for entry in entries:
            part = tuple(folder / Path(name).expanduser() for name in ([entry] if isinstance(entry, str) else entry))
            for file in part:
                if not file.is_file():
                    raise OnevectorError(f"data.files.{split}: there is no file {file}. Paths start at data.path.")
                if file.resolve() in seen:
                    raise OnevectorError(f"data.files.{split}: {file} is named twice. Name each file once.")
                seen.add(file.resolve())
            if len(part) == 1 and not folders.is_table(part[0]) and len(entries) == 2 and data.task != "echo":
                raise OnevectorError(
                    f"data.files.{split}: {entry} is no table. Two line-aligned files are one part, in brackets of "
                    f"their own: 'data.files.{split}=[[{entries[0]}, {entries[1]}]]'."
                )
            splits.setdefault(split, []).append(part)
    return splits


def read_part(part: Part, data: DataConfig, notes: Notes) -> Iterator[Pair]:
    path, suffix = part[0], folders.suffix_of(part[0])
    if len(part) == 2 or (data.task == "echo" and not folders.is_table(path)):
        files = path, path if data.task == "echo" else part[1]
        swap = "Exchange the two files' names, or list them in the other order in data.files."
        return checked(read_aligned(*files, notes), [f"{file}, line" for file in files], data, notes, swap)
    if not path.stat().st_size:
        raise OnevectorError(f"{path} is empty. Download or copy it again, or remove it.")
    if suffix in (".parquet", ".arrow") or "json" in suffix:
        return read_table(path, *record_rows(path, "json" in suffix), data, notes, has_names=True)
    return read_table(path, "line", delimited_rows(path, suffix == ".csv", data.task == "echo", notes), data, notes)


def _sample(part: Part, data: DataConfig) -> set[str]:
    """Without the case, spacing and marks that a tokeniser would change."""
    with suppress(OnevectorError):
        pairs = list(islice(read_part(part, data.model_copy(update={"check": False}), Notes()), 100))
        if fit([source for source, _ in pairs], data.source_lang) >= 0:
            return {re.sub(r"&\w+;|[\W_]", "", f"{source}{target}".lower()) for source, target in pairs}
    return set()
