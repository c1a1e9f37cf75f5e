"""The closing table and a few lines, in the terminal. The page has the rest."""

import os

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from onevector.evaluation.results import Results
from onevector.reporting.caveats import warnings
from onevector.reporting.findings import advice, conclusion, diagnosis, overall_on, undiagnosed
from onevector.reporting.sections import paragraphs
from onevector.reporting.sections.comparisons import overall_not_judged, summary_table
from onevector.reporting.sections.control import control
from onevector.reporting.tables import Table
from onevector.reporting.words import number

_WIDTH = 100
_MOST_FAULTS = 3  # sentences
_SHORTER = {
    "Minus first": "Diff.",
    "Significant": "Sig.",
    "Length ratio": "Length",
    "Of that, at a limit": "At a limit",
}

Column = tuple[str, ...]  # its heading, and its cells


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    has_own_width = console.is_terminal or "COLUMNS" in os.environ
    console.width = min(console.width, _WIDTH) if has_own_width else _WIDTH
    if answers := paragraphs.answers(results):
        console.print(*answers, *paragraphs.limits(results), "", sep="\n")
        _print_table(console, paragraphs.joined_table(results), name_columns=2)
        console.print("Line by line:")
    _print_table(console, models_table(results))
    key = "Retention is BLEU on long sentences over short."
    if results.comparisons:
        key += " Diff. is from the first row; Sig. tests it."
    if _validation_losses(results):
        key += " Loss is the best on validation data: choose settings by that."
    against_control = control(results)
    lines = [key, *overall_not_judged(results), against_control.conclusion if against_control else conclusion(results)]
    lines += diagnosis(results)[:_MOST_FAULTS]
    if all(system.origin != "published" for system in results.systems.values()):
        lines += undiagnosed(results)
    lines += [overall_on(title, test) for title, test in results.other_tests.items()]
    for line in [*lines, *warnings(results), *advice(results)]:
        console.print(line)


def _validation_losses(results: Results) -> dict[str, float]:
    """Of each model that was trained, as a mean over its seeds."""
    by_seed = {
        name: [run.validation_loss for run in system.training if run.validation_loss is not None]
        for name, system in results.systems.items()
    }
    return {name: sum(losses) / len(losses) for name, losses in by_seed.items() if losses}


def models_table(results: Results) -> Table:
    """The summary, with each trained model's best validation loss."""
    summary = summary_table(results)
    losses = _validation_losses(results)
    if not losses:
        return summary
    cells = [*(number(losses.get(name), 3) for name in results.systems), ""]
    rows = [[*row, cell] for row, cell in zip(summary.rows, cells, strict=True)]
    return Table([*summary.header, "Loss"], rows, bold=summary.bold)


def _print_table(console: Console, table: Table, name_columns: int = 1) -> None:
    """If it is too wide it comes in parts, and each repeats the columns that name a row."""
    headings = [_SHORTER.get(heading, heading.replace("–", "-")) for heading in table.header]
    columns = list(zip(headings, *table.rows, strict=True))
    names, rest = columns[:name_columns], columns[name_columns:]
    room = console.width + 1 - sum(map(_width, names))  # the first column has no space before it
    for group in _fitting_groups(rest, room):
        header, *rows = zip(*names, *group, strict=True)
        shown = RichTable(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        for place, heading in enumerate(header):
            shown.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
        for row in rows:
            shown.add_row(*map(Text, row))
        console.print(shown, "")


def _width(column: Column) -> int:
    return 1 + max(map(cell_len, column))


def _fitting_groups(columns: list[Column], room: int) -> list[list[Column]]:
    """The columns in groups that each fit the terminal, so that no name or number is broken."""
    groups: list[list[Column]] = []
    left = 0
    for column in columns:
        width = _width(column)
        if width > left:
            groups.append([])
            left = room
        groups[-1].append(column)
        left -= width
    return groups
