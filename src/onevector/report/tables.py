"""A table, written as CSV, Markdown and LaTeX. In each of them, a user's text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tabulate import tabulate

TABLE_FORMATS = ("csv", "md", "tex")
_COLUMN_CHARACTERS, _PAGE_ROWS, _WRAP = 62, 50, 24  # for a two-column paper
_LINE_BREAK = r"\\"
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\textasciitilde{}", "|": r"\textbar{}", "–": "--"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "`": r"\textasciigrave{}"}


@dataclass
class Table:
    """The first `text_columns` are text; the others are numbers, already formatted."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    bold: Collection[tuple[int, int]] = ()  # rows and columns

    def files(self) -> dict[str, bytes]:
        # The byte-order mark makes Excel read it as UTF-8.
        contents = self._csv().encode("utf-8-sig"), self.markdown().encode(), self._latex().encode()
        return dict(zip(TABLE_FORMATS, contents, strict=True))

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [
            [bold.replace("@", escape(cell)) if (r, c) in self.bold else escape(cell) for c, cell in enumerate(row)]
            for r, row in enumerate(self.rows)
        ]

    def _csv(self) -> str:
        content = io.StringIO()
        writer = csv.writer(content, lineterminator="\n")
        writer.writerow(map(_not_a_formula, self.header))
        for row in self.rows:
            texts, numbers = row[: self.text_columns], row[self.text_columns :]
            writer.writerow([*map(_not_a_formula, texts), *("" if cell == "–" else cell for cell in numbers)])
        return content.getvalue()

    def markdown(self) -> str:
        align = ["left"] * self.text_columns + ["right"] * (len(self.header) - self.text_columns)
        header = list(map(_markdown, self.header))
        return tabulate(self._cells(_markdown, "**@**"), header, "pipe", colalign=align, disable_numparse=True) + "\n"

    def _latex(self) -> str:
        """All of it. A table that is too wide for a column, or too long for a page, is cut into several."""
        header = [list(map(_latex, textwrap.wrap(dashed(cell), 10, break_long_words=False))) for cell in self.header]
        heads = [rf"\shortstack{{{_LINE_BREAK.join(lines)}}}" for lines in header]
        cells = self._cells(_latex, r"\textbf{@}")
        widths = [max(len(text) for text in [*header[c], *(row[c] for row in self.rows)]) for c in range(len(heads))]
        lines = ["% Needs the packages booktabs and graphicx."]
        for columns in self._column_groups(widths):
            kinds = "".join(
                "r"
                if c >= self.text_columns
                else "l"
                if widths[c] <= _WRAP
                else rf"p{{{0.45 if c else 0.25}\linewidth}}"
                for c in columns
            )
            for start in range(0, len(cells), _PAGE_ROWS):
                first, *rows = (
                    " & ".join(row[c] for c in columns) + r" \\" for row in [heads, *cells[start:][:_PAGE_ROWS]]
                )
                lines += [
                    r"{\footnotesize\setlength{\tabcolsep}{3pt}\noindent",
                    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                    *(rf"\begin{{tabular}}{{{kinds}}}", r"\toprule", first, r"\midrule", *rows, r"\bottomrule"),
                    r"\end{tabular}}\par\smallskip}",
                ]
        return "\n".join(lines) + "\n"

    def _column_groups(self, widths: list[int]) -> list[list[int]]:
        """Each repeats the columns that say what a row is."""
        keys = [0] if len({row[0] for row in self.rows}) == len(self.rows) else [0, 1]
        groups = [keys.copy()]
        for column in range(len(keys), len(widths)):
            is_full = sum(min(widths[c], _WRAP) + 1.5 for c in [*groups[-1], column]) > _COLUMN_CHARACTERS
            if is_full and groups[-1] != keys and column >= self.text_columns:
                groups.append(keys.copy())
            groups[-1].append(column)
        return groups


def dashed(heading: str) -> str:
    """A bucket's label where no spreadsheet will take it for a date."""
    return re.sub(r"^(\d+) to (\d+)$", r"\1–\2", heading)


def _not_a_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like one."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in re.sub("-(?=-)", "-\0", text)).replace("\0", "{}")
