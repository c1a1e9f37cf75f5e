"""One model and seed of an experiment: whether it needs work, and the work that a process does on it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onevector import studies
from onevector.config.schema import Experiment, Study
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import UNKNOWN
from onevector.inference.translator import Translator
from onevector.pipeline.models import Blueprint
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, digest, write_bytes
from onevector.storage.model_folder import METADATA, WEIGHTS, ModelMetadata
from onevector.storage.model_outputs import StoredWork, stored_study, stored_translations
from onevector.storage.run_folder import model_folder
from onevector.storage.text import Pair
from onevector.studies.context import StudyContext


@dataclass
class Job:
    name: str
    folder: Path  # its MODEL_DIR
    blueprint: Blueprint
    metadata: ModelMetadata  # what the experiment asks for
    data: Path
    experiment: Experiment
    other_tests: dict[str, list[Pair]]

    @property
    def seed(self) -> int:
        return self.metadata.recipe.seed

    @property
    def label(self) -> str:
        return f"{self.name}, seed {self.seed}"

    def replacement(self) -> "Job":
        """The same job in a folder beside this one, which it takes over only when it has finished."""
        return replace(self, folder=self.folder.with_name(f"next-{self.folder.name}"))

    def has_weights(self) -> bool:
        return (self.folder / WEIGHTS).exists() or any(self.folder.glob("checkpoints/*.safetensors"))

    def conflict(self) -> str | None:
        """Why the training that the folder holds is not what is asked for, if it is not."""
        if not self.has_weights():
            return None
        try:
            changes = self.metadata.changes_from(ModelMetadata.read(self.folder), self.blueprint.defaults)
        except DamagedFile:
            return f"{self.folder} holds weights, but its {METADATA} is missing or damaged."
        return f"{self.folder} was trained before these changed: {'; '.join(changes)}." if changes else None

    def has_older_model_code(self) -> bool:
        return self.has_weights() and ModelMetadata.read(self.folder).model_code != self.metadata.model_code

    def is_trained(self) -> bool:
        try:
            metadata = ModelMetadata.read(self.folder)
            metadata.check_files(self.folder)
        except DamagedFile:
            return False
        return bool(metadata.outcome) and not self.conflict()

    def lay_out(self) -> None:
        if self.has_weights():
            stored = ModelMetadata.read(self.folder)
            self.metadata.model_code = stored.model_code  # the code that training began with
            if stored.outcome:
                log.warning(f"A file of {self.folder} is damaged, and will be made again.")
        self.metadata.lay_out(self.folder, Prepared(self.data).tokenizer.files(), self.blueprint.code)

    def train(self, progress: ProgressCallback) -> None:
        from onevector.training.fit import fit  # Lightning is slow to import, and translating needs none

        self.blueprint.check_unchanged()
        fit(self.metadata, self.blueprint.code, Prepared(self.data), self.folder, progress)

    def translator(self) -> Translator:
        # The experiment's own code and tokenizer: a copy in the folder may have come from anywhere.
        self.blueprint.check_unchanged()
        recipe, tokenizer = self.metadata.recipe, Prepared(self.data).tokenizer
        translator = Translator.open(
            self.folder, recipe.model, self.blueprint.code, tokenizer, recipe.train.accelerator
        )
        translator.fast_path = recipe.train.fast_path
        return translator

    def _translations(self, other: str | None) -> StoredWork:
        evaluate = self.experiment.evaluate
        if other:
            return stored_translations(self.folder, f"other/{other}", digest(self.other_tests[other]), evaluate)
        return stored_translations(self.folder, evaluate.split, Prepared(self.data).digest_of(evaluate.split), evaluate)

    def translations(self, other: str | None = None) -> dict[str, Any] | None:
        """Of the evaluated split, or of one of the other test sets."""
        return self._translations(other).read()

    def translate(self, other: str | None, progress: ProgressCallback) -> None:
        prepared, translator, evaluate = Prepared(self.data), self.translator(), self.experiment.evaluate
        pairs = self.other_tests[other] if other else prepared.sentences(evaluate.split)
        found = translator.search([source for source, _ in pairs], **evaluate.search, progress=progress)
        stored: dict[str, Any] = {
            "outputs": translator.texts(found),
            "capped": [hypothesis.capped for hypothesis in found],
        }
        if evaluate.known_words and not other:
            sources = [source for source, _ in known_word_pairs(prepared, evaluate.split)]
            known = translator.search(sources, **evaluate.search, ban_unknown=True, progress=progress)
            stored["known_words"] = translator.texts(known)
        work = self._translations(other)
        write_bytes(work.path.with_suffix(".txt"), "".join(f"{output}\n" for output in stored["outputs"]).encode())
        work.write(stored)

    def _study(self, study: Study) -> StoredWork:
        evaluate = self.experiment.evaluate
        return stored_study(self.folder, study, Prepared(self.data).digest_of(evaluate.split), evaluate)

    def measurement(self, study: Study) -> dict[str, Any] | None:
        return self._study(study).read()

    def context(self, translator: Translator) -> StudyContext:
        recipe, experiment = self.metadata.recipe, self.experiment
        prepared = Prepared(self.data)
        return StudyContext(translator, recipe, self.blueprint.code, prepared, experiment.data, experiment.evaluate)

    def study(self, study: Study, progress: ProgressCallback) -> None:
        progress(0, None, "measuring")
        found = studies.run(study, self.context(self.translator()))
        if found is None:
            log.warning(
                f"The {study} study of {self.name} is left out: it has too few sentences, or nothing to measure."
            )
        self._study(study).write({"numbers": found and found.model_dump(mode="json")})
        progress(1, 1, "done")


def known_word_pairs(prepared: Prepared, split: str) -> list[Pair]:
    """The pairs with no unknown word on either side."""
    source, target = prepared.tokenizer.source, prepared.tokenizer.target
    pairs = prepared.sentences(split)
    return [pair for pair in pairs if UNKNOWN not in source.encode([pair[0]])[0] + target.encode([pair[1]])[0]]


def jobs_of(
    experiment: Experiment,
    blueprints: dict[str, Blueprint],
    prepared: Prepared,
    other_tests: dict[str, list[Pair]],
    out: Path,
) -> list[Job]:
    return [
        Job(
            name,
            model_folder(out, name, seed),
            blueprint,
            blueprint.metadata(seed, prepared, experiment.data),
            prepared.folder,
            experiment,
            other_tests,
        )
        for seed in experiment.seeds
        for name, blueprint in blueprints.items()
    ]
