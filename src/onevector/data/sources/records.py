"""Parquet, Arrow, JSON Lines and JSON arrays: flat or nested records."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from onevector.data.sources.corpus import Numbered
from onevector.errors import OnevectorError, describe
from onevector.storage.text import MAX_ROW, open_text, read_lines

_ARRAY = re.compile(r'\ufeff?\s*(\{[^\[\]{}]*"\s*:\s*(?=\[\s*\{)(?![^\n]*\}\s*\n\{))?\[')  # bare, or under one key
_BETWEEN, _DECODER = re.compile(r"\s*,?\s*"), json.JSONDecoder(strict=False)
_TOO_LONG: dict[str, Any] = {}  # stands for a line that is not parsed
_FORMS = "Give one whole object on each line, or one array of objects."


def record_rows(path: Path, is_json: bool) -> tuple[str, Iterator[Numbered]]:
    """What its records are counted in; and as rows, the first record's names and then each one's values."""
    unit, records = _json(path) if is_json else ("row", enumerate(_arrow(path), 1))

    def rows() -> Iterator[Numbered]:
        names: list[str] = []
        for number, record in records:
            if not isinstance(record, dict):
                raise OnevectorError(f"{path}, {unit} {number}: expected an object. {_FORMS}")
            fields = _flatten(record)
            if not names and record is not _TOO_LONG:
                yield number, (names := list(fields))
            yield number, ["x" * (MAX_ROW + 1)] if record is _TOO_LONG else [_text(fields.get(n, [])) for n in names]

    return unit, rows()


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in record.items():
        is_nested = isinstance(value, dict) and prefix.count(".") < 3
        fields |= _flatten(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return fields


def _text(value: Any) -> str:
    if isinstance(value, list | dict | bytes | bool):
        return "\ud800"  # which is refused if this column is read
    return "" if value is None or value != value else str(value)  # NaN is unequal to itself


def _arrow(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        is_parquet = path.suffix.lower() != ".arrow"
        for batch in (
            pyarrow.parquet.ParquetFile(path).iter_batches(4096) if is_parquet else pyarrow.ipc.open_stream(path)
        ):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise OnevectorError(f"{path} is not a whole Parquet file ({describe(error)}). Copy it again.") from error


def _json(path: Path) -> tuple[str, Iterator[tuple[int, Any]]]:
    with open_text(path) as stream:
        if opening := _ARRAY.match(stream.read(MAX_ROW)):
            return "row", _array(path, opening.end())
    lines = ((number, line) for number, line in enumerate(read_lines(path, MAX_ROW, True), 1) if line.strip())
    return "line", ((n, _parse(line, None, path, n)[0] if len(line) <= MAX_ROW else _TOO_LONG) for n, line in lines)


def _array(path: Path, at: int) -> Iterator[tuple[int, Any]]:
    """A record at a time, with only the next few in memory."""
    with open_text(path) as stream:
        text, line = stream.read(2 * MAX_ROW), 1
        for number in count(1):
            if at > MAX_ROW:
                text, at, line = text[at:] + stream.read(at), 0, line + text.count("\n", 0, at)
            at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
            if text[at : at + 1] == "]":
                break
            record, at = _parse(text, at, path, line)
            yield number, record
        if re.search(r"[\[{]", text[at:]):
            raise OnevectorError(f"{path}: more arrays or objects follow its first array of records. {_FORMS}")


def _parse(text: str, at: int | None, path: Path, first_line: int) -> tuple[Any, int]:
    """The value that starts `at` and where it ends, or else the whole text's."""
    try:
        return (_DECODER.decode(text), 0) if at is None else _DECODER.raw_decode(text, at)
    except (ValueError, RecursionError) as error:
        line, problem = first_line - 1 + getattr(error, "lineno", 1), getattr(error, "msg", "too deep")
        raise OnevectorError(f"{path}, line {line}: not valid JSON for a corpus ({problem}). {_FORMS}") from error
