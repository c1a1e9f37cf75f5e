"""The folder that a command writes to: the names of its files, and whose it is."""

from contextlib import suppress
from pathlib import Path

from onevector.config.schema import LATER_SWITCHES, DataConfig
from onevector.config.tree import flatten
from onevector.storage.files import DamagedFile
from onevector.storage.model_folder import METADATA, ModelMetadata

CONFIG = "config.yaml"
RESULTS = "results.json"
COUNTS = "counts.npz"
EXAMPLES = "examples.json"
PAGE = "report.html"
MODELS = "models"


def model_folder(run: Path, name: str, seed: int) -> Path:
    return run / MODELS / name / f"seed-{seed}"


def outside_outputs(name: str) -> str:
    return f"{MODELS}/{name}/outputs.json"


def finished_models(run: Path) -> dict[str, dict[int, ModelMetadata]]:
    """By name, and then by seed."""
    found: dict[str, dict[int, ModelMetadata]] = {}
    for folder in sorted((run / MODELS).glob("*/seed-*")):
        with suppress(DamagedFile):
            metadata = ModelMetadata.read(folder)
            if metadata.outcome and folder == model_folder(run, folder.parent.name, metadata.recipe.seed):
                found.setdefault(folder.parent.name, {})[metadata.recipe.seed] = metadata
    return found


def data_for(run: Path, data: DataConfig) -> DataConfig:
    """Models that were trained before a switch existed must not go stale over its default."""
    data = data.model_copy(deep=True)
    for file in (run / MODELS).glob(f"*/*seed-*/{METADATA}"):
        with suppress(DamagedFile):
            stored = flatten(ModelMetadata.read(file.parent).data_settings)
            for key in LATER_SWITCHES:
                parent, _, name = key.rpartition(".")
                settings = getattr(data, parent, data)
                if not stored.get(key) and name not in settings.model_fields_set:
                    setattr(settings, name, False)
    return data
