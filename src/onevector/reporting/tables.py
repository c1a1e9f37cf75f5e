"""A table, written as CSV, Markdown and LaTeX. In each of them, a user's text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tabulate import tabulate

TABLE_FORMATS = ("csv", "md", "tex")
_TABULAR = r"""%% Needs the packages booktabs and graphicx.
{\footnotesize\setlength{\tabcolsep}{3pt}\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%s} \toprule
%s \midrule
%s \bottomrule
\end{tabular}}\par}
"""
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
        return {"csv": self._csv().encode("utf-8-sig"), "md": self._markdown().encode(), "tex": self._latex().encode()}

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

    def _markdown(self) -> str:
        align = ["left"] * self.text_columns + ["right"] * (len(self.header) - self.text_columns)
        header = list(map(_markdown, self.header))
        return tabulate(self._cells(_markdown, "**@**"), header, "pipe", colalign=align, disable_numparse=True) + "\n"

    def _latex(self) -> str:
        """One table, which shrinks if it is wider than the line. A column of sentences is wrapped."""
        wrapped = (textwrap.wrap(dashed(cell), 10, break_long_words=False) for cell in self.header)
        header = [r"\shortstack{" + r"\\".join(map(_latex, lines)) + "}" for lines in wrapped]
        is_prose = (any(len(row[c]) > 60 for row in self.rows) for c in range(self.text_columns))
        kinds = "".join(r"p{.5\linewidth}" if prose else "l" for prose in is_prose)
        first, *rows = (" & ".join(row) + r" \\" for row in [header, *self._cells(_latex, r"\textbf{@}")])
        return _TABULAR % (kinds + "r" * (len(header) - self.text_columns), first, "\n".join(rows))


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
