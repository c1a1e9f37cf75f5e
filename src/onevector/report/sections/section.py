"""One question of a report, with its figure, its numbers and its answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from matplotlib.figure import Figure
from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError
from onevector.evaluation.results import Results
from onevector.report.style import Style, styled
from onevector.report.tables import Table

Numbers = TypeVar("Numbers", bound=BaseModel)


@dataclass
class Section:
    name: str  # of its files
    title: str  # a question
    caption: str  # how to read it; true whatever the numbers are
    conclusion: str  # the answer, computed from the numbers
    draw: Callable[[Figure], None] | None = None
    height: float = 3.0  # inches, without the legend
    findings: list[str] = field(default_factory=list)  # the details behind the answer
    tables: dict[str, Table] = field(default_factory=dict)  # by the name of their files
    notes: list[str] = field(default_factory=list)  # caveats


def measured(results: Results, study: str, kind: type[Numbers]) -> list[tuple[str, Numbers, Style]]:
    """The name, numbers and style of each system that has this study."""
    try:
        return [(name, kind(**s.studies[study]), style) for name, s, style in styled(results) if s.studies.get(study)]
    except (ValidationError, TypeError) as error:
        raise OnevectorError(f"The {study} study in results.json is damaged. Run `evaluate` again.") from error
