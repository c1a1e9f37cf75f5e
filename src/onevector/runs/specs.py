"""What an experiment asks of one model: its code, checked before any work, and any model that it starts from."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from onevector.config import loading
from onevector.config.schema import DataConfig, ModelEntry
from onevector.data.prepared import MANIFEST, PreparedCorpus
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.parts.build import build_model, load_initial_weights, part_classes
from onevector.parts.checks import check_model
from onevector.parts.published_models import pinned
from onevector.runs.folder import CONFIG
from onevector.storage.files import DamagedFile, file_digest
from onevector.storage.model_folder import (
    METADATA,
    TRAINED_ON,
    WEIGHTS,
    Code,
    ModelMetadata,
    find_model,
    model_code_digest,
    read_code,
)
from onevector.storage.recipe import Recipe

_MOST_UNKNOWN = 0.05  # of the training tokens


@dataclass
class Parent:
    folder: Path
    weights: str  # their digest
    tokenizer: Tokenizer
    described_by: Path  # its folder, or that of its finished child
    has_weights: bool = True

    @classmethod
    def read(cls, name: str | None) -> "Parent | None":
        if not name:
            return None
        folder = find_model(name)
        try:
            metadata = ModelMetadata.read(folder)
            metadata.check_files(folder)
            return cls(folder, file_digest(folder / WEIGHTS), Tokenizer.load(folder, metadata.tokenizer), folder)
        except OnevectorError as error:
            raise OnevectorError(f"train.init_from: {error}") from error

    @classmethod
    def of_finished(cls, name: str, child: Path, trains: bool) -> "Parent | None":
        """A finished model stands in for a parent that is gone, or that has changed where nothing is to be trained."""
        metadata, folder = ModelMetadata.read(child), find_model(name)
        then, weights = metadata.recipe.train.init_from or "", str(metadata.recipe.initial_weights)
        is_as_it_was = (folder / WEIGHTS).is_file() and file_digest(folder / WEIGHTS) == weights
        if not is_as_it_was and not (trains and folder.exists()) and _is_same_place(name, then, child.parents[2]):
            with suppress(DamagedFile):
                metadata.check_files(child)
                return cls(folder, weights, Tokenizer.load(child, metadata.tokenizer), child, has_weights=False)
        return cls.read(name)

    def refuse_other_languages(self, data: DataConfig, prepared: PreparedCorpus) -> None:
        """Going on in other languages is fine if the vocabulary serves them, and if they are not just exchanged."""
        theirs, ours = ModelMetadata.read(self.described_by).languages, (data.source_lang, data.output_lang)
        unknown = prepared.unknown_share()
        if data.check and theirs != ours and (theirs[::-1] == ours or unknown > _MOST_UNKNOWN):
            raise OnevectorError(
                f"train.init_from: {self.folder} translates {' to '.join(theirs)}, and this run {' to '.join(ours)}, "
                f"with {unknown:.0%} of its tokens unknown to that model. Set data.source_lang and data.target_lang to "
                "its languages, or start from another model. If you mean it, set data.check=false."
            )


def _is_same_place(name: str, then: str, run: Path) -> bool:
    """The working folder may be another than at training."""
    provenance = loading.read_provenance(run / CONFIG) if (run / CONFIG).is_file() else None
    start = run / (provenance or {}).get("working_folder", "../..")
    return Path(name) == Path(then) or Path(name).expanduser().resolve() == (start / Path(then).expanduser()).resolve()


def sources_of(folder: Path, cache: Path) -> tuple[np.ndarray, bool]:
    """The keys of the sources that a model trained on, and whether those are all of them."""
    metadata = ModelMetadata.read(folder)
    if (folder / TRAINED_ON).is_file():
        return np.fromfile(folder / TRAINED_ON, "<u8"), metadata.knows_its_sources
    # An earlier release, or a user's own Trainer, wrote no such file. The prepared data may still be there.
    caches = [cache]
    with suppress(OnevectorError, OSError, IndexError):
        caches.append(Path(loading.load(folder.absolute().parents[2] / CONFIG).data.cache).expanduser())
    for manifest in (path for each in caches for path in each.glob(f"*/*/{MANIFEST}")):
        with suppress(OnevectorError):
            if (prepared := PreparedCorpus(manifest.parent)).training_digest == metadata.recipe.data:
                return prepared.source_keys(), not metadata.recipe.train.init_from
    return np.zeros(0, "<u8"), False


class ModelSpec:
    def __init__(
        self, system: ModelEntry, parent: Parent | None = None, trust_code: bool = False, home: Path | None = None
    ):
        """`home` is the folder of its seeds in a run."""
        earlier = None
        for file in home.glob(f"*/{METADATA}") if home else ():
            with suppress(DamagedFile):
                earlier = ModelMetadata.read(file.parent).recipe.model.encoder
        system = system.model_copy(update={"encoder": pinned(system.encoder, earlier, trust_code)})
        self.system, self.code = system, read_code(system)
        parts = part_classes(system, self.code)
        check_model(system, parts)
        self.files = self._users_files()
        self.defaults: dict[str, Any] = {
            f"model.{kind}.{key}": value for kind, part in parts.items() for key, value in part.defaults().items()
        }
        self.parent = parent
        if parent and parent.has_weights:
            model = build_model(system, self.code, *parent.tokenizer.sizes)
            load_initial_weights(model, system.model, parent.folder)

    def sources(self, prepared: PreparedCorpus, data: DataConfig) -> tuple[np.ndarray, bool]:
        """The keys of all that it trains on, its parent's text included, and whether those are all of them."""
        if not self.parent:
            return prepared.source_keys(), True
        inherited, is_all = sources_of(self.parent.described_by, Path(data.cache).expanduser())
        return np.union1d(prepared.source_keys(), inherited), is_all

    def metadata(self, seed: int, prepared: PreparedCorpus, data: DataConfig) -> ModelMetadata:
        helpers = {f"{kind}/{path}": d for kind, code in self.files.items() for path, d in code.helper_digests.items()}
        recipe = Recipe(
            model=self.system.model,
            train=self.system.train,
            seed=seed,
            data=prepared.training_digest,
            code={kind: code.digest for kind, code in self.files.items()},
            helper_code=helpers,
            initial_weights=self.parent.weights if self.parent else None,
        )
        return ModelMetadata(
            tokenizer=prepared.tokenizer.kind,
            recipe=recipe,
            data_settings=data.model_dump(mode="json", exclude={"path", "cache", "check"}),
            model_code=model_code_digest(),
        )

    def check_correctness(self, longest: int) -> None:
        check_model(self.system, part_classes(self.system, self.code), longest)

    def _users_files(self) -> Code:
        return {kind: files for kind, part in part_classes(self.system, self.code).items() if (files := part.files())}

    def check_unchanged(self) -> None:
        """A file's code is held here, but a module is imported anew by each process."""
        if edited := [kind for kind, files in self._users_files().items() if files != self.files[kind]]:
            raise OnevectorError(
                f"The module of the {edited[0]} {self.system.parts[edited[0]].name} was edited after this run began. "
                "Run the command again, or name it as file.py:Class, which is trained from a copy."
            )


def inherited_tokenizer(specs: Iterable[ModelSpec]) -> Tokenizer | None:
    """That of train.init_from. An experiment's models share their data, and so their vocabulary."""
    found = {spec.parent.folder: spec.parent.tokenizer for spec in specs if spec.parent}
    for (first, one), (second, other) in pairwise(found.items()):
        if one.files() != other.files():
            raise OnevectorError(
                f"train.init_from: {first} and {second} have different vocabularies, but the models of an experiment "
                "share one. Give each its own run, and join their reports."
            )
    return next(iter(found.values()), None)
