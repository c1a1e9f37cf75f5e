"""The parts of a report, a file for each subject. Each gives what its numbers allow, which may be nothing.

A study's file has the study's name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TypeVar, get_args

from matplotlib.figure import Figure
from pydantic import BaseModel, ValidationError

from onevector.config.schema import Study
from onevector.errors import OnevectorError
from onevector.evaluation.results import Results
from onevector.report.style import Style, styled
from onevector.report.tables import Table

Numbers = TypeVar("Numbers", bound=BaseModel)


@dataclass
class Section:
    """One question of a report, with its figure, its numbers and its answer."""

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


def _subjects() -> list[ModuleType]:
    names = ["curve", "sizes", "width", "faults", "verdicts", "scores", "other_tests", "training", *get_args(Study)]
    return [import_module(f"{__name__}.{name}") for name in names]


def file_names() -> list[str]:
    """Of all figures and tables. A file lists its own as `FILES`, unless they have its name."""
    return [
        name for subject in _subjects() for name in getattr(subject, "FILES", [subject.__name__.rpartition(".")[2]])
    ]


def sections(results: Results) -> list[Section]:
    """The curve first."""
    return [section for subject in _subjects() for section in subject.sections(results)]
