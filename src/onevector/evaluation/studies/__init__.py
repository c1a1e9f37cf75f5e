"""Measurements beyond the curve, a file each, found by the name that `Study` in config/schema.py registers.

A file has `study(context)`, which gives its numbers, or None if it lacks sentences. One that sets `TIMED` runs with
the machine to itself, and one with `expected_seconds(context)` is counted by --dry-run.
"""

from dataclasses import dataclass
from importlib import import_module

from pydantic import BaseModel

from onevector.config.schema import DataConfig, EvaluateConfig
from onevector.data.languages import length_of
from onevector.data.prepared import EncodedPair, Prepared
from onevector.runtime.seeding import seeded
from onevector.storage.model_folder import Code, Recipe
from onevector.storage.text import Pair
from onevector.translator import Translator


@dataclass
class StudyContext:
    """What a study is given: one trained model of its own to use up, with its data and settings."""

    translator: Translator
    recipe: Recipe
    code: Code
    prepared: Prepared
    data: DataConfig
    settings: EvaluateConfig
    pairs: list[Pair]  # of the evaluated split, without any that a model trained on

    def held_out(self) -> list[EncodedPair]:
        """The evaluated split as ids, without pairs that have an empty side."""
        tokenizer = self.prepared.tokenizer
        pairs = [pair for pair in self.pairs if all(pair)]
        sources = tokenizer.source.encode([source for source, _ in pairs])
        targets = tokenizer.target.encode([target for _, target in pairs])
        lengths = [length_of(source, self.prepared.unit) for source, _ in pairs]
        return list(zip(sources, targets, lengths, strict=True))


def run(name: str, context: StudyContext) -> BaseModel | None:
    with seeded(0, context.translator.device):
        return import_module(f"{__name__}.{name}").study(context)


def expected_seconds(name: str, context: StudyContext) -> float | None:
    estimate = getattr(import_module(f"{__name__}.{name}"), "expected_seconds", None)
    with seeded(0, context.translator.device):
        return estimate(context) if estimate else None


def is_timed(name: str) -> bool:
    return getattr(import_module(f"{__name__}.{name}"), "TIMED", False)
