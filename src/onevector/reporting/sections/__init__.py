"""The questions of a report. Each is a function from results to a Section, or to None if they lack its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from matplotlib.figure import Figure
from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError
from onevector.evaluation.results import Results
from onevector.reporting.tables import Table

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
    try:
        return {name: kind(**s.studies[study]) for name, s in results.systems.items() if s.studies.get(study)}
    except (ValidationError, TypeError) as error:
        raise OnevectorError(f"The {study} study in results.json is damaged. Run `evaluate` again.") from error
