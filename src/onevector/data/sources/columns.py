"""Which two columns hold the pair. Each way to choose is judged by the columns' names and by a sample of their rows."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import permutations
from typing import NamedTuple

from onevector.config.overrides import as_override
from onevector.config.schema import DataConfig
from onevector.data.checks import is_code
from onevector.data.languages import is_language, names_language
from onevector.data.recognising import fit
from onevector.data.slips import lengths_track
from onevector.errors import OnevectorError
from onevector.storage.text import BAD_BYTES

ROLES = (("source", "src"), ("target", "tgt", "trg"))  # by side
_GENERIC = {"text", "texts", "sentence", "sentences", "translation", "word", "words"}  # as in `text_en`
_HEADINGS = {*_GENERIC, *ROLES[0], *ROLES[1], "input", "output", "original", "column", "question", "answer"}
_ONE_WORD = re.compile(r"[A-Za-z_/.-]*[A-Za-z]")
_LIKE_A_HEADING = re.compile(r"([\w/()#%:.-]+ ){0,2}[\w/()#%:.-]*(?<!\.)")  # up to three words, and no sentence's end
_MOST_COLUMNS = 12  # that are tried or shown. The ways to choose two grow with the square.

Cells = Sequence[str]
Way = tuple[int, ...]  # the source's column and the target's, from 0. An echo has one.


def filled_columns(rows: Sequence[Cells]) -> list[list[str]]:
    """Each column's cells that are not blank."""
    return [[cell.strip() for cell in column if cell.strip()] for column in zip(*rows, strict=False)]


def _holds_text(cells: list[str]) -> bool:
    """And not ids, scores, attributions or one language's code."""
    is_one_language = len(set(cells)) == 1 and is_language(cells[0])
    return 2 * sum(map(is_code, cells)) < len(cells) and not is_one_language


def _holds_prose(cells: list[str]) -> bool:
    """And not single words, or a few labels that come again and again."""
    single_words = sum(bool(_ONE_WORD.fullmatch(cell)) for cell in cells)
    return _holds_text(cells) and 2 * single_words < len(cells) < 6 * len(set(cells))


def sentence_columns(rows: Sequence[Cells]) -> list[int]:
    """Single words and labels count only if there is nothing else."""
    columns = filled_columns(rows)
    prose = [column for column, cells in enumerate(columns) if _holds_prose(cells)]
    return prose if len(prose) > 1 else [column for column, cells in enumerate(columns) if _holds_text(cells)]


class _Sign(IntEnum):
    """How plainly a name says that its column is one side."""

    NONE = 0
    GENERIC = 1  # `text`, for an echo
    ROLE_WITHIN = 2  # `source_text`
    ROLE = 3  # `source`
    LANGUAGE = 4  # `English`, for `en`
    CODE = 5  # just as the config spells it, so that `pt_BR` beats `pt`


def by_name(names: Cells, rows: Sequence[Cells], data: DataConfig) -> Way | None:
    """The one way that data.columns or the names themselves give, if there is one."""
    sentences = sentence_columns(rows)
    passed_over = [] if data.columns else _labels_beside(sentences, rows, data)
    way = []
    for side in range(len(data.languages)):
        signs = {column: _sign(column, name.strip().lower(), side, data) for column, name in enumerate(names)}
        # A column of ids may have a language's code as its name, so sentences come first.
        ranks = {column: (column in sentences, sign) for column, sign in signs.items() if sign}
        best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) != 1 or best[0] in passed_over:
            return None
        way += best
    return tuple(way) if len(set(way)) == len(way) else None


def _labels_beside(sentences: list[int], rows: Sequence[Cells], data: DataConfig) -> list[int]:
    """Where other columns hold the sentences, `source` may name a web site and `target` an audience."""
    if len(sentences) < len(data.languages):
        return []
    return [
        column
        for column, cells in enumerate(filled_columns(rows))
        if column not in sentences and cells and (2 * len(set(cells)) <= len(cells) or not _holds_text(cells))
    ]


def _sign(column: int, name: str, side: int, data: DataConfig) -> _Sign:
    if data.columns:
        is_chosen = str(data.columns[side]).lower() == name or data.columns[side] == column + 1
        return _Sign.CODE if is_chosen else _Sign.NONE
    language, about = data.languages[side], subject(name)
    if about.replace("_", "-") == language.replace("_", "-"):
        return _Sign.CODE
    if names_language(about, language):
        return _Sign.LANGUAGE
    if name in ROLES[side]:
        return _Sign.ROLE
    if about in ROLES[side]:
        return _Sign.ROLE_WITHIN
    return _Sign.GENERIC if data.task == "echo" and name in _GENERIC else _Sign.NONE


def words_in_name(name: str) -> set[str]:
    return set(re.split(r"[\s._()/-]+", name.strip().lower())) - {""}


def subject(name: str) -> str:
    """What a name such as `text_en`, `pt_BR` or `French (France)` is about; nothing if it reads like a sentence."""
    without_brackets = re.sub(r"\(.*\)", "", name)
    for text in (name, without_brackets):
        words = words_in_name(text) - _GENERIC
        if len(words) == 1:
            return words.pop()
    with_script_or_region = r"[a-z]{2,3}([-_]([a-z]{4}|(?!id)[a-z]{2}))?"
    tag = re.fullmatch(with_script_or_region, name.strip().lower().rpartition(".")[2])
    return tag[0] if tag else ""


def score(way: Way, rows: Sequence[Cells], data: DataConfig) -> int:
    """A point for each side in its language, and against one in another. Two against lengths that do not track."""
    sides = [[row[column] for row in rows] for column in way]
    points = sum(map(fit, sides, data.languages))
    return points if lengths_track(list(zip(sides[0], sides[-1], strict=True))) else points - 2


class Choice(NamedTuple):
    way: Way | None  # the likeliest
    is_clear: bool


def by_content(rows: Sequence[Cells], data: DataConfig) -> Choice:
    columns = sentence_columns(rows)[:_MOST_COLUMNS]
    scores = {way: score(way, rows, data) for way in permutations(columns, len(data.languages))}
    if not scores:
        return Choice(None, False)
    best, *others = sorted(scores, key=lambda way: -scores[way])
    lead = scores[best] - scores[others[0]] if others else 1
    if len(columns) <= 2:  # with nothing against it, the source comes first
        is_in_order = best == tuple(columns[: len(best)])
        return Choice(best, is_in_order or lead > 1)
    if lead == 0:
        return Choice(None, False)
    return Choice(best, is_clear=scores[best] == len(best))  # each side is clearly in its language


def is_header(first: Cells, below: Sequence[Cells]) -> bool | None:
    """Of a first row whose names give no way. None if it might be either a header or a pair."""
    if not _is_short(first):
        return False
    columns = [(cell.strip(), column) for cell, *column in zip(first, *below, strict=False)]
    is_above_numbers = any(
        len(column) > 1 and all(map(is_code, column)) and not is_code(cell) for cell, column in columns
    )
    language_names = [cell for cell, column in columns if is_language(subject(cell)) and cell not in column]
    if is_above_numbers or len(language_names) > 1:
        return True
    has_heading = any(_is_heading(cell) for cell in first)
    stands_out = 5 * sum(map(_is_short, below)) < len(below)  # few other rows are as short
    return None if has_heading or stands_out else False


def _is_heading(cell: str) -> bool:
    words = set(re.findall("[a-z]+", cell.lower()))
    return bool(words) and words <= _HEADINGS


def _is_short(cells: Cells) -> bool:
    return all(_LIKE_A_HEADING.fullmatch(cell.strip()) for cell in cells)


def setting(way: Way, names: Cells | None, data: DataConfig) -> str:
    """The override that picks these columns: by name, where each has one of its own."""
    source, target = way[0], way[-1]
    plain = [name.strip().lower() for name in names or ()]
    if names and all(plain[i] and plain.count(plain[i]) == 1 and not plain[i].isdigit() for i in way):
        return as_override([*data.section, "columns"], [names[source].strip(), names[target].strip()])
    return f"{data.key('columns')}=[{source + 1},{target + 1}]"


def described(way: Way, names: Cells | None, data: DataConfig) -> str:
    parts = []
    for column, language in zip(way, data.languages, strict=True):
        name = f" ({names[column].strip()})" if names else ""
        parts.append(f"column {column + 1}{name} is read as '{language}'")
    return " and ".join(parts)


def ask(
    place: str,
    names: Cells | None,
    rows: Sequence[Cells],
    data: DataConfig,
    may_be_pair: bool = False,
    way: Way | None = None,
) -> OnevectorError:
    """Shows the first rows. It suggests a setting only if the sample and the names bear it out."""
    wanted = " and ".join(f"'{each}'" for each in data.columns or data.languages)
    problem = (
        f"expected {wanted}, but found {', '.join(names)[:200]}" if names else f"no header says where {wanted} are"
    )
    way = way or by_content(rows, data).way
    if way and not _names_contradict(way, names, data):
        advice = f"With {setting(way, names, data)}, {described(way, names, data)}."
        if may_be_pair:
            advice += f" If the first row is a pair and no header, set {setting(way, None, data)}."
    else:
        advice = (
            "Set data.source_lang and data.target_lang, or give the source's and target's numbers in "
            f"{data.key('columns')}."
        )
    shown = [names, *rows[:3]] if names else rows[:3]
    return OnevectorError("\n  ".join([f"{place}: {problem}. {advice} The first rows are:", *map(_shown, shown)]))


def _names_contradict(way: Way, names: Cells | None, data: DataConfig) -> bool:
    subjects = [subject(names[column]) for column in way] if names else []
    named = zip(subjects, data.languages, strict=False)
    return any(is_language(about) and not names_language(about, language) for about, language in named)


def _shown(row: Cells) -> str:
    cells = [f"({cell[1:]})" if cell.startswith(BAD_BYTES) else repr(cell[:30]) for cell in row[:_MOST_COLUMNS]]
    return "  ".join(f"{number}: {cell}" for number, cell in enumerate(cells, 1))
