"""A trained model under evaluate.systems, which this run only asks for its translations."""

from dataclasses import dataclass
from pathlib import Path

from onevector.config.schema import DataConfig, EvaluateConfig, Experiment, ModelEntry
from onevector.data.languages import display_name
from onevector.errors import OnevectorError
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.results import SystemScores
from onevector.runs.folder import MODELS, StoredWork
from onevector.runtime.progress import ProgressCallback
from onevector.storage.files import digest, file_digest
from onevector.storage.model_folder import WEIGHTS, ModelMetadata, find_model
from onevector.translator import Translator


@dataclass
class OutsideModel:
    name: str
    folder: Path
    metadata: ModelMetadata
    experiment: Experiment
    trust_code: bool

    @classmethod
    def all_of(cls, experiment: Experiment, trust_code: bool) -> list["OutsideModel"]:
        """The other entries of evaluate.systems are files of outputs."""
        found, ours = [], (experiment.data.source_lang, experiment.data.output_lang)
        for name, path in experiment.evaluate.systems.items() if experiment.evaluate.split == "test" else ():
            try:
                if not (folder := find_model(path)).is_dir():
                    continue
                metadata = ModelMetadata.read(folder)
                metadata.check_files(folder)
                metadata.trusted_code(folder, trust_code)
                if list(map(display_name, metadata.languages)) != list(map(display_name, ours)):  # codes or names
                    raise OnevectorError(
                        f"{path} translates {' to '.join(metadata.languages)}, and this run {' to '.join(ours)}. "
                        "Name a model of this run's languages."
                    )
            except OnevectorError as error:
                raise OnevectorError(f"evaluate.systems.{name}: {error}") from error
            found.append(cls(name, folder, metadata, experiment, trust_code))
        return found

    @property
    def settings(self) -> EvaluateConfig:
        """The run's search, except that a shipped model keeps the length penalty that was tuned for it."""
        own = self.metadata.length_penalty
        return self.experiment.evaluate.model_copy(update={} if own == 1 else {"length_penalty": own})

    def translations(self, out: Path, other: str | None, sources: list[str]) -> StoredWork:
        path = out / MODELS / self.name / "translations" / (f"other/{other}.json" if other else "test.json")
        return StoredWork(path, [file_digest(self.folder / WEIGHTS), digest(sources), self.settings.search])

    def translate(self, work: StoredWork, sources: list[str], progress: ProgressCallback) -> None:
        train = self.experiment.train
        translator = Translator.load(self.folder, self.trust_code, train.accelerator, train.fast_path)
        found = translator.search(sources, **self.settings.search, progress=progress)
        stored = {"outputs": translator.texts(found), "capped": [each.capped for each in found]}
        work.write(stored | {"cut": translator.is_cut(sources).tolist()})

    def describe(self, system: SystemScores) -> None:
        recipe, data = self.metadata.recipe, DataConfig(**self.metadata.data_settings, path="another")
        system.settings = system_settings(ModelEntry(**dict(recipe.model), train=recipe.train), data, self.settings)
        system.settings |= identity(recipe)
        system.origin, system.parameters = "outside", getattr(self.metadata.outcome, "parameters", None)
        system.describe(recipe.model, recipe.train)
