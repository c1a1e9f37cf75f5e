"""One model and seed of an experiment: whether it needs work, and the work that a process does on it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onevector.config.parts import encoder_file
from onevector.config.schema import Experiment, Study
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import UNKNOWN
from onevector.errors import OnevectorError
from onevector.inference.translator import Translator
from onevector.registry.lookup import encoder_source
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, digest, read_json, write_bytes, write_json
from onevector.storage.model_folder import ENCODER_COPY, METADATA, WEIGHTS, ModelMetadata, recipe_of
from onevector.storage.text import Pair
from onevector.studies import STUDIES, StudyContext

_STORED_FORMAT = 1  # of translations and studies
# The keys under `evaluate` that each of them depends on.
_TRANSLATION_KEYS = {"beam", "length_penalty", "known_words"}
_STUDY_KEYS = {"beam", "length_penalty", "tokenize", "resamples"}


@dataclass
class _StoredWork:
    """What a model has computed, tied to the weights, sentences and settings that it came from."""

    path: Path
    origin: list[Any]

    def read(self) -> dict[str, Any] | None:
        try:
            content = read_json(self.path, _STORED_FORMAT)
        except DamagedFile:
            return None
        return content if content.pop("check", None) == digest([*self.origin, content]) else None

    def write(self, content: dict[str, Any]) -> None:
        content = {"format": _STORED_FORMAT} | content
        write_json(self.path, content | {"check": digest([*self.origin, content])})


@dataclass
class Job:
    name: str
    folder: Path  # its MODEL_DIR
    metadata: ModelMetadata  # what the experiment asks for
    data: Path
    experiment: Experiment
    other_tests: dict[str, list[Pair]]

    @property
    def label(self) -> str:
        return f"{self.name}, seed {self.metadata.recipe.seed}"

    def conflict(self) -> str | None:
        """Why the training that the folder holds is not what is asked for, if it is not."""
        if not (self.folder / WEIGHTS).exists() and not any(self.folder.glob("checkpoints/*.safetensors")):
            return None
        try:
            changes = self.metadata.changes_from(ModelMetadata.read(self.folder))
        except DamagedFile:
            return f"{self.folder} holds weights, but its {METADATA} is missing or damaged."
        return f"{self.folder} was trained before these changed: {'; '.join(changes)}." if changes else None

    def is_trained(self) -> bool:
        try:
            metadata = ModelMetadata.read(self.folder)
            metadata.check_files(self.folder)
        except DamagedFile:
            return False
        return bool(metadata.outcome) and not self.conflict()

    def discard(self) -> None:
        # One rename, so that a kill cannot leave old checkpoints for new settings to resume from.
        discarded = self.folder.with_name(".discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(self.folder.rename(discarded))

    def lay_out(self) -> None:
        """Make the folder self-contained, so that it translates as soon as it has weights."""
        if (self.folder / WEIGHTS).exists() and ModelMetadata.read(self.folder).outcome:
            log.warning(f"A file of {self.folder} is damaged, and will be made again.")
        Prepared(self.data).tokenizer.save(self.folder)
        if file := encoder_file(self.metadata.recipe.model.encoder.name):
            write_bytes(self.folder / ENCODER_COPY, file.read_bytes())
        self.metadata.write(self.folder)

    def train(self, progress: ProgressCallback) -> None:
        from onevector.training.fit import fit  # Lightning is slow to import, and translating needs none

        fit(self.metadata, Prepared(self.data), self.folder, progress)

    def translator(self) -> Translator:
        # The experiment's own encoder and tokenizer: a copy in the folder may have come from anywhere.
        recipe = self.metadata.recipe
        return Translator.open(self.folder, recipe.model, Prepared(self.data).tokenizer, recipe.train.accelerator)

    def _work(self, name: str, keys: set[str], other: str | None = None) -> _StoredWork:
        outcome, evaluate = ModelMetadata.read(self.folder).outcome, self.experiment.evaluate
        sentences = digest(self.other_tests[other]) if other else Prepared(self.data).files[f"{evaluate.split}.json"]
        origin = [outcome and outcome.files, sentences, evaluate.model_dump(include=keys)]
        return _StoredWork(self.folder / f"{name}.json", origin)

    def _translations(self, other: str | None) -> _StoredWork:
        name = f"other/{other}" if other else self.experiment.evaluate.split
        return self._work(f"translations/{name}", _TRANSLATION_KEYS, other)

    def translations(self, other: str | None = None) -> dict[str, Any] | None:
        """Of the evaluated split, or of one of the other test sets."""
        return self._translations(other).read()

    def translate(self, other: str | None, progress: ProgressCallback) -> None:
        prepared, translator, evaluate = Prepared(self.data), self.translator(), self.experiment.evaluate
        decode = prepared.tokenizer.target.decode
        pairs = self.other_tests[other] if other else prepared.sentences(evaluate.split)
        found = translator.search([source for source, _ in pairs], **evaluate.search, progress=progress)
        stored: dict[str, Any] = {
            "outputs": [decode(hypothesis.tokens) for hypothesis in found],
            "capped": [hypothesis.capped for hypothesis in found],
        }
        if evaluate.known_words and not other:
            sources = [source for source, _ in known_word_pairs(prepared, evaluate.split)]
            known = translator.search(sources, **evaluate.search, ban_unknown=True, progress=progress)
            stored["known_words"] = [decode(hypothesis.tokens) for hypothesis in known]
        work = self._translations(other)
        write_bytes(work.path.with_suffix(".txt"), "".join(f"{output}\n" for output in stored["outputs"]).encode())
        work.write(stored)

    def measurement(self, study: Study) -> dict[str, Any] | None:
        return self._work(f"studies/{study}", _STUDY_KEYS).read()

    def study(self, study: Study, progress: ProgressCallback) -> None:
        progress(0, None, "measuring")
        data, evaluate = self.experiment.data, self.experiment.evaluate
        found = STUDIES[study](
            StudyContext(self.translator(), self.metadata.recipe, Prepared(self.data), data, evaluate)
        )
        if found is None:
            log.warning(f"There are too few sentences for the {study} study of {self.name}. Use more data.")
        self._work(f"studies/{study}", _STUDY_KEYS).write({"numbers": found and found.model_dump(mode="json")})
        progress(1, 1, "done")


def known_word_pairs(prepared: Prepared, split: str) -> list[Pair]:
    """The pairs with no unknown word on either side."""
    source, target = prepared.tokenizer.source, prepared.tokenizer.target
    pairs = prepared.sentences(split)
    return [pair for pair in pairs if UNKNOWN not in source.encode([pair[0]])[0] + target.encode([pair[1]])[0]]


def jobs_of(experiment: Experiment, prepared: Prepared, other_tests: dict[str, list[Pair]], out: Path) -> list[Job]:
    data_settings = experiment.data.model_dump(mode="json", exclude={"path", "cache"})
    return [
        Job(
            name,
            out / "models" / name / f"seed-{seed}",
            ModelMetadata(
                tokenizer=prepared.tokenizer.kind,
                recipe=recipe_of(system, seed, prepared.training_digest, encoder_source(system.encoder.name)),
                data_settings=data_settings,
            ),
            prepared.folder,
            experiment,
            other_tests,
        )
        for seed in experiment.seeds
        for name, system in experiment.models.items()
    ]


def refuse_conflicts(jobs: list[Job]) -> None:
    if conflicts := [conflict for job in jobs if (conflict := job.conflict())]:
        others = f" So were {len(conflicts) - 1} more." if len(conflicts) > 2 else " So was one more."
        raise OnevectorError(
            f"{conflicts[0]}{others if conflicts[1:] else ''} Choose another --out to keep both, "
            "or pass --overwrite to `run` or `train` to train the changed models again."
        )
