"""The questions of a report. Each is a function from results to a Section, or to None if they lack its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from matplotlib.figure import Figure
from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError
from onevector.evaluation.results import BucketScores, Results
from onevector.reporting.judging import shown_buckets
from onevector.reporting.tables import Table
from onevector.reporting.words import few

Numbers = TypeVar("Numbers", bound=BaseModel)


@dataclass
class Section:
    title: str  # a question
    caption: str  # how to read it; true whatever the numbers are
    conclusion: str  # the answer, computed from the numbers
    table: Table
    draw: Callable[[Figure], None] | None = None
    findings: list[str] = field(default_factory=list)  # the details behind the answer
    notes: list[str] = field(default_factory=list)  # caveats


def measured(results: Results, study: str, kind: type[Numbers]) -> dict[str, Numbers]:
    """The numbers of each system that has this study."""
    stored = {name: system.studies.get(study) for name, system in results.systems.items()}
    try:
        return {name: kind(**numbers) for name, numbers in stored.items() if numbers}
    except (ValidationError, TypeError) as error:
        raise OnevectorError(f"The {study} study in results.json is damaged. Run `evaluate` again.") from error


def left_out(results: Results, study: str) -> list[str]:
    """Why the study does not apply to some systems."""
    by_reason: dict[str, list[str]] = {}
    for name, system in results.systems.items():
        if reason := system.studies_left_out.get(study):
            by_reason.setdefault(reason, []).append(name)
    return [f"The {study} study leaves out {few(names, results)}: {reason}." for reason, names in by_reason.items()]


def table_by_bucket(results: Results, header: list[str], cells: Callable[[str, BucketScores], list[str]]) -> Table:
    """A row for each system and bucket. `cells` is given the system's name."""
    rows = [
        [name, bucket.spelled, str(bucket.n), *cells(name, bucket)]
        for name, system in results.systems.items()
        for bucket in system.buckets[: len(shown_buckets(results))]
    ]
    return Table(["System", f"Source {results.unit}", "Sentences", *header], rows)
