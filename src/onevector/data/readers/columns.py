"""Which two columns of a table or record hold the sentence pair."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onevector.config.schema import DataConfig
from onevector.data.languages import code_of
from onevector.errors import OnevectorError
from onevector.storage.text import Pair

_ROLES = (("source", "src"), ("target", "tgt", "trg"))


def find_columns(names: Sequence[str], data: DataConfig, place: str) -> tuple[int, int] | None:
    """The positions of the source and target among column names, or None if they are not both there."""
    names = [name.strip().lower() for name in names]
    if data.columns:
        found = [
            [i for i, name in enumerate(names) if wanted == i + 1 or str(wanted).lower() == name]
            for wanted in data.columns
        ]
    else:
        found = [_of_language(names, language) for language in (data.source_lang, data.target_lang)]
        if not all(found):
            found = [[i for i, name in enumerate(names) if _words(name) & set(role)] for role in _ROLES]
            found = [[i for i in hits if names[i] in role] or hits for hits, role in zip(found, _ROLES, strict=True)]
    if not all(found) or found[0] == found[1]:
        return None
    for hits in found:
        if len(hits) > 1:
            raise OnevectorError(
                f"{place}: the columns {', '.join(names[i] for i in hits)} could be the same side. "
                "Choose with data.columns=[SOURCE,TARGET], by name or number."
            )
    return found[0][0], found[1][0]


def _words(name: str) -> set[str]:
    """The words of a column name such as `text_en`, or none if it reads like a sentence."""
    words = re.split(r"[\s._()-]+", name.strip("()"))
    labels = {"text", "sentence", "sentences", "translation", "words"}
    return set(words) - labels if len(set(words) - labels) == 1 else set()


def _of_language(names: list[str], language: str) -> list[int]:
    exact = [i for i, name in enumerate(names) if name.rpartition(".")[2] == language]
    code = code_of(language)
    return exact or [
        i
        for i, name in enumerate(names)
        if any(word == language or (code and code_of(word) == code) for word in _words(name) | {name})
    ]


def missing_columns(names: Iterable[str], data: DataConfig, place: str) -> OnevectorError:
    source, target = data.columns or (data.source_lang, data.target_lang)
    return OnevectorError(
        f"{place}: expected '{source}' and '{target}', but found {', '.join(names)[:200] or 'nothing'}. "
        "Set data.source_lang and data.target_lang, or data.columns=[SOURCE,TARGET]."
    )


def record_pairs(records: Iterable[tuple[int, Any]], data: DataConfig, place: str) -> Iterator[Pair]:
    """Pairs from numbered flat or nested records. `place` reads like `train.jsonl, line`."""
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
            columns = find_columns(names, data, f"{place} {number}")
        if columns is None:
            raise missing_columns(names, data, f"{place} {number}")
        source, target = (_sentence(fields[names[i]], f"{place} {number}", names[i]) for i in columns)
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
