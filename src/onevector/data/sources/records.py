"""Parquet, JSON Lines and JSON arrays: flat or nested records."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig
from onevector.data.sources.columns import find_columns, missing_columns, note_columns
from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError, describe
from onevector.storage.text import MAX_ROW, read_lines

_LONGEST_ARRAY = 500_000_000  # characters on a line; unlike JSON Lines, an array is read whole


def record_pairs(records: Iterable[tuple[int, Any]], data: DataConfig, place: str, notes: Notes) -> Iterator[Row]:
    """Pairs from numbered records. `place` reads like `train.jsonl, line`."""
    names: list[str] | None = None
    for number, record in records:
        if not isinstance(record, dict):
            raise OnevectorError(
                f'{place} {number}: expected an object, like {{"{data.source_lang}": "...", '
                f'"{data.target_lang}": "..."}}. Save the file as JSON Lines, or as one array of objects.'
            )
        fields = _flatten(record)
        if names != list(fields):
            names = list(fields)
            if not (columns := find_columns(names, data, f"{place} {number}")):
                raise missing_columns(names, data, f"{place} {number}")
            if (text := note_columns(columns, names, data, notes)) not in notes.columns[:20]:
                notes.columns[20:] = [text]
        source, target = (_sentence(fields[names[i]], f"{place} {number}", names[i]) for i in columns or ())
        yield number, (source, target)


def _flatten(record: dict[str, Any], prefix: str = "", depth: int = 3) -> dict[str, Any]:
    fields = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            fields.update(_flatten(value, f"{prefix}{key}.", depth - 1))
        else:
            fields[prefix + key] = value
    return fields


def _sentence(value: Any, place: str, name: str) -> str:
    if isinstance(value, list | dict | bytes | bool) or re.search("[\ud800-\udfff]", str(value)):
        raise OnevectorError(f"{place}: '{name}' is not text. Store one sentence there.")
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def read_parquet(path: Path, data: DataConfig, notes: Notes) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=4096)
        yield from record_pairs(
            enumerate((row for batch in batches for row in batch.to_pylist()), 1), data, f"{path}, row", notes
        )
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise OnevectorError(
            f"{path} is not a whole Parquet file ({describe(error)}). Download or copy it again."
        ) from error


def read_json(path: Path, data: DataConfig, notes: Notes) -> Iterator[Row]:
    first = next((line.lstrip() for line in read_lines(path, MAX_ROW, keep_long=True) if line.strip()), "")
    if first.startswith("["):
        array = _parse("\n".join(read_lines(path, _LONGEST_ARRAY)), path, 1)
        return record_pairs(enumerate(array, 1), data, f"{path}, row", notes)
    return _read_json_lines(path, data, notes)


def _read_json_lines(path: Path, data: DataConfig, notes: Notes) -> Iterator[Row]:
    too_long = []

    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, MAX_ROW, keep_long=True), 1):
            if len(line) > MAX_ROW:
                too_long.append(number)
            elif line.strip():
                yield number, _parse(line, path, number)

    yield from record_pairs(records(), data, f"{path}, line", notes)
    yield from ((number, ("x" * MAX_ROW,) * 2) for number in too_long)  # for the caller to count as over-long


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise OnevectorError(
            f"{path}, line {first_line - 1 + getattr(error, 'lineno', 1)}: not valid JSON "
            f"({getattr(error, 'msg', 'too deep')}). Give one whole object on each line, or one array of objects."
        ) from error
