"""What an experiment asks of one model: its code, checked before any work, and any model that it starts from."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from onevector.config.schema import DataConfig, ModelEntry, PartConfig
from onevector.data.prepared import PreparedCorpus
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.parts.build import build_model, load_initial_weights, part_classes
from onevector.parts.checks import check_model
from onevector.parts.published_models import pinned
from onevector.runs.parents import Parent
from onevector.runs.training_text import TrainingText, training_text_of
from onevector.storage.files import DamagedFile
from onevector.storage.model_folder import METADATA, Code, ModelMetadata, model_code_digest, read_code
from onevector.storage.recipe import Recipe, Settings


class ModelSpec:
    def __init__(
        self, entry: ModelEntry, parent: Parent | None = None, trust_code: bool = False, home: Path | None = None
    ):
        """`home` is the folder of its seeds in a run."""
        encoder = pinned(entry.encoder, _encoder_in(home) if home else None, trust_code)
        self.entry = entry.model_copy(update={"encoder": encoder})
        self.parent = parent
        self.code = read_code(self.entry)
        parts = part_classes(self.entry, self.code)
        check_model(self.entry, parts)
        self.files = self._users_files()
        self.defaults: Settings = {
            f"model.{place}.{key}": value for place, part in parts.items() for key, value in part.defaults().items()
        }
        if parent and parent.has_weights:  # they must fit
            model = build_model(self.entry, self.code, *parent.tokenizer.sizes)
            load_initial_weights(model, self.entry.model, parent.folder)

    def training_text(self, prepared: PreparedCorpus, data: DataConfig) -> TrainingText:
        """All that it trains on, its parent's text included."""
        if not self.parent:
            return TrainingText(prepared.source_keys(), True)
        inherited = training_text_of(self.parent.described_by, Path(data.cache))
        return TrainingText(np.union1d(prepared.source_keys(), inherited.keys), inherited.is_complete)

    def metadata(self, seed: int, prepared: PreparedCorpus, data: DataConfig) -> ModelMetadata:
        helper_digests = {
            f"{place}/{path}": digest
            for place, code in self.files.items()
            for path, digest in code.helper_digests.items()
        }
        recipe = Recipe(
            model=self.entry.model,
            train=self.entry.train,
            seed=seed,
            data=prepared.training_digest,
            code={place: code.digest for place, code in self.files.items()},
            helper_code=helper_digests,
            initial_weights=self.parent.weights if self.parent else None,
        )
        return ModelMetadata(
            tokenizer=prepared.tokenizer.kind,
            recipe=recipe,
            data_settings=data.model_dump(mode="json", exclude={"path", "cache", "check"}),
            model_code=model_code_digest(),
        )

    def check_correctness(self, longest: int) -> None:
        check_model(self.entry, part_classes(self.entry, self.code), longest)

    def _users_files(self) -> Code:
        return {place: files for place, part in part_classes(self.entry, self.code).items() if (files := part.files())}

    def check_unchanged(self) -> None:
        """A file's code is held here, but a module is imported anew by each process."""
        if edited := [place for place, files in self._users_files().items() if files != self.files[place]]:
            raise OnevectorError(
                f"The module of the {edited[0]} {self.entry.parts[edited[0]].name} was edited after this run began. "
                "Run the command again, or name it as file.py:Class, which is trained from a copy."
            )


def _encoder_in(home: Path) -> PartConfig | None:
    """The one that this model was trained with before."""
    for file in home.glob(f"*/{METADATA}"):
        with suppress(DamagedFile):
            return ModelMetadata.read(file.parent).recipe.model.encoder
    return None


def inherited_tokenizer(specs: Iterable[ModelSpec]) -> Tokenizer | None:
    """That of train.init_from. An experiment's models share their data, and so their vocabulary."""
    by_folder = {spec.parent.folder: spec.parent.tokenizer for spec in specs if spec.parent}
    for first, second in pairwise(by_folder):
        if by_folder[first].files() != by_folder[second].files():
            raise OnevectorError(
                f"train.init_from: {first} and {second} have different vocabularies, but the models of an experiment "
                "share one. Give each its own run, and join their reports."
            )
    return next(iter(by_folder.values()), None)
