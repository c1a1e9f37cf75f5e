"""The pairs in a table of any format: where its rows begin, and whether there is a header."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from onevector.config.schema import DataConfig
from onevector.data.checks import SAMPLE, checked, is_code
from onevector.data.languages import names_language
from onevector.data.sources import columns
from onevector.data.sources.columns import Cells, Way
from onevector.data.sources.corpus import Notes, Row, TableRow
from onevector.data.sources.row_checks import LanguageLabels, RaggedRows
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_LINE, Pair, cell_problem

_HEADER_ROWS = 10  # how far down a header may stand, below titles


@dataclass
class Table:
    path: Path
    unit: str  # what its rows are counted in: `line` or `row`
    rows: Iterator[TableRow]
    has_names: bool = False  # whether the first row is known to be a header, as in JSON and Parquet

    def place(self, number: int) -> str:
        return f"{self.path}, {self.unit} {number}"


class Layout(NamedTuple):
    first: TableRow  # the header, or else the first pair
    way: Way
    has_header: bool

    @property
    def header(self) -> Cells | None:
        return self.first.cells if self.has_header else None


def read_table(table: Table, data: DataConfig, notes: Notes) -> Iterator[Pair]:
    head = list(islice(table.rows, SAMPLE))
    sample = _Sample(table, head, data)
    layout = sample.layout()
    start = head.index(layout.first)
    _note_columns(table, layout, has_titles=start > 0, data=data, notes=notes)

    first_pairs = head[start + layout.has_header :]
    body: list[Cells] = [row.cells for row in first_pairs if len(row.cells) == sample.width]
    rows: Iterator[TableRow] = chain(first_pairs, table.rows)
    labels = LanguageLabels(layout.header, body, layout.way, data)
    if data.check and data.drop_suspects and labels.columns:
        rows = labels.chosen(rows, str(table.path), notes)
    pairs = _PairReader(table, layout, sample.width, body, data, notes).pairs(rows)
    to_swap = f"Set {columns.setting(layout.way[::-1], layout.header, data)}."
    return checked(pairs, [f"{table.path}, {table.unit}"] * 2, data, notes, to_swap)


def _note_columns(table: Table, layout: Layout, has_titles: bool, data: DataConfig, notes: Notes) -> None:
    note = columns.described(layout.way, layout.header, data)
    if has_titles:
        note += f"; lines 1 to {layout.first.number - 1} are not pairs"
    if not table.has_names:  # shards of Parquet or JSON are all alike
        note = f"{table.path.name}{'' if layout.has_header else ' has no header'}: {note}"
    notes.columns.append(note)


@dataclass
class _PairReader:
    table: Table
    layout: Layout
    width: int
    sample: list[Cells]
    data: DataConfig
    notes: Notes

    @cached_property
    def _ragged(self) -> RaggedRows:
        return RaggedRows(self.sample, self.layout.way, self.data)

    def pairs(self, rows: Iterator[TableRow]) -> Iterator[Row]:
        way, header = self.layout.way, self.layout.header
        has_named_one = False
        for number, cells in rows:
            if len(cells[0]) > MAX_LINE:
                yield Row(number, (cells[0], cells[0]))  # for the caller to drop as over-long
                continue
            if cells == header:  # where two files were joined
                self.notes.dropped["a repeated header"] += 1
                continue
            self._refuse_if_broken(number, cells)
            if len(cells) != self.width and self.data.check and self._ragged.has_moved(cells):
                if not has_named_one:
                    has_named_one = True
                    self.notes.suspects.append(
                        f"{self._width_problem(number, cells)}, and its cells seem to stand in the wrong ones. "
                        "It is the first such row."
                    )
                if self.data.drop_suspects:
                    self.notes.dropped["cells in the wrong columns"] += 1
                    continue
            yield Row(number, (cells[way[0]], cells[way[-1]]))

    def _width_problem(self, number: int, cells: Cells) -> str:
        return f"{self.table.place(number)}: {len(cells)} columns where other rows have {self.width}"

    def _refuse_if_broken(self, number: int, cells: Cells) -> None:
        names = self.layout.first.cells
        spare_cells = cells[max(self.width, len(names)) :]
        if len(cells) <= max(self.layout.way) or any(map(str.strip, spare_cells)):
            raise OnevectorError(
                f"{self._width_problem(number, cells)}. "
                "Fix the row: keep one pair a row, and quote or remove a stray delimiter."
            )
        for column in self.layout.way:
            if problem := cell_problem(cells[column]):
                raise OnevectorError(f"{self.table.place(number)}: '{names[column]}' {problem}")


class _Sample:
    """A table's first rows, from which its layout is judged."""

    def __init__(self, table: Table, head: list[TableRow], data: DataConfig):
        self.table = table
        self.data = data
        self.rows = [row for row in head if sum(map(bool, row.cells)) >= len(data.languages)]  # a title has one cell
        if not self.rows:
            raise OnevectorError(
                f"{table.place(1)}: no row has two columns. Put a sentence and its translation on each row, or name "
                "two line-aligned files in data.files."
            )
        self.width = Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]
        self.full_rows = [row for row in self.rows if len(row.cells) == self.width]
        self.first = self.full_rows[0]
        self.below = [row.cells for row in self.full_rows[1:]]
        self.has_numbers = data.columns is not None and not isinstance(data.columns[0], str)

    def layout(self) -> Layout:
        if layout := self._by_header():
            return layout
        is_header = self.table.has_names or columns.is_header(self.first.cells, self.below)
        if self.has_numbers and (way := columns.by_name(self.first.cells, self.below, self.data)):
            return Layout(self.first, way, bool(is_header))
        if is_header is not False or self.data.columns:
            place = self.table.place(self.first.number)
            raise columns.ask(place, self.first.cells, self.below, self.data, may_be_pair=is_header is None)
        return Layout(self.first, self._by_content(), has_header=False)

    def _by_header(self) -> Layout | None:
        """If one of the first rows names the columns that are wanted."""
        naming = self.data.model_copy(update={"columns": None}) if self.has_numbers else self.data
        may_have_titles = not (self.has_numbers or self.table.has_names)
        for row in self.rows[: _HEADER_ROWS if may_have_titles else 1]:
            way = columns.by_name(row.cells, self.below, naming)
            if way and not self._is_on_every_row(row.cells[way[0]]):
                self._refuse_if_below_a_pair(row, way)
                return Layout(row, columns.by_name(row.cells, self.below, self.data) or way, has_header=True)
        return None

    def _is_on_every_row(self, cell: str) -> bool:
        """As the languages' codes are in some of Tatoeba's files."""
        return len(self.below) > 1 and all(cell in cells for cells in self.below)

    def _refuse_if_below_a_pair(self, row: TableRow, way: Way) -> None:
        """A phrase book may hold the pair `English`, `Français`."""
        above = dict(self.full_rows).get(row.number - 1)
        if above and not self.data.columns and not any(is_code(above[column]) for column in way):
            raise OnevectorError(
                f"{self.table.place(row.number)}: this may be a header, but the row above it looks like a pair. If "
                f"every row is a pair, set {columns.setting(way, None, self.data)}. If not, set "
                f"{columns.setting(way, row.cells, self.data)}."
            )

    def _by_content(self) -> Way:
        place = self.table.place(self.first.number)
        rows = [self.first.cells, *self.below]
        way, is_clear = columns.by_content(rows, self.data)
        if not (way and is_clear):
            raise columns.ask(place, None, rows, self.data)
        if way[0] < way[-1] and _name_says_reversed(self.table.path, self.data):
            text_cannot_tell = columns.score(way, rows, self.data) <= columns.score(way[::-1], rows, self.data)
            if text_cannot_tell:
                raise columns.ask(place, None, rows, self.data, way=way[::-1])
        return way


def _name_says_reversed(path: Path, data: DataConfig) -> bool:
    """As `fr-en.tsv` does for English to French, and Tatoeba's `fra.txt`, which has English first, for the reverse."""
    words = re.findall("[a-z]+", f"{path.parent.name}/{path.name.partition('.txt')[0]}".lower())
    sides = [side for word in words for side, language in enumerate(data.languages) if names_language(word, language)]
    names_only_the_source = sides == [0] and names_language(data.output_lang, "en")
    return sides[-2:] == [1, 0] or names_only_the_source
