"""The scores as tables: in the terminal, and as CSV."""

import csv
import io

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from onevector.evaluation.results import BucketScores, Results
from onevector.report.findings import caveats, findings, number


def shown_buckets(results: Results) -> list[BucketScores]:
    """The first system's buckets, up to the last that has a sentence. One that is empty before it is a gap."""
    buckets = next(iter(results.systems.values())).buckets
    return buckets[: 1 + max(i for i, bucket in enumerate(buckets) if bucket.n)]


def starred(bucket: BucketScores) -> str:
    return bucket.label + "*" * (bucket.thin and bucket.n > 0)


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    buckets, systems = shown_buckets(results), results.systems
    rows = [
        ["", *map(starred, buckets), "all", "retention"],
        ["sentences", *(str(bucket.n) for bucket in buckets), str(next(iter(systems.values())).n), ""],
    ]
    for name, system in systems.items():
        scores = [number(bucket.bleu) for bucket in system.buckets[: len(buckets)]]
        rows.append([name, *scores, number(system.bleu, 2), number(system.retention.value, 2)])
    # A terminal is narrow, so the longer of the two lists runs down it.
    header, *body = rows if len(systems) > len(buckets) - 2 else zip(*rows, strict=True)
    table = Table(title=f"BLEU by source length in {results.unit}", box=box.SIMPLE_HEAD, min_width=36)
    for column, heading in enumerate(header):
        table.add_column(Text(heading), justify="right" if column else "left", overflow="fold")
    for row in body:
        table.add_row(*map(Text, row))
    console.print(table)
    for line in findings(results) + caveats(results):
        console.print(line, soft_wrap=True)


def as_csv(results: Results) -> str:
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(
        ["system", "lo", "hi", "n", "bleu", "ci_low", "ci_high", "chrf", "length_ratio", "capped"]
    )
    for name, system in results.systems.items():
        # A spreadsheet would run a cell that starts like a formula.
        cell = "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
        for bucket in system.buckets:
            scores = [
                bucket.bleu,
                *(bucket.ci or [None, None]),
                bucket.chrf,
                bucket.length_ratio,
                bucket.capped,
            ]
            rounded = [score if score is None else round(score, 4) for score in scores]
            writer.writerow([cell, bucket.lo, bucket.hi, bucket.n, *rounded])
    return content.getvalue()
