"""Which two columns of a table or record hold the sentence pair."""

import re
from collections.abc import Iterable, Sequence

from onevector.config.schema import DataConfig
from onevector.config.tree import as_override
from onevector.data.languages import is_language, names_language
from onevector.data.sources.corpus import Notes
from onevector.errors import OnevectorError

_ROLES = (("source", "src"), ("target", "tgt", "trg"))
_LABELS = {"text", "texts", "sentence", "sentences", "translation", "word", "words"}  # as in `text_en`
_OTHER_LABELS = {"input", "output", "original", "translated", "reference", "column", "col", "question", "answer"}


def find_columns(names: Sequence[str], data: DataConfig, place: str) -> tuple[int, int] | None:
    """The positions of the source and target among column names, or None if they are not both there."""
    names = [name.strip().lower() for name in names]
    if data.task == "echo":
        wanted = str(data.columns[0]).lower() if data.columns else None
        hits = [i for i, name in enumerate(names) if wanted in (name, str(i + 1))]
        if not wanted:
            hits = _of_language(names, data.source_lang) or [
                i for i, n in enumerate(names) if n in {*_LABELS, *_ROLES[0]}
            ]
        return (hits[0], hits[0]) if hits else None
    if data.columns:
        found = [
            [i for i, name in enumerate(names) if wanted == i + 1 or str(wanted).lower() == name]
            for wanted in data.columns
        ]
    else:
        found = [_of_language(names, language) for language in (data.source_lang, data.target_lang)]
        if not all(found):
            found = [[i for i, name in enumerate(names) if _subject(name) in role] for role in _ROLES]
            found = [[i for i in hits if names[i] in role] or hits for hits, role in zip(found, _ROLES, strict=True)]
    if not all(found) or found[0] == found[1]:
        return None
    for hits in found:
        if len(hits) > 1:
            raise OnevectorError(
                f"{place}: the columns {', '.join(names[i] for i in hits)} could be the same side. "
                f"Choose by name or number, as in data.columns=[{found[0][0] + 1},{found[1][0] + 1}]."
            )
    return found[0][0], found[1][0]


def _subject(name: str) -> str:
    """What a name such as `text_en`, `pt_BR` or `French (France)` is about; nothing if it reads like a sentence."""
    for text in (name, re.sub(r"\(.*\)", "", name)):
        words = [word for word in re.split(r"[\s._()/-]+", text.lower()) if word and word not in _LABELS]
        if len(set(words)) == 1:
            return words[0]
    is_tag = re.fullmatch(r"[a-z]{2,3}[-_]([a-z]{4}|(?!id)[a-z]{2})", last := name.lower().rpartition(".")[2])
    return last if is_tag else ""


def _of_language(names: list[str], language: str) -> list[int]:
    exact = [
        i for i, name in enumerate(names) if name.rpartition(".")[2].replace("_", "-") == language.replace("_", "-")
    ]
    return exact or [i for i, name in enumerate(names) if _subject(name) and names_language(_subject(name), language)]


def _is_label(cell: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w/()-]*( [\w/()-]+){0,2}", cell.strip()))


def names_languages(cells: Sequence[str]) -> bool:
    """Whether a row is a header of languages, ours or not."""
    subjects = {_subject(cell.strip()) for cell in cells if _is_label(cell)} - {""}
    return (
        sum(
            is_language(subject) or bool(re.fullmatch("[a-z]{2}", subject) and subject in cells) for subject in subjects
        )
        > 1
    )


def may_be_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a first row that is not understood reads more like column names than like a sentence pair."""
    if not all(_is_label(cell) for cell in cells if cell.strip()):
        return False
    known = {*_LABELS, *_OTHER_LABELS, *_ROLES[0], *_ROLES[1]}
    for words in (set(re.findall(r"[^\W\d_]+", cell.lower())) for cell in cells):
        if words & known and all(map(is_language, words - known)):
            return True
    # Else only if it is unlike the rows below: bare words above sentences.
    bare = all(re.fullmatch(r"[a-z_][a-z\d_]*", cell.strip()) for cell in cells if cell.strip())
    has_language = any(is_language(cell) for cell in cells if len(cell.strip()) > 3 and " " not in cell.strip())
    return (bare or has_language) and 2 * sum(all(" " not in cell.strip() for cell in row) for row in below) < len(
        below
    )


def setting(columns: Sequence[int], names: Sequence[str] | None) -> str:
    """The override that picks these columns: by name where they have names."""
    if names is None:
        return f"data.columns=[{columns[0] + 1},{columns[1] + 1}]"
    return as_override(["data", "columns"], [names[i].strip() for i in columns])


def note_columns(columns: tuple[int, int], names: Sequence[str] | None, data: DataConfig, notes: Notes) -> str:
    """Leave the remedies for a wrong choice of columns, and describe this one."""
    notes.to_swap, notes.to_choose = f"Set {setting(columns[::-1], names)}.", "data.columns picks the columns."
    sides = dict(zip(columns, (data.source_lang, data.output_lang), strict=True))
    return " and ".join(
        f"column {i + 1}{f' ({names[i].strip()})' if names else ''} is read as '{lang}'" for i, lang in sides.items()
    )


def missing_columns(names: Iterable[str], data: DataConfig, place: str) -> OnevectorError:
    source, target = data.columns or (data.source_lang, data.target_lang)
    return OnevectorError(
        f"{place}: expected '{source}' and '{target}', but found {', '.join(names)[:200] or 'nothing'}. "
        "Set data.source_lang and data.target_lang, or name the source's and the target's columns, as in "
        "data.columns=[1,2]."
    )
