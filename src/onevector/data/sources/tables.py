"""CSV and TSV as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.languages import default_unit, names_language, script_in, script_of
from onevector.data.sources.columns import described, find_columns, may_be_header, missing_columns, names_languages
from onevector.data.sources.corpus import Notes
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_ROW, Pair, read_lines

_SAMPLE_LINES = 200
_HEADER_ROWS = 10  # how far down a header may stand, below titles
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NOT_A_SENTENCE = re.compile(r"[\d\s.,:/+-]*|CC[- ]BY.*")  # ids, scores, and Tatoeba's attribution

Row = tuple[int, list[str]]  # line number, cells


def read_table(path: Path, data: DataConfig, notes: Notes, tabs: bool) -> Iterator[Pair]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    sample = list(islice(_lines(path), _SAMPLE_LINES))
    delimiter = "\t" if tabs and any("\t" in line for line in sample) else _delimiter(path, sample)
    rows = _rows(path, delimiter, notes)
    head = list(islice(rows, _SAMPLE_LINES))
    start, width, (source, target), header = _layout(path, head, data)
    skipped = (
        f"; lines 1 to {head[start][0] - 1} are not pairs" if 0 < start < len(head) and start > bool(header) else ""
    )
    notes.columns.append(
        f"{path.name}{'' if header else ' has no header'}: {described((source, target), header, data)}{skipped}"
    )
    for number, cells in chain(head[start:], rows):
        if len(cells[0]) > MAX_ROW:
            yield cells[0], cells[0]  # for the caller to drop as over-long
        elif cells == header:  # where two files were joined
            notes.dropped["a repeated header"] += 1
        elif len(cells) <= max(source, target) or _filled(cells[width:]):
            raise OnevectorError(
                f"{path}, line {number}: {len(cells)} columns where other rows have {width}. "
                f"Fix the row: keep one pair a row, and quote or remove a stray {delimiter!r}."
            )
        else:
            yield cells[source], cells[target]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _lines(path: Path) -> Iterator[str]:
    """An over-long line comes back as one long cell. The csv module would end a row at a lone CR."""
    for line in read_lines(path, MAX_ROW, keep_long=True):
        yield "x" * (MAX_ROW + 1) if len(line) > MAX_ROW else line.replace("\r", " ")


def _rows(path: Path, delimiter: str, notes: Notes) -> Iterator[Row]:
    """The rows that are not empty."""
    quoted = delimiter != "\t" or _quotes_are_syntax(path)
    lines, number, joins = (line + "\n" for line in _lines(path)), 1, 0
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    try:
        for cells in reader:
            if (
                reader.line_num > number
                and any("\n" in cell and delimiter in cell for cell in cells)
                and (joins := joins + 1) <= 3
            ):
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


def _quotes_are_syntax(path: Path) -> bool:
    """Quotes in TSV are plain text, unless the whole file shows that a spreadsheet has wrapped cells in them."""
    quoted, sentences, doubled, follows_commas = 0, 0, False, True
    for cell in (cell for line in _lines(path) if "\t" in line for cell in line.split("\t")):
        if '"' in cell and not _QUOTED.fullmatch(cell):
            return False
        quoted, sentences = quoted + ('"' in cell), sentences + (not _NOT_A_SENTENCE.fullmatch(cell))
        doubled, follows_commas = doubled or '""' in cell[1:-1], follows_commas and ('"' in cell) == ("," in cell)
    return quoted > 0 and (quoted >= sentences or doubled or follows_commas)


def _layout(path: Path, head: list[Row], data: DataConfig) -> tuple[int, int, tuple[int, int], list[str] | None]:
    """The index of the first row of data, the table's width, the source and target columns, and the header."""
    table = [(index, number, cells) for index, (number, cells) in enumerate(head) if _filled(cells) > 1]
    if not table:
        raise OnevectorError(
            f"{path}, line 1: no row has two columns. Put a sentence and its translation on each row, or name two "
            f"line-aligned files, as in 'data.files.train=[[train.{data.source_lang}, train.{data.target_lang}]]'."
        )
    width = Counter(len(cells) for _, _, cells in table).most_common(1)[0][0]
    numbered = data.columns and all(isinstance(column, int) for column in data.columns)
    for index, number, cells in table[: 0 if numbered else _HEADER_ROWS]:
        if columns := find_columns(cells, data, f"{path}, line {number}"):
            line, above = head[index - 1]
            pair_above = index and line == number - 1 and len(above) == len(cells)
            if pair_above and not data.columns and not any(_NOT_A_SENTENCE.fullmatch(above[i]) for i in columns):
                raise OnevectorError(
                    f"{path}, line {number}: this may be a header, but the row above it looks like a pair. If every "
                    f"row is a pair, set data.columns=[{columns[0] + 1},{columns[1] + 1}]. If it is the header, set "
                    f"'data.columns=[{cells[columns[0]].strip()}, {cells[columns[1]].strip()}]'."
                )
            return index + 1, max(width, len(cells)), columns, cells

    start, number, cells = table[0]
    place, rows = f"{path}, line {number}", [row for _, _, row in table if len(row) == width]
    if numbered and (columns := find_columns(cells, data, place)):
        is_header = names_languages(cells) or bool(
            find_columns(cells, data.model_copy(update={"columns": None}), place)
        )
        return start + is_header, width, columns, cells if is_header else None
    if data.columns or names_languages(cells):
        raise missing_columns(cells, data, place)
    texts = [i for i in range(width) if not all(_NOT_A_SENTENCE.fullmatch(row[i]) for row in rows[1:] or rows)]
    if len(texts) == 2 and len(cells) == width and may_be_header(cells, rows[1:]):
        raise OnevectorError(
            f"{place}: '{', '.join(cells)}' may be a header or a pair. With the source first, set "
            f"'data.columns=[{cells[texts[0]].strip()}, {cells[texts[1]].strip()}]' for a header, or "
            f"data.columns=[{texts[0] + 1},{texts[1] + 1}] for a pair."
        )
    if len(texts) != 2 or _may_be_reversed(path, [[row[i] for row in rows] for i in texts], data):
        first, second = (texts[1] + 1, texts[0] + 1) if len(texts) == 2 else (1, 2)
        raise OnevectorError(
            f"{place}: no header says which columns hold '{data.source_lang}' and '{data.target_lang}'. Add one, or "
            f"give their numbers: data.columns=[{first},{second}] reads column {first} as '{data.source_lang}'."
        )
    return start, width, (texts[0], texts[1]), None


def _may_be_reversed(path: Path, columns: list[list[str]], data: DataConfig) -> bool:
    """Whether the file's name or its scripts speak against "the source is the first column"."""
    languages = data.source_lang, data.target_lang
    words = re.findall("[a-z]+", f"{path.parent.name}/{path.name.partition('.txt')[0]}".lower())
    sides = [side for word in words for side, language in enumerate(languages) if names_language(word, language)]
    wanted, found = [default_unit(script_of(lang)) for lang in languages], [default_unit(script_in(c)) for c in columns]
    if wanted[0] != wanted[1] and found[0] != found[1]:
        return wanted != found
    # Tatoeba names a file after its second column.
    return sides[-2:] == [1, 0] or (sides == [0] and names_language(data.target_lang, "en"))
