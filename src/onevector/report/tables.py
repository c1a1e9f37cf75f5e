"""A table, written as CSV, Markdown and LaTeX. In each of them, a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate

TABLE_FORMATS = ("csv", "md", "tex")


@dataclass
class Table:
    """The first column is text; the others are numbers, already formatted."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def files(self) -> dict[str, bytes]:
        contents = (
            self._csv().encode("utf-8-sig"),  # the mark makes Excel read it as UTF-8
            self._tabulated("pipe", [[_markdown(row[0]), *row[1:]] for row in self.rows]).encode(),
            self._tabulated("latex_booktabs", self.rows).replace("–", "--").encode(),
        )
        return dict(zip(TABLE_FORMATS, contents, strict=True))

    def _csv(self) -> str:
        content = io.StringIO()
        writer = csv.writer(content, lineterminator="\n")
        writer.writerow(self.header)
        for name, *numbers in self.rows:
            # A spreadsheet would run a cell that starts like a formula.
            text = "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
            writer.writerow([text, *("" if cell == "–" else cell for cell in numbers)])
        return content.getvalue()

    def _tabulated(self, kind: str, rows: Sequence[Sequence[str]]) -> str:
        align = ["left"] + ["right"] * (len(self.header) - 1)
        return tabulate(rows, self.header, kind, colalign=align, disable_numparse=True) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)
