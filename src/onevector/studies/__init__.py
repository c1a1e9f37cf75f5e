"""Measurements beyond the curve, a file each. Every one takes a Subject, and gives None if it lacks sentences."""

from collections.abc import Callable

from pydantic import BaseModel

from onevector.config import Study
from onevector.studies import cost, joined, loss, path, probe
from onevector.studies.subject import Subject

STUDIES: dict[Study, Callable[[Subject], BaseModel | None]] = {
    "joined": joined.study,
    "loss": loss.study,
    "probe": probe.study,
    "path": path.study,
    "cost": cost.study,
}
