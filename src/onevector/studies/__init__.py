"""Measurements beyond the curve, a file each. Every one takes a StudyContext, and gives None if it lacks sentences."""

from collections.abc import Callable

from pydantic import BaseModel

from onevector.config.schema import Study
from onevector.studies import cost, joined, loss, path, probe
from onevector.studies.context import StudyContext

STUDIES: dict[Study, Callable[[StudyContext], BaseModel | None]] = {
    "joined": joined.study,
    "loss": loss.study,
    "probe": probe.study,
    "path": path.study,
    "cost": cost.study,
}
