"""Local files as a corpus, and how each kind is read."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from onevector.config.schema import DataConfig, FilesConfig
from onevector.data.checks import checked
from onevector.data.recognising import Fit, fit
from onevector.data.sources import names
from onevector.data.sources.aligned import read_aligned
from onevector.data.sources.corpus import Corpus, Notes, Stream
from onevector.data.sources.delimited import delimited_rows
from onevector.data.sources.folders import FolderReading, Glimpse, Splits, visible_files
from onevector.data.sources.names import CorpusFiles
from onevector.data.sources.records import arrow_table, json_table
from onevector.data.sources.tables import Table, read_table
from onevector.errors import OnevectorError
from onevector.storage.archives import is_archive, unpacked
from onevector.storage.files import file_digest
from onevector.storage.text import Pair

_GLIMPSED_PAIRS = 100


def open_files(path: Path, data: DataConfig) -> Corpus:
    if is_archive(path):
        path = unpacked(path, data)
    warnings: list[str] = []
    if data.files:
        splits = _named_splits(path, data.files, data)
    elif path.is_dir():
        folder_reading = FolderReading(path, data, cache(partial(_glance, data=data)))
        splits, warnings = folder_reading.splits(), folder_reading.warnings
    else:
        splits = {"train": [_part_with(path, data)]}

    folder = path if path.is_dir() else path.parent
    used = {split: list(chain(*parts)) for split, parts in splits.items()}
    all_used = set(chain(*used.values()))
    reading = {
        "files": {split: [_shown(file, folder) for file in files] for split, files in used.items()},
        "not_read": [_shown(file, folder) for file in visible_files(path) if file not in all_used],
        "warnings": warnings,
    }
    identity = {split: [[file.name, file_digest(file)] for file in files] for split, files in used.items()}
    return Corpus(identity, lambda: {split: _stream(parts, data) for split, parts in splits.items()}, reading)


def _shown(file: Path, folder: Path) -> str:
    name = (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()
    return f"{name}/" if file.is_dir() else name


def _stream(parts: list[CorpusFiles], data: DataConfig) -> Stream:
    file_names = [file.name for file in chain(*parts)]
    origin = ", ".join(file_names) if len(file_names) <= 3 else f"{file_names[0]} and {len(file_names) - 1} more files"
    notes = Notes()

    def pairs() -> Iterator[Pair]:
        for part in parts:
            yield from read_part(part, data, notes)

    return Stream(origin, pairs(), notes)


def _part_with(file: Path, data: DataConfig) -> CorpusFiles:
    """A table, or one of two line-aligned files."""
    beside = sorted(filter(Path.is_file, file.parent.iterdir()))
    for pair in names.aligned_pairs(beside, data):
        if file in pair:
            return pair
    if data.task == "echo" or names.suffix_of(file) in {*names.TABLES, ".txt"}:
        return (file,)
    raise OnevectorError(
        f"{file} is no table, and has no partner that is named alike, as train.{data.source_lang} and "
        f"train.{data.target_lang} are. Use Parquet, JSON, CSV or TSV, or name the files in data.files."
    )


def _named_splits(folder: Path, files: FilesConfig, data: DataConfig) -> Splits:
    splits: Splits = {}
    seen: set[Path] = set()
    for split, entries in files:
        for entry in entries:
            part = tuple(folder / Path(name).expanduser() for name in ([entry] if isinstance(entry, str) else entry))
            for file in part:
                if not file.is_file():
                    raise OnevectorError(f"data.files.{split}: there is no file {file}. Paths start at data.path.")
                if file.resolve() in seen:
                    raise OnevectorError(f"data.files.{split}: {file} is named twice. Name each file once.")
                seen.add(file.resolve())
            lacks_brackets = len(part) == 1 and len(entries) == 2 and not names.is_table(part[0])
            if lacks_brackets and data.task != "echo":
                raise OnevectorError(
                    f"data.files.{split}: {entry} is no table. Two line-aligned files are one part, in brackets of "
                    f"their own: 'data.files.{split}=[[{entries[0]}, {entries[1]}]]'."
                )
            splits.setdefault(split, []).append(part)
    return splits


def read_part(part: CorpusFiles, data: DataConfig, notes: Notes) -> Iterator[Pair]:
    path = part[0]
    is_echo = data.task == "echo"
    if len(part) == 2 or (is_echo and not names.is_table(path)):
        target = path if is_echo else part[1]
        to_swap = "Exchange the two files' names, or list them in the other order in data.files."
        return checked(read_aligned(path, target, notes), [f"{path}, line", f"{target}, line"], data, notes, to_swap)
    if not path.stat().st_size:
        raise OnevectorError(f"{path} is empty. Download or copy it again, or remove it.")
    suffix = names.suffix_of(path)
    if suffix in (".parquet", ".arrow"):
        table = arrow_table(path, data)
    elif "json" in suffix:
        table = json_table(path, data)
    else:
        table = Table(path, "line", delimited_rows(path, suffix == ".csv", may_be_one_column=is_echo, notes=notes))
    return read_table(table, data, notes)


def _glance(part: CorpusFiles, data: DataConfig) -> Glimpse:
    try:
        pairs = list(islice(read_part(part, data.model_copy(update={"check": False}), Notes()), _GLIMPSED_PAIRS))
    except OnevectorError:
        return Glimpse(set(), False)
    source_fit = fit([source for source, _ in pairs], data.source_lang)
    if source_fit is Fit.OTHER:
        return Glimpse(set(), False)
    # Without the case, spacing and marks that a tokeniser would change.
    sentences = {re.sub(r"&\w+;|[\W_]", "", f"{source}{target}".lower()) for source, target in pairs}
    is_ours = source_fit is Fit.CLEAR and fit([target for _, target in pairs], data.output_lang) is Fit.CLEAR
    return Glimpse(sentences, is_ours)
