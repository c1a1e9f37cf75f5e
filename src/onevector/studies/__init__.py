"""Measurements beyond the curve. Each is a function that gives its numbers, or None if it lacks sentences."""

import pkgutil
from dataclasses import dataclass

from pydantic import BaseModel

from onevector.config.schema import Experiment
from onevector.data.languages import length_of
from onevector.data.prepared import EncodedPair, PreparedCorpus
from onevector.runtime.seeding import seeded
from onevector.storage.model_folder import Code, Recipe
from onevector.storage.text import Pair
from onevector.translator import Translator

_FILES = {"joined": "length", "loss": "length", "probe": "probe", "path": "path", "cost": "cost", "speed": "cost"}
TIMED = ("cost", "speed")  # these run with the machine to themselves


@dataclass
class Context:
    """What a study is given: one trained model of its own to use up, with its data and settings."""

    translator: Translator
    recipe: Recipe
    code: Code
    prepared: PreparedCorpus
    experiment: Experiment
    pairs: list[Pair]  # of the evaluated split, without any that a model trained on

    def held_out(self) -> list[EncodedPair]:
        """Those pairs as ids, without any that have an empty side."""
        source, target, unit = self.prepared.tokenizer.source, self.prepared.tokenizer.target, self.prepared.unit
        return [(source.encode([s])[0], target.encode([t])[0], length_of(s, unit)) for s, t in self.pairs if s and t]


def run(name: str, context: Context) -> BaseModel | None:
    if name != "joined" and context.translator.model.encoder.asks_for("text"):
        return None  # the others feed the encoder token ids or embeddings of their own
    with seeded(0, context.translator.device):
        return pkgutil.resolve_name(f"{__name__}.{_FILES[name]}:{name}")(context)
