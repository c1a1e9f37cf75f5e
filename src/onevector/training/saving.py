"""What a model needs beside its weights: in a MODEL_DIR, and in a checkpoint of a user's own Trainer."""

import os
import pickle
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
import safetensors.torch
import torch
from torch import Tensor

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import END, Tokenizer
from onevector.errors import OnevectorError
from onevector.model.base import TranslationModel
from onevector.parts.build import build_model
from onevector.storage import files, formats
from onevector.storage.model_folder import METADATA, WEIGHTS, Code, ModelMetadata, TrainSummary, foreign_file

DESCRIPTION = "onevector"  # our key in one of Lightning's checkpoints
_NAME_IT = "Name your own part in the config, as in models.mine.attention=mine.py:Mine, and build the model from that."


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU that share no storage, as safetensors needs."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


@dataclass
class ModelBundle:
    """A model, with all that it takes to open it again."""

    model: TranslationModel
    metadata: ModelMetadata
    tokenizer: Tokenizer
    code: Code

    def description(self, steps: int) -> dict[str, Any]:
        """For a checkpoint. `described_in` reads it."""
        return {
            "metadata": self.metadata.as_stored(),
            "steps": steps,
            "vocabularies": list(self.tokenizer.files().values()),
            "modules": _structure(self.model),
        }

    def weights_digest(self) -> str:
        return files.content_digest(safetensors.torch.save(snapshot(self.model.state_dict())))

    def save(self, folder: Path, device: str, steps: int) -> None:
        """A whole MODEL_DIR with the present weights, in place of what is there."""
        with files.replacing_folder(folder) as new:
            self.metadata.lay_out(new, self.tokenizer.files(), self.code)
            self.finish(new, snapshot(self.model.state_dict()), device=device, best_step=steps)

    def finish(self, folder: Path, weights: dict[str, Tensor], **facts: Any) -> None:
        """Write these weights, and mark the folder as a finished model. `facts` are those of a TrainSummary."""
        files.write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
        digests = {name: files.file_digest(folder / name) for name in [WEIGHTS, *self.tokenizer.files()]}
        parameters = sum(weight.numel() for weight in self.model.parameters())
        outcome = TrainSummary(files=digests, parameters=parameters, **facts)
        self.metadata.model_copy(update={"outcome": outcome}).write(folder)

    def refuse_if_changed_by_hand(self, config: ModelConfig) -> None:
        """A MODEL_DIR holds a config and weights, so a change that the config does not describe would be lost."""
        rebuilt = build_model(config, self.code, *self.tokenizer.sizes)
        described = _structure(rebuilt)
        change = _first_difference(dict.fromkeys(described, "missing") | _structure(self.model), described)
        if change is None and not _gives_the_same_outputs(self.model, rebuilt):
            change = "its outputs differ from those of the model that its config describes"
        if change:
            raise OnevectorError(f"This model was changed by hand, and would not load as it is: {change}. {_NAME_IT}")


def refuse_to_replace(folder: Path, overwrite: bool, own_weights: set[str]) -> None:
    """Unless `save` wrote all that is there. Without `overwrite`, the weights' digest must be in `own_weights` too."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    is_of_a_run = any((folder / name).exists() for name in ("checkpoints", "logs", "translations"))
    if not (folder / METADATA).is_file() or is_of_a_run or foreign_file(folder):
        raise OnevectorError(f"{folder} holds other files, which would be written over. Choose a new folder.")
    is_own = (folder / WEIGHTS).is_file() and files.file_digest(folder / WEIGHTS) in own_weights
    if not (overwrite or is_own):
        raise OnevectorError(
            f"{folder} holds another model. Choose a new folder, or pass overwrite=True to replace it."
        )


def _structure(model: TranslationModel) -> dict[str, str]:
    """The class of each module, and the shape of each tensor."""
    classes = {name or "the model": type(module).__qualname__ for name, module in model.named_modules()}
    return classes | {name: str(list(tensor.shape)) for name, tensor in model.state_dict().items()}


def _first_difference(found: dict[str, str], described: dict[str, str]) -> str | None:
    for name, value in found.items():
        if value != described.get(name):
            return f"{name} is {value}, where the config gives {described.get(name, 'none')}"
    return None


@torch.no_grad()
def _gives_the_same_outputs(model: TranslationModel, rebuilt: TranslationModel) -> bool:
    rebuilt.to(model.output_bias).load_state_dict(model.state_dict())
    ids = (torch.arange(40, device=model.device) % 2 + END)[None]
    modes = {module: module.training for module in model.modules()}
    ours, theirs = (each.eval()(ids, ids, SourceSentences(["A sentence."])) for each in (model, rebuilt))
    for module, training in modes.items():
        module.training = training
    return torch.allclose(ours, theirs, atol=1e-3, equal_nan=True)


def described_in(checkpoint: dict[str, Any], model: TranslationModel) -> tuple[ModelMetadata, Tokenizer, int]:
    """What `description` stored, with the number of steps last. The checkpoint must fit this model."""
    stored = checkpoint[DESCRIPTION]
    version, name = stored["metadata"]["format"], Path("The checkpoint")
    formats.OWN_TRAINER_CHECKPOINT.upgrade(checkpoint, version, name)
    formats.MODEL.upgrade(stored["metadata"], version, name)
    if change := _first_difference(stored.get("modules", {}), _structure(model)):
        raise OnevectorError(f"The checkpoint does not fit this model: {change}. {_NAME_IT}")
    metadata = ModelMetadata(**stored["metadata"] | {"format": formats.MODEL.version})
    return metadata, Tokenizer.from_bytes(metadata.tokenizer, stored["vocabularies"]), stored["steps"]


def settings_in(checkpoint: Any) -> dict[str, Any]:
    """A checkpoint's hyperparameters, read in a way that runs no code. It is a path, a URL or an open file."""
    is_path = isinstance(checkpoint, str | os.PathLike)
    with fsspec.open(os.fspath(checkpoint), expand=False) if is_path else nullcontext(checkpoint) as file:
        try:
            return torch.load(file, "meta", weights_only=True)["hyper_parameters"]
        except pickle.UnpicklingError as error:
            raise OnevectorError(
                f"{checkpoint} holds more than weights and settings, so opening it may run code. If you trust it, "
                "pass trust_code=True and weights_only=False."
            ) from error
        finally:
            file.seek(0)
