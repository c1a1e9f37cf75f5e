"""Measurements beyond the curve, a file each, found by the name that `Study` in config/schema.py registers.

A file has `study(context)`, which gives its numbers, or None if it lacks sentences. One that sets `TIMED` runs with
the machine to itself, and one with `expected_seconds(context)` is counted by --dry-run.
"""

from importlib import import_module

from pydantic import BaseModel

from onevector.runtime.seeding import seeded
from onevector.studies.context import StudyContext


def run(name: str, context: StudyContext) -> BaseModel | None:
    with seeded(0, context.translator.device):
        return import_module(f"{__name__}.{name}").study(context)


def expected_seconds(name: str, context: StudyContext) -> float | None:
    estimate = getattr(import_module(f"{__name__}.{name}"), "expected_seconds", None)
    with seeded(0, context.translator.device):
        return estimate(context) if estimate else None


def is_timed(name: str) -> bool:
    return getattr(import_module(f"{__name__}.{name}"), "TIMED", False)
