"""One figure, with what it shows and its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.report.style import Style, styled
from onevector.report.tables import Table


@dataclass
class Section:
    name: str  # of its files
    title: str
    caption: str  # how to read it; true whatever the numbers are
    draw: Callable[[Figure], None]
    height: float = 3.1  # inches, without the legend
    findings: list[str] = field(default_factory=list)  # computed from the numbers
    table: Table | None = None


def measured(results: Results, study: str) -> list[tuple[str, Any, Style]]:
    """The name, numbers and style of each system that has this study."""
    found = [(name, getattr(system.studies, study), style) for name, system, style in styled(results)]
    return [entry for entry in found if entry[1]]
