"""The folder that a command writes to: the names of its files, and whose it is."""

from contextlib import suppress
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.errors import OnevectorError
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


def refuse_any(folder: Path, *names: str) -> None:
    for name in names:
        if (folder / name).exists():
            raise OnevectorError(
                f"{folder / name} is not this command's own, and would be written over. Choose another --out."
            )


def data_for(run: Path, data: DataConfig) -> DataConfig:
    """Models that were trained without `keep_latin` must not go stale over its default."""
    if "keep_latin" in data.tokenizer.model_fields_set:
        return data
    for file in (run / MODELS).glob(f"*/*seed-*/{METADATA}"):
        with suppress(DamagedFile):
            if not ModelMetadata.read(file.parent).data_settings.get("tokenizer", {}).get("keep_latin"):
                return data.without_latin()
    return data
