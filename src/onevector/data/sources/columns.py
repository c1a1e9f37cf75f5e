"""Which two columns hold the pair. Each way to choose is judged by the columns' names and by a sample of their rows."""

import re
from collections.abc import Sequence
from itertools import permutations

from onevector.config.overrides import as_override
from onevector.config.schema import DataConfig
from onevector.data.checks import is_code, lengths_track
from onevector.data.languages import fit, is_language, names_language
from onevector.errors import OnevectorError

_ROLES = (("source", "src"), ("target", "tgt", "trg"))
_LABELS = {"text", "texts", "sentence", "sentences", "translation", "word", "words"}  # as in `text_en`
_HEADINGS = {*_LABELS, *_ROLES[0], *_ROLES[1], "input", "output", "original", "column", "question", "answer"}

Cells = Sequence[str]
Way = tuple[int, ...]  # the source's column and the target's, from 0. An echo has one.


def sentence_columns(rows: Sequence[Cells]) -> list[int]:
    """Not those of ids, scores or attributions. Single words and a few labels count only if there is nothing else."""
    texts, prose = [], []
    for i, column in enumerate(zip(*rows, strict=False)):
        cells = [cell.strip() for cell in column if cell.strip()]
        if 2 * sum(map(is_code, cells)) < len(cells) and not (len(set(cells)) == 1 and is_language(cells[0])):
            words = sum(bool(re.fullmatch(r"[A-Za-z_/.-]*[A-Za-z]", cell)) for cell in cells)
            texts.append(i)
            prose += [i] if 2 * words < len(cells) < 6 * len(set(cells)) else []
    return prose if len(prose) > 1 else texts


def by_name(names: Cells, rows: Sequence[Cells], data: DataConfig) -> Way | None:
    """The one way that data.columns or the names themselves give, if there is one."""
    texts, way = sentence_columns(rows), []
    for side in range(len(data.languages)):
        ranks = [_rank(i, name.strip().lower(), side, data) for i, name in enumerate(names)]
        # A column of ids may have a language's code as its name, so sentences come first.
        ranks = [rank and rank + 10 * (i in texts) for i, rank in enumerate(ranks)]
        way += [ranks.index(max(ranks))] if max(ranks) and ranks.count(max(ranks)) == 1 else []
    return tuple(way) if len(set(way)) == len(data.languages) else None


def _rank(column: int, name: str, side: int, data: DataConfig) -> int:
    """How plainly a name says that its column is this side. 0 is not at all."""
    if data.columns:
        return int(str(data.columns[side]).lower() == name or data.columns[side] == column + 1)
    language, subject = data.languages[side], _subject(name)
    signs = [data.task == "echo" and name in _LABELS, subject in _ROLES[side], name in _ROLES[side]]
    signs += [names_language(subject, language), subject.replace("_", "-") == language.replace("_", "-")]
    return max((rank for rank, sign in enumerate(signs, 1) if sign), default=0)


def _subject(name: str) -> str:
    """What a name such as `text_en`, `pt_BR` or `French (France)` is about; nothing if it reads like a sentence."""
    for text in (name, re.sub(r"\(.*\)", "", name)):
        if len(words := set(re.split(r"[\s._()/-]+", text)) - {"", *_LABELS}) == 1:
            return words.pop()
    tag = re.fullmatch(r"[a-z]{2,3}([-_]([a-z]{4}|(?!id)[a-z]{2}))?", name.rpartition(".")[2])
    return tag[0] if tag else ""


def score(way: Way, rows: Sequence[Cells], data: DataConfig) -> int:
    """A point for each side in its language, and against one in another. Two against lengths that do not track."""
    fits = (fit([row[i] for row in rows], language) for i, language in zip(way, data.languages, strict=True))
    return sum(fits) - 2 * (not lengths_track([(row[way[0]], row[way[-1]]) for row in rows]))


def by_content(rows: Sequence[Cells], data: DataConfig) -> tuple[Way | None, bool]:
    """The likeliest way, if there is one, and whether it is clearly right."""
    columns = sentence_columns(rows)[:12]
    scores = {way: score(way, rows, data) for way in permutations(columns, len(data.languages))}
    if not (ranked := sorted(scores, key=lambda way: -scores[way])):
        return None, False
    lead = scores[ranked[0]] - scores[ranked[1]] if ranked[1:] else 1
    if len(columns) <= 2:  # with nothing against it, the source comes first
        return ranked[0], ranked[0] == tuple(columns)[: len(ranked[0])] or lead > 1
    return ranked[0] if lead else None, lead > 0 and scores[ranked[0]] == len(ranked[0])


def is_header(first: Cells, below: Sequence[Cells]) -> bool | None:
    """Of a first row whose names give no way. None if it might be either a header or a pair."""
    if not _is_short(first):
        return False
    columns = [(cell.strip(), column) for cell, *column in zip(first, *below, strict=False)]
    above_numbers = any(column[1:] and all(map(is_code, column)) and not is_code(cell) for cell, column in columns)
    if above_numbers or sum(is_language(_subject(cell.lower())) and cell not in own for cell, own in columns) > 1:
        return True
    has_heading = any(set(re.findall("[a-z]+", cell.lower()) or [""]) <= _HEADINGS for cell in first)
    return None if has_heading or 5 * sum(map(_is_short, below)) < len(below) else False


def _is_short(cells: Cells) -> bool:
    """Up to three words in each, and no sentence's punctuation."""
    return all(re.fullmatch(r"([\w/()#%:.-]+ ){0,2}[\w/()#%:.-]*(?<!\.)", cell.strip()) for cell in cells)


def setting(way: Way, names: Cells | None) -> str:
    """The override that picks these columns: by name, where each has one of its own."""
    own = [name.strip().lower() for name in names or ()]
    if names and all(own[i] and own.count(own[i]) == 1 and not own[i].isdigit() for i in way):
        return as_override(["data", "columns"], [names[way[0]].strip(), names[way[-1]].strip()])
    return f"data.columns=[{way[0] + 1},{way[-1] + 1}]"


def described(way: Way, names: Cells | None, data: DataConfig) -> str:
    return " and ".join(
        f"column {i + 1}{f' ({names[i].strip()})' if names else ''} is read as '{language}'"
        for i, language in zip(way, data.languages, strict=True)
    )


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
    way = way or by_content(rows, data)[0]
    found = ", ".join(names or ())[:200]
    problem = f"expected {wanted}, but found {found}" if names else f"no header says where {wanted} are"
    advice = "Set data.source_lang and data.target_lang, or give the source's and target's numbers in data.columns."
    subjects = [(_subject(names[i].strip().lower()), own) for i, own in zip(way or (), data.languages) if names]  # noqa: B905
    if way and all(names_language(subject, own) or not is_language(subject) for subject, own in subjects):
        advice = f"With {setting(way, names)}, {described(way, names, data)}."
        advice += f" If the first row is a pair and no header, set {setting(way, None)}." * may_be_pair
    shown = [names, *rows[:3]] if names else rows[:3]
    lines = ("  ".join(f"{i}: {cell[:30]!r}" for i, cell in enumerate(row[:12], 1)) for row in shown)
    return OnevectorError("\n  ".join([f"{place}: {problem}. {advice} The first rows are:", *lines]))
