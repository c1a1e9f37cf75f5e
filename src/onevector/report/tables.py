"""A table, written as CSV, Markdown and LaTeX. In each of them, a user's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tabulate import tabulate

TABLE_FORMATS = ("csv", "md", "tex")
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
    for_latex: "Table | None" = None  # the same numbers in a wide layout, where this one is long

    def files(self) -> dict[str, bytes]:
        # The byte-order mark makes Excel read it as UTF-8.
        contents = self._csv().encode("utf-8-sig"), self.markdown().encode(), (self.for_latex or self)._latex().encode()
        return dict(zip(TABLE_FORMATS, contents, strict=True))

    def widened(self, values: Sequence[int]) -> "Table":
        """With a LaTeX layout whose columns are the second column's labels, and a row for each of these columns."""
        labels, cells = list(dict.fromkeys(row[1] for row in self.rows)), {(row[0], row[1]): row for row in self.rows}
        rows = [
            [
                name,
                self.header[value],
                *(cells[name, label][value] if (name, label) in cells else "–" for label in labels),
            ]
            for value in values
            for name in dict.fromkeys(row[0] for row in self.rows)
        ]
        return Table(self.header, self.rows, for_latex=Table([self.header[0], self.header[1], *labels], rows, 2))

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
        header = [_latex(dashed(cell)) for cell in self.header]
        longest = [max(len(row[column]) for row in [self.header, *self.rows]) for column in range(self.text_columns)]
        kinds = "".join(r"p{0.5\linewidth}" if length > 60 else "l" for length in longest)
        first, *rows = (" & ".join(row) + r" \\" for row in [header, *self._cells(_latex, r"\textbf{@}")])
        lines = [
            "% Needs the packages booktabs and graphicx. It shrinks only if it is wider than the line.",
            r"{\setlength{\tabcolsep}{4pt}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{kinds}{'r' * (len(header) - self.text_columns)}}}",
            *(r"\toprule", first, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}}"),
        ]
        return "\n".join(lines) + "\n"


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
