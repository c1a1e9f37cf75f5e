"""A local file or folder as a corpus: which files hold which split, and how to read each."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig
from onevector.data.languages import code_of
from onevector.data.readers.columns import record_pairs
from onevector.data.readers.corpus import SCRIPT_ADVICE, SPLIT_NAMES, Corpus, Stream
from onevector.data.readers.tables import read_delimited
from onevector.errors import OnevectorError, describe
from onevector.storage.files import file_digest
from onevector.storage.text import ARCHIVES, MAX_ROW, Pair, read_aligned, read_lines

_TABLES = {".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab", ".txt"}
_NOT_DATA = re.compile(r"readme|licen[sc]e|_about|dataset_|state\.json|metadata|citation|~\$")

Part = tuple[Path, ...]  # one table, or a source file and its target file


def open_files(path: Path, data: DataConfig) -> Corpus:
    splits = _folder_splits(path, data) if path.is_dir() else {"train": _file_parts(path, data)}
    identity = {split: [[f.name, file_digest(f)] for f in chain(*parts)] for split, parts in splits.items()}
    return Corpus(identity, lambda: {split: _stream(parts, data) for split, parts in splits.items()})


def _stream(parts: list[Part], data: DataConfig) -> Stream:
    names = [file.name for file in chain(*parts)]
    origin = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
    return Stream(origin, chain.from_iterable(_read(part, data) for part in parts))


def _plain_name(file: Path) -> str:
    """The name in lower case, without a compression suffix."""
    return (file.stem if file.suffix.lower() in ARCHIVES else file.name).lower()


def _aligned_key(file: Path, language: str) -> tuple[Path, str] | None:
    """What the two files of an aligned pair share, if this one is named for `language`."""
    name = _plain_name(file)
    if re.search(r"(?<![a-z])[a-z]{2}-[a-z]{2}\.txt$", name):
        return None  # `train.en-fr.txt` is a table of both languages
    match = re.fullmatch(rf"(.*[._-]|){re.escape(language)}(?:\.txt)?", name)
    return (file.parent, match[1]) if match else None


def _is_table(file: Path) -> bool:
    name = _plain_name(file)
    third_language = re.search(r"[._]([a-z]{2})\.txt$", name)  # `train.de.txt` beside the two that we read
    return Path(name).suffix in _TABLES and not (third_language and code_of(third_language[1]))


def _parts(files: list[Path], data: DataConfig) -> list[Part]:
    """Pair up the line-aligned files; the others are tables, or none of our business."""
    sides: list[dict[tuple[Path, str], Path]] = [{}, {}]
    tables: list[Part] = []
    languages = (data.source_lang, data.target_lang)
    for file in files:
        keys = [_aligned_key(file, language) for language in languages]
        for side, key in zip(sides, keys, strict=True):
            if key and side.setdefault(key, file) != file:
                raise _two_copies(side[key], file)
        if not any(keys) and _is_table(file):
            tables.append((file,))
    for side, other, language in zip(sides, sides[::-1], languages[::-1], strict=True):
        for key in sorted(side.keys() - other.keys()):
            raise OnevectorError(
                f"{side[key]} has no partner in '{language}'. Add {key[1]}{language} beside it, "
                "or set data.source_lang and data.target_lang to the languages that are there."
            )
    return [(sides[0][key], sides[1][key]) for key in sides[0]] + tables


def _two_copies(first: Path, second: Path) -> OnevectorError:
    return OnevectorError(f"{first} and {second} may be two copies of the same text. Move one out of the folder.")


def _file_parts(file: Path, data: DataConfig) -> list[Part]:
    languages = (data.source_lang, data.target_lang)
    keys = {_aligned_key(file, language) for language in languages} - {None}
    family = [f for f in sorted(file.parent.iterdir()) if any(_aligned_key(f, lang) in keys for lang in languages)]
    if parts := _parts(family or [file], data):
        return parts
    if file.suffix.lower() == ".py":
        raise OnevectorError(f"{file} {SCRIPT_ADVICE}")
    raise OnevectorError(f"{file} is not a kind of file that onevector reads. {_formats(data)}")


def _formats(data: DataConfig) -> str:
    return (
        "Use Parquet, JSON Lines, CSV or TSV, or line-aligned text named like "
        f"train.{data.source_lang} and train.{data.target_lang}."
    )


def _folder_splits(folder: Path, data: DataConfig) -> dict[str, list[Part]]:
    files = [
        file
        for file in sorted(chain(folder.glob("*"), folder.glob("*/*")), key=lambda file: str(file).lower())
        if file.is_file() and _is_candidate(file.relative_to(folder), data)
    ]
    splits: dict[str, list[Part]] = {}
    for part in _parts(files, data):
        words = re.findall("[a-z]+", str(part[0].relative_to(folder)).lower())
        split = next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), "unnamed")
        splits.setdefault(split, []).append(part)
    unnamed = splits.pop("unnamed", [])
    splits.setdefault("train", unnamed)
    if not splits["train"]:
        if len(splits) == 1 and any(file.suffix == ".py" for file in files):
            raise OnevectorError(f"{folder} {SCRIPT_ADVICE}")
        raise OnevectorError(f"{folder} holds no training data. {_formats(data)}")
    for first, *others in splits.values():
        for other in others:
            suffixes = {Path(_plain_name(part[0])).suffix for part in (first, other)}
            unpacked = {part[0].with_name(_plain_name(part[0])) for part in (first, other)}
            if len(suffixes) > 1 or len(unpacked) == 1:
                raise _two_copies(first[0], other[0])
    return splits


def _is_candidate(relative: Path, data: DataConfig) -> bool:
    """False for hidden files, notes, and files of another language pair."""
    if any(part.startswith((".", "__")) for part in relative.parts) or _NOT_DATA.match(relative.name.lower()):
        return False
    ours = {data.source_lang, data.target_lang}
    pairs = re.findall(r"(?<![a-z])([a-z]{2})-([a-z]{2})(?![a-z])", str(relative).lower())
    return all(set(pair) == ours or "-".join(pair) in ours or not any(map(code_of, pair)) for pair in pairs)


def _read(part: Part, data: DataConfig) -> Iterator[Pair]:
    path = part[0]
    suffix = Path(_plain_name(path)).suffix
    if len(part) == 1 and not path.stat().st_size:
        raise OnevectorError(f"{path} is empty. Download or copy it again, or remove it.")
    if len(part) == 2:
        return read_aligned(*part, keep_long=True)
    if suffix == ".parquet":
        return record_pairs(enumerate(_parquet_records(path), 1), data, f"{path}, row")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_pairs(path, data)
    return read_delimited(path, data, tabs=suffix != ".csv")


def _parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=4096):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise OnevectorError(
            f"{path} is not a whole Parquet file ({describe(error)}). Download or copy it again."
        ) from error


def _json_pairs(path: Path, data: DataConfig) -> Iterator[Pair]:
    too_long = 0

    def records() -> Iterator[tuple[int, Any]]:
        nonlocal too_long
        for number, line in enumerate(read_lines(path, MAX_ROW, keep_long=True), 1):
            if len(line) > MAX_ROW and not line.startswith("["):
                too_long += 1
            elif line.strip():
                try:
                    yield number, json.loads(line, strict=False)
                except (ValueError, RecursionError) as error:
                    raise OnevectorError(
                        f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', 'too deep')}). "
                        "JSON Lines holds one whole object on each line."
                    ) from error

    yield from record_pairs(records(), data, f"{path}, line")
    yield from [("x" * MAX_ROW,) * 2] * too_long  # for the caller to count as over-long
