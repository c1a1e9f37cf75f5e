"""One model and seed of an experiment: what its folder holds, and how it is trained and opened."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onevector.config.schema import DataConfig
from onevector.data.prepared import PreparedCorpus
from onevector.parts.build import build_model
from onevector.runs.specs import ModelSpec
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, check_digests, write_bytes
from onevector.storage.model_folder import METADATA, TRAINED_ON, WEIGHTS, ModelMetadata
from onevector.storage.recipe import Change
from onevector.translator import Translator

if TYPE_CHECKING:
    from onevector.training.fit import Training


class Conflict(NamedTuple):
    """A folder holds other training than what is asked for."""

    folder: Path
    changes: list[Change]  # none if it cannot be told what its weights are

    def __str__(self) -> str:
        if not self.changes:
            return f"{self.folder} holds weights, but its {METADATA} is missing or damaged."
        return f"{self.folder} was trained before these changed: {'; '.join(map(str, self.changes))}."


@dataclass
class Job:
    name: str
    folder: Path  # its MODEL_DIR
    spec: ModelSpec
    metadata: ModelMetadata  # what the experiment asks for
    prepared: PreparedCorpus
    prefers_cpu_bfloat16: bool = False  # decided for the whole experiment

    @property
    def seed(self) -> int:
        return self.metadata.recipe.seed

    @property
    def label(self) -> str:
        return f"{self.name}, seed {self.seed}"

    def replacement(self) -> "Job":
        """The same job in a folder beside this one, which it takes over only when it has finished."""
        return replace(self, folder=self.folder.with_name(f"next-{self.folder.name}"))

    def has_checkpoint(self) -> bool:
        return any(self.folder.glob("checkpoints/*.safetensors"))

    def has_weights(self) -> bool:
        return (self.folder / WEIGHTS).exists() or self.has_checkpoint()

    def conflict(self) -> Conflict | None:
        if not self.has_weights():
            return None
        try:
            changes = self.metadata.changes_from(ModelMetadata.read(self.folder), self.spec.defaults)
        except DamagedFile:
            return Conflict(self.folder, [])
        return Conflict(self.folder, changes) if changes else None

    def has_older_model_code(self) -> bool:
        return self.has_weights() and ModelMetadata.read(self.folder).model_code != self.metadata.model_code

    def is_trained(self) -> bool:
        """Only the weights count. The vocabulary can be restored from the prepared data."""
        try:
            outcome = ModelMetadata.read(self.folder).outcome
            check_digests(self.folder, {WEIGHTS: outcome.files.get(WEIGHTS, "") if outcome else ""})
        except DamagedFile:
            return False
        return self.conflict() is None

    def lost_vocabulary(self) -> dict[Path, bytes]:
        """Its files that are missing or damaged, with what they should hold."""
        files = {self.folder / name: content for name, content in self.prepared.tokenizer.files().items()}
        return {path: content for path, content in files.items() if not path.exists() or path.read_bytes() != content}

    def restore_vocabulary(self) -> None:
        for path, content in self.lost_vocabulary().items():
            log.warning(f"{path} was missing or damaged, and is restored.")
            write_bytes(path, content)

    def lay_out(self, data: DataConfig) -> None:
        if self.has_weights():
            stored = ModelMetadata.read(self.folder)
            self.metadata.model_code = stored.model_code  # the code that training began with
            if stored.outcome:
                log.warning(f"The weights in {self.folder} are damaged, and will be made again.")
        text = self.spec.training_text(self.prepared, data)
        self.metadata.knows_its_sources = text.is_complete
        data_files = self.prepared.tokenizer.files() | {TRAINED_ON: text.keys.tobytes()}
        self.metadata.lay_out(self.folder, data_files, self.spec.code)

    def training(self, may_use_graphs: bool = True) -> "Training":
        from onevector.training.fit import Training  # Lightning is slow to import, and translating needs none

        return Training(
            self.name,
            self.folder,
            self.metadata,
            self.spec.code,
            self.prepared,
            may_use_graphs,
            self.prefers_cpu_bfloat16,
        )

    def train(self, progress: ProgressCallback, may_use_graphs: bool = True) -> None:
        from onevector.training.fit import fit

        self.spec.check_unchanged()
        fit(self.training(may_use_graphs), progress)

    def training_bytes(self) -> int:
        """An estimate of its memory on a GPU."""
        from onevector.training.footprint import training_bytes

        recipe = self.metadata.recipe
        model = build_model(recipe.model, self.spec.code, *self.prepared.tokenizer.sizes)
        return training_bytes(model, self.prepared.split("train"), recipe.train)

    def translator(self) -> Translator:
        # The experiment's own code and tokenizer: a copy in the folder may have come from anywhere.
        self.spec.check_unchanged()
        model, train = self.metadata.recipe.model, self.metadata.recipe.train
        tokenizer = self.prepared.tokenizer
        return Translator.open(self.folder, model, self.spec.code, tokenizer, train.accelerator, train.fast_path)
