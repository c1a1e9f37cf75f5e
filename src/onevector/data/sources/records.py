"""Parquet and JSON Lines: flat or nested records."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig
from onevector.data.sources.columns import described, find_columns, missing_columns
from onevector.data.sources.corpus import Notes
from onevector.errors import OnevectorError, describe
from onevector.storage.text import MAX_ROW, Pair, read_lines


def record_pairs(records: Iterable[tuple[int, Any]], data: DataConfig, place: str, notes: Notes) -> Iterator[Pair]:
    """Pairs from numbered records. `place` reads like `train.jsonl, line`."""
    names: list[str] | None = None
    for number, record in records:
        if not isinstance(record, dict):
            raise OnevectorError(
                f'{place} {number}: expected one object a line, like {{"{data.source_lang}": "...", '
                f'"{data.target_lang}": "..."}}. Save the file as JSON Lines.'
            )
        fields = _flatten(record)
        if names != list(fields):
            names = list(fields)
            if not (columns := find_columns(names, data, f"{place} {number}")):
                raise missing_columns(names, data, f"{place} {number}")
            if (text := described(columns, names, data)) not in notes.columns[:20]:
                notes.columns[20:] = [text]
        source, target = (_sentence(fields[names[i]], f"{place} {number}", names[i]) for i in columns or ())
        yield source, target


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
    return "" if value is None else str(value)


def read_parquet(path: Path, data: DataConfig, notes: Notes) -> Iterator[Pair]:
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


def read_json_lines(path: Path, data: DataConfig, notes: Notes) -> Iterator[Pair]:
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

    yield from record_pairs(records(), data, f"{path}, line", notes)
    yield from [("x" * MAX_ROW,) * 2] * too_long  # for the caller to count as over-long
