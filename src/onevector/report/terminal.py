"""The closing table, and the findings, in the terminal."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from onevector.evaluation.results import Results
from onevector.report.findings import (
    advice,
    bucket_labels,
    caveats,
    diagnosis,
    findings,
    label_of,
    overall_on,
    shown_buckets,
)
from onevector.report.words import number


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    buckets, systems = shown_buckets(results), results.systems
    rows = [
        ["", *bucket_labels(results), "all", "retention"],
        ["sentences", *(str(bucket.n) for bucket in buckets), str(results.first.n), ""],
    ]
    for name, system in systems.items():
        scores = [number(bucket.bleu) for bucket in system.buckets[: len(buckets)]]
        rows.append([label_of(name, results), *scores, number(system.bleu, 2), number(system.retention.value, 2)])
    if floors := [system for system in systems.values() if system.floor is not None]:
        parts = zip(*([*system.buckets[: len(buckets)], system] for system in floors), strict=True)
        rows.append(["floor", *(number(part[0].floor and max(each.floor or 0 for each in part)) for part in parts), ""])
    console.print(f"BLEU by source length in {results.unit}")
    names, *columns = zip(*rows, strict=True)
    for part in _parts(columns, console.width - max(map(cell_len, names))):
        table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        header, *body = zip(names, *part, strict=True)
        for column, heading in enumerate(header):
            table.add_column(Text(heading), justify="right" if column else "left", overflow="fold")
        for row in body:
            table.add_row(*map(Text, row))
        console.print(table, "")
    others = [overall_on(title, test) for title, test in results.other_tests.items()]
    for line in [*findings(results), *diagnosis(results), *others, *caveats(results)]:
        console.print(line, soft_wrap=True)
    if lines := advice(results):
        console.print("\nWhat to try:", *lines, sep="\n", soft_wrap=True)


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
