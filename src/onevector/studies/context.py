"""What a study is given: one trained model of its own to use up, with its data and settings."""

from dataclasses import dataclass

from onevector.config.schema import DataConfig, EvaluateConfig
from onevector.data.languages import length_of
from onevector.data.prepared import EncodedPair, Prepared
from onevector.inference.translator import Translator
from onevector.storage.model_folder import Code, Recipe


@dataclass
class StudyContext:
    translator: Translator
    recipe: Recipe
    code: Code
    prepared: Prepared
    data: DataConfig
    settings: EvaluateConfig

    def held_out(self) -> list[EncodedPair]:
        """The evaluated split as ids, without pairs that have an empty side."""
        tokenizer = self.prepared.tokenizer
        pairs = [pair for pair in self.prepared.sentences(self.settings.split) if all(pair)]
        sources = tokenizer.source.encode([source for source, _ in pairs])
        targets = tokenizer.target.encode([target for _, target in pairs])
        lengths = [length_of(source, self.prepared.unit) for source, _ in pairs]
        return list(zip(sources, targets, lengths, strict=True))
