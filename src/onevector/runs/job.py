"""One model and seed of an experiment: what its folder holds, and training it."""

from dataclasses import dataclass, replace
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.prepared import Prepared
from onevector.runs.models import ModelSpec
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, check_digests, write_bytes
from onevector.storage.model_folder import METADATA, TRAINED_ON, WEIGHTS, ModelMetadata
from onevector.translator import Translator


@dataclass
class Job:
    name: str
    folder: Path  # its MODEL_DIR
    spec: ModelSpec
    metadata: ModelMetadata  # what the experiment asks for
    data: Path  # the prepared folder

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

    def conflict(self) -> str | None:
        """Why the training that the folder holds is not what is asked for, if it is not."""
        if not self.has_weights():
            return None
        try:
            changes = self.metadata.changes_from(ModelMetadata.read(self.folder), self.spec.defaults)
        except DamagedFile:
            return f"{self.folder} holds weights, but its {METADATA} is missing or damaged."
        return f"{self.folder} was trained before these changed: {'; '.join(changes)}." if changes else None

    def has_older_model_code(self) -> bool:
        return self.has_weights() and ModelMetadata.read(self.folder).model_code != self.metadata.model_code

    def is_trained(self) -> bool:
        """Only the weights count. The vocabulary can be restored from the prepared data."""
        try:
            outcome = ModelMetadata.read(self.folder).outcome
            check_digests(self.folder, {WEIGHTS: outcome.files.get(WEIGHTS, "") if outcome else ""})
        except DamagedFile:
            return False
        return not self.conflict()

    def restore_vocabulary(self) -> None:
        for name, content in Prepared(self.data).tokenizer.files().items():
            if not (self.folder / name).exists() or (self.folder / name).read_bytes() != content:
                log.warning(f"{self.folder / name} was missing or damaged, and is restored.")
                write_bytes(self.folder / name, content)

    def lay_out(self, data: DataConfig) -> None:
        if self.has_weights():
            stored = ModelMetadata.read(self.folder)
            self.metadata.model_code = stored.model_code  # the code that training began with
            if stored.outcome:
                log.warning(f"The weights in {self.folder} are damaged, and will be made again.")
        prepared = Prepared(self.data)
        keys, self.metadata.knows_its_sources = self.spec.sources(prepared, data)
        self.metadata.lay_out(self.folder, prepared.tokenizer.files() | {TRAINED_ON: keys.tobytes()}, self.spec.code)

    def train(self, progress: ProgressCallback) -> None:
        from onevector.training.fit import fit  # Lightning is slow to import, and translating needs none

        self.spec.check_unchanged()
        fit(self.metadata, self.spec.code, Prepared(self.data), self.folder, progress)

    def translator(self) -> Translator:
        # The experiment's own code and tokenizer: a copy in the folder may have come from anywhere.
        self.spec.check_unchanged()
        recipe, tokenizer = self.metadata.recipe, Prepared(self.data).tokenizer
        translator = Translator.open(self.folder, recipe.model, self.spec.code, tokenizer, recipe.train.accelerator)
        translator.fast_path = recipe.train.fast_path
        return translator
