"""The closing table and a few lines, in the terminal. The page has the rest."""

import os

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from onevector.evaluation.results import Results
from onevector.reporting.findings import advice, conclusion, diagnosis, overall_on, warnings
from onevector.reporting.sections.scores import summary_table

_WIDTH, _MOST_FAULTS = 100, 3
_SHORTER = {"Minus first": "Diff.", "Significant": "Sig."}


def print_summary(results: Results) -> None:
    console, summary = Console(markup=False, highlight=False, emoji=False), summary_table(results)
    console.width = min(console.width, _WIDTH) if console.is_terminal or "COLUMNS" in os.environ else _WIDTH
    headings = [_SHORTER.get(own, own.replace("–", "-")) for own in summary.header]
    names, *columns = zip(headings, *summary.rows, strict=True)
    for part in _parts(columns, console.width - max(map(cell_len, names))):
        header, *body = zip(names, *part, strict=True)
        table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        for column, heading in enumerate(header):
            table.add_column(Text(heading), justify="right" if column else "left", overflow="fold")
        for row in body:
            table.add_row(*map(Text, row))
        console.print(table, "")
    key = "Retention is BLEU on long sentences over short."
    key += " Diff. is from the first row; Sig. tests it." if results.comparisons else ""
    others = [overall_on(title, test) for title, test in results.other_tests.items()]
    for line in [
        key,
        conclusion(results),
        *diagnosis(results)[:_MOST_FAULTS],
        *others,
        *warnings(results),
        *advice(results),
    ]:
        console.print(line, soft_wrap=False)


def _parts(columns: list[tuple[str, ...]], room: int) -> list[list[tuple[str, ...]]]:
    """The columns in groups that each fit the terminal, so that no name or number is broken."""
    parts: list[list[tuple[str, ...]]] = []
    left = 0
    for column in columns:
        width = 1 + max(map(cell_len, column))
        if width > left:
            parts.append([])
            left = room
        parts[-1].append(column)
        left -= width
    return parts
