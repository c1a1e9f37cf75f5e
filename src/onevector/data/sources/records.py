"""Parquet, Arrow, JSON Lines and JSON arrays: flat or nested records, as the rows of a table."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import ijson

from onevector.config.schema import DataConfig
from onevector.data.sources.columns import by_name
from onevector.data.sources.corpus import TableRow
from onevector.data.sources.tables import Table
from onevector.errors import OnevectorError, describe
from onevector.storage.text import BAD_BYTES, MAX_LINE, NOT_UTF8, open_text, read_lines

_FORMS = "Give one whole object on each line, or one array of objects."
_DEEPEST = 4  # levels of a record that become columns, as `translation.en` does
_TOO_LONG: dict[str, Any] = {}  # stands for a line that is not parsed


class Record(NamedTuple):
    number: int
    value: Any


def arrow_table(path: Path, data: DataConfig) -> Table:
    return _as_table(path, "row", _arrow_records(path), data)


def json_table(path: Path, data: DataConfig) -> Table:
    if _is_json_lines(path):
        return _as_table(path, "line", _line_records(path), data)
    return _as_table(path, "row", _array_records(path), data)


def _as_table(path: Path, unit: str, records: Iterator[Record], data: DataConfig) -> Table:
    """The first record's names are the header."""

    def rows() -> Iterator[TableRow]:
        names: list[str] = []
        for number, value in _unnested(records, data):
            if value is _TOO_LONG:
                yield TableRow(number, ["x" * (MAX_LINE + 1)])
                continue
            if not isinstance(value, dict):
                raise OnevectorError(f"{path}, {unit} {number}: expected an object. {_FORMS}")
            fields = _flatten(value)
            if not names:
                names = list(fields)
                yield TableRow(number, names)
            yield TableRow(number, [_cell(fields.get(name, ...)) for name in names])

    return Table(path, unit, rows(), has_names=True)


def _unnested(records: Iterator[Record], data: DataConfig) -> Iterator[Record]:
    """Where each record is a document with a list of pairs, such as the turns of a talk, those pairs."""
    first = list(islice(records, 1))
    key = _list_of_pairs(first[0].value, data) if first else None
    for number, value in chain(first, records):
        if key and isinstance(value, dict) and isinstance(value.get(key), list):
            yield from (Record(number, item) for item in value[key])
        else:
            yield Record(number, value)


def _list_of_pairs(record: Any, data: DataConfig) -> str | None:
    """The key of a list whose objects name the wanted columns, if the record itself does not name them."""

    def names_a_pair(value: Any) -> bool:
        return isinstance(value, dict) and by_name(list(_flatten(value)), [], data) is not None

    if not isinstance(record, dict) or names_a_pair(record):
        return None
    keys = [key for key, value in record.items() if isinstance(value, list) and value and names_a_pair(value[0])]
    return keys[0] if len(keys) == 1 else None


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST - 1:
            fields |= _flatten(value, f"{prefix}{key}.")
        else:
            fields[prefix + key] = value
    return fields


def _cell(value: Any) -> str:
    """What is not text gets a mark that is refused if its column is read, and a word for what it is."""
    if isinstance(value, str):
        return value
    if value is ...:
        return f"{BAD_BYTES}missing"
    if isinstance(value, list | dict):
        return f"{BAD_BYTES}nested"
    if isinstance(value, bytes | bool):
        return f"{BAD_BYTES}not text"
    is_nan = value != value
    return "" if value is None or is_nan else str(value)


def _arrow_records(path: Path) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        if path.suffix.lower() == ".arrow":
            batches = pyarrow.ipc.open_stream(path)
        else:
            batches = pyarrow.parquet.ParquetFile(path).iter_batches(4096)
        values = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from (Record(number, value) for number, value in enumerate(values, 1))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise OnevectorError(f"{path} is not a whole Parquet file ({describe(error)}). Copy it again.") from error


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(read_lines(path, MAX_LINE, keep_long=True), 1) if line.strip())


def _is_json_lines(path: Path) -> bool:
    """Whether each line is a record, and the file is not one value that holds them all."""
    with open_text(path) as stream:
        start = stream.read(MAX_LINE).lstrip("\ufeff \t\r\n")
    first_line, _, rest = start.partition("\n")
    if start.startswith("["):
        return False
    if rest.strip():
        return first_line.rstrip().endswith("}") or not start.startswith("{")
    return not re.search(r":\s*\[\s*\{", first_line)  # a single line, with no array of objects in it


def _line_records(path: Path) -> Iterator[Record]:
    for number, line in _filled_lines(path):
        try:
            yield Record(number, json.loads(line, strict=False) if len(line) <= MAX_LINE else _TOO_LONG)
        except (ValueError, RecursionError) as error:
            raise _not_json(path, number, getattr(error, "msg", "too deep")) from error


def _not_json(path: Path, line: int, problem: str) -> OnevectorError:
    return OnevectorError(f"{path}, line {line}: not valid JSON ({problem}). {_FORMS}")


def _array_records(path: Path) -> Iterator[Record]:
    """A record at a time, with only the next few in memory."""
    prefix = _prefix_of_records(path)
    with _json_stream(path) as stream:
        yield from (Record(number, value) for number, value in enumerate(ijson.items(stream, prefix), 1))


def _prefix_of_records(path: Path) -> str:
    """Where they are, as ijson names it: the file's own array, or else the longest array of objects in it."""
    lengths: Counter[str] = Counter()
    keys: dict[str, set[str]] = defaultdict(set)
    with _json_stream(path) as stream:
        for prefix, event, value in ijson.parse(stream):
            if (prefix, event) == ("", "start_array"):
                return "item"
            if prefix.endswith(".item") and ".item." not in prefix:
                if event == "start_map":
                    lengths[prefix] += 1
                elif event == "map_key":
                    keys[prefix].add(value)
    if not lengths:
        return ""  # the file is one record
    longest = max(lengths, key=lengths.__getitem__)
    if alike := [prefix.removesuffix(".item") for prefix in lengths if keys[prefix] == keys[longest]][1:]:
        raise OnevectorError(
            f"{path}: more arrays or objects follow its first array of records, under {', '.join(alike)}. "
            "Save each as a file of its own, such as train.json and test.json."
        )
    return longest


@contextmanager
def _json_stream(path: Path) -> Iterator["_JsonBytes"]:
    with open_text(path) as text:
        stream = _JsonBytes(path, text)
        try:
            yield stream
        except ijson.JSONError as error:
            raise _not_json(path, stream.line, describe(error).partition(": ")[2].rstrip(".")) from error


class _JsonBytes:
    """Text as ijson reads it. It gets a line at a time, so that an error's line is known."""

    _STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*"?)|NaN')

    def __init__(self, path: Path, text: TextIO):
        self.path = path
        self.text = text
        self.line = 0
        self._ended_a_line = True
        self._is_in_string = False

    def read(self, size: int) -> bytes:
        piece = self.text.readline(size)
        while piece.endswith(("\\", "N", "a")) and (more := self.text.read(1)):  # in the middle of an escape or NaN
            piece += more
        self.line += bool(piece) and self._ended_a_line
        self._ended_a_line = piece.endswith("\n") or (self._ended_a_line and not piece)
        if BAD_BYTES in piece:
            raise OnevectorError(f"{self.path}, line {self.line}: {NOT_UTF8}")
        return self._without_nan(piece.lstrip("\ufeff") if self.line == 1 else piece).encode()

    def _without_nan(self, piece: str) -> str:
        """Python and pandas write NaN for a missing value, though JSON has no such word."""
        reopened = '"' if self._is_in_string else ""
        quotes = piece.replace("\\\\", "").replace('\\"', "").count('"')
        self._is_in_string ^= quotes % 2 == 1
        if "NaN" not in piece:
            return piece
        return self._STRING_OR_NAN.sub(lambda found: found[1] or "null", reopened + piece)[len(reopened) :]
