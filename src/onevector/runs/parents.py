"""train.init_from: the model that another starts from, and the text that it has seen."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onevector.config import loading
from onevector.config.schema import DataConfig
from onevector.data.prepared import MANIFEST, Prepared
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.storage.files import DamagedFile, file_digest
from onevector.storage.model_folder import TRAINED_ON, WEIGHTS, ModelMetadata, find_model
from onevector.storage.run_folder import CONFIG

_MOST_UNKNOWN = 0.05  # of the training tokens


@dataclass
class Parent:
    folder: Path
    weights: str  # their digest
    tokenizer: Tokenizer
    described_by: Path  # its folder, or that of its finished child
    has_weights: bool = True

    @classmethod
    def read(cls, name: str) -> "Parent":
        folder = find_model(name)
        try:
            metadata = ModelMetadata.read(folder)
            metadata.check_files(folder)
            return cls(folder, file_digest(folder / WEIGHTS), Tokenizer.load(folder, metadata.tokenizer), folder)
        except OnevectorError as error:
            raise OnevectorError(f"train.init_from: {error}") from error

    @classmethod
    def of_finished(cls, name: str, child: Path, trains: bool) -> "Parent":
        """A finished model stands in for a parent that is gone, or that has changed where nothing is to be trained."""
        metadata, folder = ModelMetadata.read(child), find_model(name)
        then, weights = metadata.recipe.train.init_from or "", str(metadata.recipe.initial_weights)
        is_as_it_was = (folder / WEIGHTS).is_file() and file_digest(folder / WEIGHTS) == weights
        if not is_as_it_was and not (trains and folder.exists()) and _is_same_place(name, then, child.parents[2]):
            with suppress(DamagedFile):
                metadata.check_files(child)
                return cls(folder, weights, Tokenizer.load(child, metadata.tokenizer), child, has_weights=False)
        return cls.read(name)

    def refuse_other_languages(self, data: DataConfig, prepared: Prepared) -> None:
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
    with suppress(OnevectorError, IndexError):
        caches.append(Path(loading.load(folder.absolute().parents[2] / CONFIG).data.cache).expanduser())
    for manifest in (path for each in caches for path in each.glob(f"*/*/{MANIFEST}")):
        with suppress(OnevectorError):
            if (prepared := Prepared(manifest.parent)).training_digest == metadata.recipe.data:
                return prepared.source_keys(), not metadata.recipe.train.init_from
    return np.zeros(0, "<u8"), False
