"""A model that this run trained, as a system. Its translations and studies are kept in its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from onevector import studies
from onevector.config.schema import DataConfig, EvaluateConfig, Study
from onevector.data.tokenizer import UNKNOWN
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.results import SystemFacts, Training
from onevector.evaluation.texts import Text
from onevector.model.attention import PositionPrior
from onevector.runs.inputs import Inputs
from onevector.runs.jobs import Job
from onevector.runs.scoring import TestSet
from onevector.runs.stored_work import StoredWork
from onevector.runtime.progress import ProgressCallback, no_progress
from onevector.runtime.workers import Task
from onevector.storage.files import digest
from onevector.storage.model_folder import ModelMetadata
from onevector.storage.recipe import Settings
from onevector.storage.text import Pair
from onevector.studies.context import Context, DoesNotApply
from onevector.systems.base import Outputs, System
from onevector.translator import Translator


@dataclass
class OwnModel(System):
    job: Job
    data: DataConfig
    settings: EvaluateConfig
    inputs: Inputs
    studies: list[Study]  # only a model's first seed has any

    is_ours = True

    def __post_init__(self) -> None:
        self.seed = self.job.seed

    # What is stored

    def translations(self, test: TestSet) -> StoredWork:
        if test is self.inputs.test:
            name, sentences = test.name, self.job.prepared.digest_of(test.name)
        else:
            name, sentences = f"other/{test.name}", digest(test.pairs)
        return StoredWork.translations(self.job.folder, name, sentences, self.settings)

    def _measurement(self, study: Study) -> StoredWork:
        test = self.inputs.test
        sentences = digest(test.scored_pairs) if test.seen.any() else self.job.prepared.digest_of(test.name)
        return StoredWork.study(self.job.folder, study, sentences, self.settings)

    # What is left to do

    def untranslated(self) -> list[TestSet]:
        return [test for test in self.inputs.all_tests if not self.translations(test).read()]

    def translation_tasks(self) -> list[Task]:
        label = self.job.label
        return [
            Task(f"Translating {test.name} with {label}", partial(self._search, test)) for test in self.untranslated()
        ]

    def study_tasks(self, timed: bool) -> list[Task]:
        names = [name for name in self.studies if (name in studies.TIMED) == timed]
        missing = [name for name in names if not self._measurement(name).read()]
        return [Task(f"The {name} study of {self.job.name}", partial(self._study, name)) for name in missing]

    def _search(self, test: TestSet, progress: ProgressCallback) -> None:
        translator = self.job.translator()
        sources = test.source.lines
        hypotheses = translator.search(sources, **self.settings.search, progress=progress)
        stored: dict[str, Any] = {
            "outputs": translator.texts(hypotheses),
            "capped": [hypothesis.capped for hypothesis in hypotheses],
            **_measured(translator, sources),
        }
        if self.settings.known_words and test is self.inputs.test:
            known_sources = [source for source, _ in self.known_word_pairs()]
            known = translator.search(known_sources, **self.settings.search, ban_unknown=True, progress=progress)
            stored["known_words"] = translator.texts(known)
        self.translations(test).write(stored)

    def known_word_pairs(self) -> list[Pair]:
        """The pairs with no unknown word on either side."""
        tokenizer, test = self.job.prepared.tokenizer, self.inputs.test
        sources = tokenizer.source.encode(test.source.lines)
        targets = tokenizer.target.encode(test.references[0].lines)
        rows = zip(test.pairs, sources, targets, strict=True)
        return [pair for pair, source, target in rows if UNKNOWN not in source + target]

    def _study(self, study: Study, progress: ProgressCallback) -> None:
        progress(0, None, "measuring")
        job, pairs = self.job, self.inputs.test.scored_pairs
        context = Context(
            job.translator(), job.metadata.recipe, job.spec.code, job.prepared, self.data, self.settings, pairs
        )
        try:
            stored: dict[str, Any] = {"numbers": studies.run(study, context).model_dump(mode="json")}
        except DoesNotApply as reason:
            stored = {"numbers": None, "reason": str(reason)}
        self._measurement(study).write(stored)
        progress(1, 1, "done")

    # As a system

    def translate(self, sources: Sequence[str], progress: ProgressCallback = no_progress) -> Outputs:
        """`sources` are those of one of the run's test sets, which its tasks have translated."""
        test = next(test for test in self.inputs.all_tests if test.source.lines is sources)
        stored = self.translations(test).read()
        if "sizes" not in stored:
            stored |= _measured(self.translator, test.source.lines)
        sizes = np.array(stored["sizes"], np.int32).T
        return Outputs(Text(self.job.label, stored["outputs"]), stored["capped"], stored["cut"], sizes)

    @cached_property
    def translator(self) -> Translator:
        return self.job.translator()

    def release(self) -> None:
        vars(self).pop("translator", None)

    def facts(self) -> SystemFacts:
        recipe = self.job.metadata.recipe
        facts = SystemFacts.of_model(recipe.model, recipe.train)
        facts.settings = self._settings()
        facts.most_slots = self.translator.model.memory.most_slots if self.translator.model.memory else None
        facts.training = [self.training()]
        facts.parameters = self._outcome().parameters
        facts.studies = dict.fromkeys(get_args(Study))
        for name in self.studies:
            stored = self._measurement(name).read()
            facts.studies[name] = stored["numbers"]
            if reason := stored.get("reason"):
                facts.studies_left_out[name] = reason
        return facts

    def training(self) -> Training:
        return Training(seed=self.job.seed, steps=self.job.metadata.recipe.train.steps, **self._outcome().model_dump())

    def _outcome(self) -> Any:
        return ModelMetadata.read(self.job.folder).outcome

    def _settings(self) -> Settings:
        """As the model has them, which is not always as the config asks."""
        spec, recipe = self.job.spec, self.job.metadata.recipe
        asked = system_settings(recipe.model, recipe.train, self.data, self.settings)
        settings = {key: value for key, value in asked.items() if (key, value) not in spec.defaults.items()}
        settings |= {f"model.{place}.code": code.digest for place, code in spec.code.items()}
        settings |= identity(recipe)
        model = self.translator.model
        if model.encoder and model.encoder.vector_size:
            settings["model.summary_size"] = model.config.summary_size
        if model.memory:
            # The attention may take no prior, or the slots may have no positions.
            has_positions = self.translator.read([""]).memory.positions is not None
            if not (has_positions and any(isinstance(part, PositionPrior) for part in model.modules())):
                settings["model.position_prior"] = False
        return settings


def _measured(translator: Translator, sources: list[str]) -> dict[str, Any]:
    return {"sizes": translator.sizes(sources).T.tolist(), "cut": translator.is_cut(sources).tolist()}
