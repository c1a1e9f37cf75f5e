"""The sentences in a JSON or JSON Lines file that is given for scoring. Its punctuation is never taken for text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from onevector.data.checks import is_code
from onevector.data.sources.names import suffix_of
from onevector.errors import OnevectorError, suggest

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ID_FIELDS = ("id", "custom_id", "idx", "index", "segment_id", "key")
_NO_RECORD = ("```", "#", "//")  # how a line begins that only fences the records, or comments on them
_DEEPEST = 6  # an API's answer is at response.body.choices.0.message.content


class Column(NamedTuple):
    """One field of every record."""

    texts: list[str | None]  # None where a record lacks it, or is broken
    ids: list[str] | None


def read_columns(path: Path, lines: list[str]) -> dict[str, Column] | None:
    """Every field that holds text, by its dotted name. None if the file is not JSON."""
    filled = [line for line in lines if line.strip() and not line.startswith(_NO_RECORD)]
    is_named_so = suffix_of(path) in _SUFFIXES
    if not filled or not (is_named_so or filled[0].lstrip().startswith(("{", "["))):
        return None
    whole = _parsed("\n".join(lines))
    records = [_parsed(line) for line in filled] if len(filled) > 1 or whole is None else [whole]
    if isinstance(whole, list | dict) and (columns := _columns_in(whole, "")) and _is_a_collection(whole, columns):
        return columns
    # In a text file, a line in quotation marks is a sentence, though it is JSON too.
    kinds = (dict, str) if is_named_so else (dict,)
    if 2 * sum(isinstance(record, kinds) for record in records) > len(records):
        return _columns_of(records, "", ids=None)
    if is_named_so:
        raise OnevectorError(
            f"{path} is named as JSON, but {_problem(lines)}. Mend it, or rename it if it is plain text."
        )
    return None


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    return None


def _problem(lines: list[str]) -> str:
    try:
        json.loads("\n".join(lines), strict=False)
    except json.JSONDecodeError as error:
        return f"line {error.lineno} is not valid ({error.msg})"
    except RecursionError:
        return "it is nested too deeply"
    return "it holds no list of sentences"


def _is_a_collection(whole: list | dict, columns: dict[str, Column]) -> bool:
    """A lone object with a few fields is one record, and not a mapping of ids to sentences."""
    return isinstance(whole, list) or "" not in columns or len(whole) > 4


def _columns_in(value: Any, name: str, depth: int = 0) -> dict[str, Column]:
    """Of the largest collection in a value: a list of records, or a mapping of ids to records."""
    if not isinstance(value, list | dict) or not value or depth > _DEEPEST:
        return {}
    if isinstance(value, list):
        return _columns_of(value, name, ids=None)
    found: dict[str, Column] = {}
    for key, child in value.items():
        found |= _columns_in(child, _dotted(name, key), depth + 1)
    if len(value) > max((len(column.texts) for column in found.values()), default=0):
        return _columns_of(list(value.values()), name, ids=list(value))
    longest = max(len(column.texts) for column in found.values())
    return {field: column for field, column in found.items() if len(column.texts) == longest}


def _dotted(name: str, key: object) -> str:
    return f"{name}.{key}" if name and key != "" else f"{name}{key}"


def _fields(record: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(record, dict | list) and depth <= _DEEPEST:
        for key, child in record.items() if isinstance(record, dict) else enumerate(record[:4]):
            yield from _fields(child, _dotted(name, key), depth + 1)
    else:
        yield name, record


def _columns_of(records: list[Any], name: str, ids: list[str] | None) -> dict[str, Column]:
    rows = [dict(_fields(record)) for record in records]
    ids = ids or _ids_in(rows)
    fields = dict.fromkeys(field for row in rows[:1000] for field, value in row.items() if isinstance(value, str))
    columns = {}
    for field in fields:
        texts = [value if isinstance(value := row.get(field), str) else None for row in rows]
        columns[_dotted(name, field)] = Column(texts, ids)
    return columns


def _ids_in(rows: list[dict[str, Any]]) -> list[str] | None:
    for field in _ID_FIELDS:
        ids = [str(row[field]) for row in rows if field in row]
        if len(set(ids)) == len(rows):
            return ids
    return None


def _holds_sentences(column: Column) -> bool:
    """And not ids, a label that comes again and again, or an error that a few records have."""
    texts = [text for text in column.texts if text and text.strip()]
    is_label = len(texts) > 3 and 4 * len(set(texts)) <= len(texts) and all(len(text.split()) <= 3 for text in texts)
    return 3 * len(texts) > len(column.texts) and 2 * sum(map(is_code, texts)) <= len(texts) and not is_label


def choose_field(path: Path, columns: dict[str, Column], asked: str | None, others: Sequence[Sequence[str]]) -> str:
    """The one that is `asked` for, or else the only one with sentences that are not those of `others`."""
    if asked is not None:
        if asked not in columns:
            raise OnevectorError(f"{path} has no field '{asked}' with text. {suggest(asked, columns)}")
        return asked
    fields = [field for field, column in columns.items() if _holds_sentences(column)] or list(columns)
    if not fields:
        raise OnevectorError(f"{path} is JSON, but none of its fields holds text. Check that this is the right file.")
    for other in others:
        known = {line.strip() for line in other}
        fields = [field for field in fields if not _repeats(columns[field], known)] or fields
    if len(fields) > 1:
        raise OnevectorError(
            f"{path} has text under {', '.join(fields[:12])}. Name the field after the file, as in {path}#{fields[-1]}."
        )
    return fields[0]


def _repeats(column: Column, known: set[str]) -> bool:
    """Whether it is that other text again. A system's output has some lines right, but never nearly all."""
    return sum((text or "").strip() in known for text in column.texts) >= 0.95 * len(column.texts)
