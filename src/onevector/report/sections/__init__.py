"""The parts of a report, a file for each subject. Each gives what its numbers allow, which may be nothing.

A study's file has the study's name.
"""

from importlib import import_module
from types import ModuleType
from typing import get_args

from onevector.config.schema import Study
from onevector.evaluation.results import Results
from onevector.report.sections.section import Section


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
