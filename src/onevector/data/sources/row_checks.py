"""What a table's own rows can say against being pairs: by a label of their languages, or by cells out of place."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from onevector.config.schema import DataConfig
from onevector.data.checks import SAMPLE, is_code
from onevector.data.languages import display_name, is_language, names_language
from onevector.data.recognising import Fit, fit, foreign_language
from onevector.data.sources.columns import ROLES, Cells, Way, filled_columns, words_in_name
from onevector.data.sources.corpus import Notes, TableRow
from onevector.errors import OnevectorError

Label = tuple[str, ...]  # the languages that a row names


def _languages_in(cell: str) -> Label:
    """`en`, `pt_BR`, `English` or a direction such as `en-fr`. Empty for anything else."""
    cell = cell.strip()
    has_region = re.fullmatch(r"[a-z]{2,3}[-_]([A-Z]{2}|[A-Z][a-z]{3})", cell)
    parts = [cell] if has_region else re.split(r"\s*(?:->|→|[-_ ]to[-_ ]|[-_>/|2])\s*", cell)
    return tuple(parts) if len(cell) < 40 and len(parts) <= 2 and all(map(is_language, parts)) else ()


class LanguageLabels:
    """Columns that say which languages each row is in, as where a file holds several directions."""

    def __init__(self, header: Cells | None, sample: Sequence[Cells], way: Way, data: DataConfig):
        self.way = way
        self.data = data
        self.columns = [
            column
            for column, cells in enumerate(filled_columns(sample))
            if column not in way and cells and all(map(_languages_in, set(cells)))
        ]
        # A label names the languages in the order of the texts, or with the source's first if the header says which.
        self.columns.sort(key=lambda column: _is_target(header, column))
        in_order = sorted(way, key=lambda column: (_is_target(header, column), column))
        self.wanted = [data.languages[way.index(column)] for column in in_order]
        self.is_ours: dict[Label, bool] = {}

    def chosen(self, rows: Iterator[TableRow], place: str, notes: Notes) -> Iterator[TableRow]:
        """The rows that are in our languages. The others are counted."""
        kept = 0
        others: Counter[Label] = Counter()
        while block := list(islice(rows, SAMPLE)):
            labels = [self._label(row.cells) for row in block]
            self._judge_new_labels(labels, block)
            for label, row in zip(labels, block, strict=True):
                if self.is_ours[label]:
                    kept += 1
                    yield row
                else:
                    others[label] += 1
                    notes.dropped["a label that names other languages"] += 1
        if others and not kept:
            found = ", ".join(" to ".join(map(display_name, label)) for label, _ in others.most_common(5))
            raise OnevectorError(
                f"{place}: its rows say that they are {found}, and none is "
                f"{' to '.join(map(display_name, self.wanted))}"
                f". Set data.source_lang and data.target_lang, or exchange the two in {self.data.key('columns')}."
            )

    def _label(self, cells: Cells) -> Label:
        named = (_languages_in(cells[column]) for column in self.columns if column < len(cells))
        return tuple(language for languages in named for language in languages)

    def _judge_new_labels(self, labels: list[Label], block: list[TableRow]) -> None:
        groups: dict[Label, list[Cells]] = defaultdict(list)
        for label, row in zip(labels, block, strict=True):
            if label not in self.is_ours:
                groups[label].append(row.cells)
        for label, rows in groups.items():
            # A label may mean something else, such as the language that a text was first written in.
            self.is_ours[label] = self._says_ours(label) or self._looks_ours(rows)

    def _says_ours(self, label: Label) -> bool:
        if len(label) >= len(self.wanted):
            return all(map(names_language, label, self.wanted))
        return all(
            any(names_language(named, wanted) for wanted in self.wanted) for named in label
        )  # one side's, or none

    def _looks_ours(self, rows: list[Cells]) -> bool:
        sides = ([cells[column] for cells in rows if column < len(cells)] for column in self.way)
        return all(
            fit(texts, language) is Fit.CLEAR for texts, language in zip(sides, self.data.languages, strict=True)
        )


def _is_target(header: Cells | None, column: int) -> bool:
    return header is not None and column < len(header) and not words_in_name(header[column]).isdisjoint(ROLES[1])


class RaggedRows:
    """A row with a cell too few or too many may only lack a last note. Or all its cells may have moved."""

    def __init__(self, sample: Sequence[Cells], way: Way, data: DataConfig):
        self.way = way
        columns = filled_columns(sample) or [[] for _ in range(max(way) + 1)]
        self.always_blank = [column for column, cells in enumerate(columns) if not cells and column not in way]
        self.always_codes = [column for column, cells in enumerate(columns) if cells and all(map(is_code, cells))]
        source_size, target_size = (max(1, sum(map(len, columns[column]))) for column in (way[0], way[-1]))
        self.usual_ratio = target_size / source_size
        self.clear_languages = {
            column: language
            for column, language in zip(way, data.languages, strict=True)
            if fit(columns[column], language) is Fit.CLEAR
        }

    def has_moved(self, cells: Cells) -> bool:
        if any(cells[column].strip() for column in self.always_blank if column < len(cells)):
            return True
        if not all(is_code(cells[column]) for column in self.always_codes if column < len(cells)):
            return True
        # The slack spares short pairs, whose ratios swing widely.
        shorter, longer = sorted((len(cells[self.way[0]]) * self.usual_ratio + 20, len(cells[self.way[-1]]) + 20))
        if longer > 2 * shorter:
            return True
        return any(foreign_language(cells[column], language) for column, language in self.clear_languages.items())
