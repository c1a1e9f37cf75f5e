"""Which sentences a stored model trained on, so that no score is flattered by them. No torch."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onevector.config import loading
from onevector.data.prepared import MANIFEST, PreparedCorpus
from onevector.errors import OnevectorError
from onevector.storage.model_folder import TRAINED_ON, ModelMetadata


class TrainingText(NamedTuple):
    keys: np.ndarray  # a hash of each source
    is_complete: bool


def training_text_of(model_dir: Path, cache: Path) -> TrainingText:
    """`cache` is data.cache."""
    metadata = ModelMetadata.read(model_dir)
    if (model_dir / TRAINED_ON).is_file():
        return TrainingText(np.fromfile(model_dir / TRAINED_ON, "<u8"), metadata.knows_its_sources)
    # Not every model has that file: one from a user's own Trainer does not. Its prepared data may still be there.
    caches = [cache.expanduser()]
    with suppress(OnevectorError, OSError, IndexError):
        its_run = model_dir.absolute().parents[2]
        caches.append(Path(loading.load(its_run / loading.CONFIG).data.cache).expanduser())
    for manifest in (path for folder in caches for path in folder.glob(f"*/*/{MANIFEST}")):
        with suppress(OnevectorError):
            prepared = PreparedCorpus(manifest.parent)
            if prepared.training_digest == metadata.recipe.data:
                return TrainingText(prepared.source_keys(), not metadata.recipe.train.init_from)
    return TrainingText(np.zeros(0, "<u8"), False)
