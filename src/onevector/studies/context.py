"""What a study is given, and how it declines."""

from dataclasses import dataclass

from onevector.config.schema import DataConfig, EvaluateConfig
from onevector.data.prepared import EncodedPair, PreparedCorpus
from onevector.data.scripts import length_of
from onevector.model.base import TranslationModel
from onevector.storage.model_folder import Code
from onevector.storage.recipe import Recipe
from onevector.storage.text import Pair
from onevector.translator import Translator


class DoesNotApply(Exception):
    """The message says why, in a few words."""


@dataclass
class Context:
    """One trained model, which the study may use up, with its data and settings."""

    translator: Translator
    recipe: Recipe
    code: Code
    corpus: PreparedCorpus
    data: DataConfig
    evaluate: EvaluateConfig
    pairs: list[Pair]  # of the evaluated split, without any that a model trained on

    def model_of_ids(self) -> TranslationModel:
        """For a study that feeds it ids or embeddings of its own."""
        if self.translator.model.reads_text:
            raise DoesNotApply("its encoder reads text, and the study feeds it tokens")
        return self.translator.model

    def held_out(self) -> list[EncodedPair]:
        """The pairs as ids, without any that have an empty side."""
        tokenizer = self.corpus.tokenizer
        sources = [source for source, target in self.pairs if source and target]
        targets = [target for source, target in self.pairs if source and target]
        lengths = [length_of(source, self.corpus.unit) for source in sources]
        encoded = zip(tokenizer.source.encode(sources), tokenizer.target.encode(targets), lengths, strict=True)
        return [EncodedPair(*pair) for pair in encoded]
