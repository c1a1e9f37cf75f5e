"""Measurements beyond the curve. Each is a function that gives its numbers, or raises DoesNotApply."""

from collections.abc import Callable

from pydantic import BaseModel

from onevector.config.schema import Study
from onevector.runtime.seeding import seeded
from onevector.studies import cost, length, path, probe
from onevector.studies.context import Context

STUDIES: dict[Study, Callable[[Context], BaseModel]] = {
    "joined": length.joined,
    "loss": length.loss,
    "probe": probe.probe,
    "path": path.path,
    "cost": cost.cost,
    "speed": cost.speed,
}
TIMED = ("cost", "speed")  # these run with the machine to themselves


def run(name: Study, context: Context) -> BaseModel:
    with seeded(0, context.translator.device):
        return STUDIES[name](context)
