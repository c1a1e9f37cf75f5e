"""CSV and TSV as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, permutations
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.languages import direction, is_language, names_language
from onevector.data.sources.columns import (
    find_columns,
    may_be_header,
    missing_columns,
    names_languages,
    note_columns,
    setting,
)
from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_ROW, read_lines

_SAMPLE_LINES = 200
_HEADER_ROWS = 10  # how far down a header may stand, below titles
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NOT_A_SENTENCE = re.compile(r"[\W\d_]*|CC[- ]BY.*")  # ids, scores, and Tatoeba's attribution

Cells = tuple[int, list[str]]  # a row, with its line number


def read_table(path: Path, data: DataConfig, notes: Notes, tabs: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    sample = list(islice(_lines(path, tabs), _SAMPLE_LINES))
    delimiter = "\t" if tabs and any("\t" in line for line in sample) else _delimiter(path, sample)
    rows = _rows(path, delimiter, notes, tabs)
    head = list(islice(rows, _SAMPLE_LINES))
    start, width, (source, target), header = _layout(path, head, data)
    skipped = (
        f"; lines 1 to {head[start][0] - 1} are not pairs" if 0 < start < len(head) and start > bool(header) else ""
    )
    read = note_columns((source, target), header, data, notes)
    notes.columns.append(f"{path.name}{'' if header else ' has no header'}: {read}{skipped}")
    for number, cells in chain(head[start:], rows):
        if len(cells[0]) > MAX_ROW:
            yield number, (cells[0], cells[0])  # for the caller to drop as over-long
        elif cells == header:  # where two files were joined
            notes.dropped["a repeated header"] += 1
        elif len(cells) <= max(source, target) or _filled(cells[width:]):
            raise OnevectorError(
                f"{path}, line {number}: {len(cells)} columns where other rows have {width}. "
                f"Fix the row: keep one pair a row, and quote or remove a stray {delimiter!r}."
            )
        else:
            yield number, (cells[source], cells[target])


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _lines(path: Path, tabs: bool) -> Iterator[str]:
    """An over-long line comes back as one long cell. TSV has no quoting, so there a lone CR is part of the text."""
    for line in read_lines(path, MAX_ROW, keep_long=True, any_ending=not tabs):
        yield "x" * (MAX_ROW + 1) if len(line) > MAX_ROW else line.replace("\r", " ")


def _rows(path: Path, delimiter: str, notes: Notes, tabs: bool) -> Iterator[Cells]:
    """The rows that are not empty."""
    quoted = delimiter != "\t" or _quotes_are_syntax(_lines(path, tabs))
    lines, number, joins = (line + "\n" for line in _lines(path, tabs)), 1, 0
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    try:
        for cells in reader:
            # In prose, a space follows a comma.
            holds_rows = any("\n" in cell and re.search(rf"{re.escape(delimiter)}\S", cell) for cell in cells)
            if reader.line_num > number and holds_rows and (joins := joins + 1) <= 3:
                notes.warnings.append(
                    f"{path}, line {number}: a quotation mark joins lines {number} to {reader.line_num} into one row. "
                    'If it is a stray one, quote its whole cell and double the mark ("").'
                )
            if _filled(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise OnevectorError(
            f"{path}, line {number}: a quotation mark opens a cell and does not close it ({error}). "
            'Quote the whole cell and double the marks inside it ("").'
        ) from error


def _delimiter(path: Path, sample: list[str]) -> str:
    """The delimiter that splits the most lines into the same number of cells."""
    agreeing = {}
    for delimiter in ",;\t|":
        rows = (next(csv.reader([line], delimiter=delimiter)) for line in sample if line)
        agreeing[delimiter] = max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)
    best, second = sorted(agreeing, key=lambda delimiter: -agreeing[delimiter])[:2]
    if agreeing[best] and agreeing[best] == agreeing[second]:
        raise OnevectorError(
            f"{path}, line 1: both {best!r} and {second!r} could separate the columns. Add a header row."
        )
    return best


def _quotes_are_syntax(lines: Iterator[str]) -> bool:
    """Quotes in TSV are plain text, unless the whole file shows that a spreadsheet has wrapped cells in them."""
    quoted, sentences, doubled, follows_commas = 0, 0, False, True
    for cell in (cell for line in lines if "\t" in line for cell in line.split("\t")):
        if '"' in cell and not _QUOTED.fullmatch(cell):
            return False
        quoted, sentences = quoted + ('"' in cell), sentences + (not _NOT_A_SENTENCE.fullmatch(cell))
        doubled, follows_commas = doubled or '""' in cell[1:-1], follows_commas and ('"' in cell) == ("," in cell)
    return quoted > 0 and (quoted >= sentences or doubled or follows_commas)


def _layout(path: Path, head: list[Cells], data: DataConfig) -> tuple[int, int, tuple[int, int], list[str] | None]:
    """The index of the first row of data, the table's width, the source and target columns, and the header."""
    fewest = 1 if data.task == "echo" else 2
    table = [(index, number, cells) for index, (number, cells) in enumerate(head) if _filled(cells) >= fewest]
    if not table:
        raise OnevectorError(
            f"{path}, line 1: no row has two columns. Put a sentence and its translation on each row, or name two "
            f"line-aligned files, as in 'data.files.train=[[train.{data.source_lang}, train.{data.target_lang}]]'."
        )
    width = Counter(len(cells) for _, _, cells in table).most_common(1)[0][0]
    rows = [cells for _, _, cells in table if len(cells) == width]
    texts = [i for i in range(width) if _holds_sentences([row[i] for row in rows])]
    numbered = data.columns and all(isinstance(column, int) for column in data.columns)
    for index, number, cells in table[: 0 if numbered else _HEADER_ROWS]:
        columns = find_columns(cells, data, f"{path}, line {number}")
        if columns and not (rows[1:] and all(row[i : i + 1] == [cells[i]] for row in rows for i in columns)):
            line, above = head[index - 1]
            pair_above = index and line == number - 1 and len(above) == len(cells)
            if pair_above and not data.columns and not any(_NOT_A_SENTENCE.fullmatch(above[i]) for i in columns):
                raise OnevectorError(
                    f"{path}, line {number}: this may be a header, but the row above it looks like a pair. If every "
                    f"row is a pair, set {setting(columns, None)}. If it is the header, set {setting(columns, cells)}."
                )
            return index + 1, max(width, len(cells)), columns, cells

    start, number, cells = table[0]
    place = f"{path}, line {number}"
    # A word above a column of numbers can only be a heading.
    others = [i for i in range(width) if i not in texts and len(cells) == width and cells[i] != rows[-1][i]]
    has_header = bool(rows[2:] and texts) and any(_holds_sentences([cells[i]]) for i in others)
    if numbered and (columns := find_columns(cells, data, place)):
        named = names_languages(cells) or find_columns(cells, data.model_copy(update={"columns": None}), place)
        has_header = has_header or bool(named and set(columns) <= set(texts) and cells[:2] != rows[-1][:2])
        return start + has_header, width, columns, cells if has_header else None
    if data.columns or (names_languages(cells) and len(texts) == width):
        raise missing_columns(cells, data, place)
    if data.task == "echo" and len(texts) == 1:
        return start + has_header, width, (texts[0], texts[0]), cells if has_header else None

    def order(columns: tuple[int, ...]) -> int:
        return direction([[row[i] for row in rows] for i in columns], [data.source_lang, data.target_lang])

    likely = max(permutations(texts[:6], 2), key=order, default=(0, min(1, width - 1)))
    if has_header or (len(texts) == 2 and len(cells) == width and may_be_header(cells, rows[1:])):
        as_pair = "" if has_header else f" If it is a pair, set {setting(likely, None)}."
        raise OnevectorError(
            f"{place}: '{', '.join(cells)}' seems to be a header, but names no languages. Name the source's column "
            f"and then the target's, as in {setting(likely, cells)}.{as_pair}"
        )
    if len(texts) != 2 or (_name_says_reversed(path, data) and not order(likely)):
        likely = likely[::-1] if len(texts) == 2 else likely
        raise OnevectorError(
            f"{place}: no header says which columns hold '{data.source_lang}' and '{data.target_lang}'. Add one, or "
            f"give their numbers: {setting(likely, None)} reads column {likely[0] + 1} as '{data.source_lang}'."
        )
    return start, width, (texts[0], texts[1]), None


def _holds_sentences(column: list[str]) -> bool:
    """Not ids, scores, attributions, or one language code on every row. The first cell may be a heading."""
    if column[1:] and len(set(column)) == 1 and is_language(column[0]):
        return False
    return not all(map(_NOT_A_SENTENCE.fullmatch, column[1:] or column))


def _name_says_reversed(path: Path, data: DataConfig) -> bool:
    """As `fr-en.tsv` does for English to French. It counts only where the text itself cannot tell."""
    words = re.findall("[a-z]+", f"{path.parent.name}/{path.name.partition('.txt')[0]}".lower())
    languages = data.source_lang, data.target_lang
    sides = [side for word in words for side, language in enumerate(languages) if names_language(word, language)]
    return sides[-2:] == [1, 0] or (sides == [0] and names_language(data.target_lang, "en"))  # as Tatoeba names files
