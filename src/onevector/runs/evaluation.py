"""Translating the test sets with one trained model, and its studies. Each result is kept in the model's folder."""

from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from onevector.config.schema import DataConfig, EvaluateConfig, Study
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import UNKNOWN
from onevector.evaluation import studies
from onevector.evaluation.studies import StudyContext
from onevector.runs.job import Job
from onevector.runs.model_outputs import StoredWork, stored_study, stored_translations
from onevector.runtime.progress import ProgressCallback, log
from onevector.runtime.workers import Task
from onevector.storage.files import digest, write_bytes
from onevector.storage.text import Pair
from onevector.translator import Translator


@dataclass
class Evaluation:
    job: Job
    data: DataConfig
    settings: EvaluateConfig
    other_tests: dict[str, list[Pair]]
    studies: list[Study]  # empty except for a model's first seed
    seen: np.ndarray  # the evaluated split's sentences that a model trained on

    def translations(self, other: str | None = None) -> StoredWork:
        """Of the evaluated split, or of one of the other test sets."""
        if other:
            return stored_translations(
                self.job.folder, f"other/{other}", digest(self.other_tests[other]), self.settings
            )
        return stored_translations(self.job.folder, self.settings.split, self._split_digest(), self.settings)

    def measurement(self, study: Study) -> StoredWork:
        sentences = digest(self.scored_pairs()) if self.seen.any() else self._split_digest()
        return stored_study(self.job.folder, study, sentences, self.settings)

    def scored_pairs(self) -> list[Pair]:
        return list(compress(Prepared(self.job.data).sentences(self.settings.split), ~self.seen))

    def _split_digest(self) -> str:
        return Prepared(self.job.data).digest_of(self.settings.split)

    def translation_tasks(self) -> list[Task]:
        return [
            Task(f"Translating {other or self.settings.split} with {self.job.label}", partial(self._translate, other))
            for other in [None, *self.other_tests]
            if not self.translations(other).read()
        ]

    def study_tasks(self, timed: bool) -> list[Task]:
        return [
            Task(f"The {name} study of {self.job.name}", partial(self._study, name))
            for name in dict.fromkeys(self.studies)
            if studies.is_timed(name) == timed and not self.measurement(name).read()
        ]

    def _translate(self, other: str | None, progress: ProgressCallback) -> None:
        prepared, translator, settings = Prepared(self.job.data), self.job.translator(), self.settings
        pairs = self.other_tests[other] if other else prepared.sentences(settings.split)
        found = translator.search([source for source, _ in pairs], **settings.search, progress=progress)
        stored: dict[str, Any] = {"outputs": translator.texts(found), "capped": [each.capped for each in found]}
        if settings.known_words and not other:
            sources = [source for source, _ in known_word_pairs(prepared, settings.split)]
            known = translator.search(sources, **settings.search, ban_unknown=True, progress=progress)
            stored["known_words"] = translator.texts(known)
        work = self.translations(other)
        write_bytes(work.path.with_suffix(".txt"), "".join(f"{output}\n" for output in stored["outputs"]).encode())
        work.write(stored)

    def context(self, translator: Translator) -> StudyContext:
        job = self.job
        return StudyContext(
            translator,
            job.metadata.recipe,
            job.spec.code,
            Prepared(job.data),
            self.data,
            self.settings,
            self.scored_pairs(),
        )

    def _study(self, study: Study, progress: ProgressCallback) -> None:
        progress(0, None, "measuring")
        found = studies.run(study, self.context(self.job.translator()))
        if found is None:
            log.warning(f"The {study} study of {self.job.name} is left out: it has too little to measure.")
        self.measurement(study).write({"numbers": found and found.model_dump(mode="json")})
        progress(1, 1, "done")


def known_word_pairs(prepared: Prepared, split: str) -> list[Pair]:
    """The pairs with no unknown word on either side."""
    source, target = prepared.tokenizer.source, prepared.tokenizer.target
    pairs = prepared.sentences(split)
    return [pair for pair in pairs if UNKNOWN not in source.encode([pair[0]])[0] + target.encode([pair[1]])[0]]
