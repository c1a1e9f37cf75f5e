"""One of onevector's own models, from its MODEL_DIR."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from onevector.config.schema import DataConfig, EvaluateConfig
from onevector.data.languages import display_name
from onevector.errors import OnevectorError
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.results import SystemFacts
from onevector.storage.files import digest, file_digest
from onevector.storage.model_folder import WEIGHTS, ModelMetadata
from onevector.storage.text import MAX_SENTENCE, tidy
from onevector.systems.base import CachedSystem
from onevector.systems.cache import Output, OutputCache
from onevector.systems.options import SystemOptions

if TYPE_CHECKING:
    from onevector.translator import Translator

_BATCHES_AT_ONCE = 8  # between two writes to the cache


class TrainedModel(CachedSystem):
    is_ours = True

    def __init__(self, name: str, folder: Path, options: SystemOptions):
        self.folder = folder
        self.options = options
        self.metadata = ModelMetadata.read(folder)
        self.metadata.check_files(folder)
        code = self.metadata.trusted_code(folder, options.trust_code)
        self._refuse_other_languages()
        if not (folder / WEIGHTS).is_file():
            raise OnevectorError(f"{folder} has no {WEIGHTS} yet. Finish its training first.")
        code_digests = {place: files.whole_digest for place, files in code.items()}
        model = [file_digest(folder / WEIGHTS), self.metadata.recipe.model.model_dump(mode="json"), code_digests]
        super().__init__(name, OutputCache(digest([model, self.settings.search]), options.out))

    def _refuse_other_languages(self) -> None:
        theirs = self.metadata.languages
        ours = self.options.source_lang or theirs[0], self.options.target_lang or theirs[1]
        if list(map(display_name, theirs)) != list(map(display_name, ours)):  # each may be a code or a name
            raise OnevectorError(
                f"{self.folder} translates {' to '.join(theirs)}, and this run {' to '.join(ours)}. "
                "Name a model of this run's languages."
            )

    @property
    def settings(self) -> EvaluateConfig:
        """The run's search, except that a shipped model keeps the length penalty that was tuned for it."""
        tuned = self.metadata.length_penalty
        return self.options.evaluate.model_copy(update={} if tuned == 1 else {"length_penalty": tuned})

    def facts(self) -> SystemFacts:
        recipe, outcome = self.metadata.recipe, self.metadata.outcome
        data = DataConfig(**self.metadata.data_settings, path="another")
        facts = SystemFacts.of_model(recipe.model, recipe.train)
        facts.settings = system_settings(recipe.model, recipe.train, data, self.settings) | identity(recipe)
        facts.origin = "outside"
        facts.parameters = outcome.parameters if outcome else None
        return facts

    @cached_property
    def _translator(self) -> "Translator":
        from onevector.translator import Translator

        return Translator.load(self.folder, self.options.trust_code, self.options.device, self.options.fast_path)

    def release(self) -> None:
        vars(self).pop("_translator", None)

    def translate_in_batches(self, sources: list[str]) -> Iterator[dict[str, Output]]:
        by_length = sorted(sources, key=len, reverse=True)
        size = _BATCHES_AT_ONCE * self.settings.batch_size
        for start in range(0, len(by_length), size):
            batch = by_length[start : start + size]
            readable = [tidy(source)[:MAX_SENTENCE] for source in batch]
            hypotheses = self._translator.search(readable, **self.settings.search)
            texts = self._translator.texts(hypotheses)
            cut_by_encoder = self._translator.is_cut(readable)
            yield {
                source: Output(text, hypothesis.capped, bool(is_cut) or len(source) > MAX_SENTENCE)
                for source, text, hypothesis, is_cut in zip(batch, texts, hypotheses, cut_by_encoder, strict=True)
            }
