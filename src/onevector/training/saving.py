"""What a module needs beside its weights: in one of Lightning's checkpoints, and in a MODEL_DIR."""

import os
import pickle
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fsspec
import safetensors.torch
import torch

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import END, Tokenizer
from onevector.errors import OnevectorError
from onevector.migrations import records
from onevector.model.base import TranslationModel
from onevector.parts.build import build_model
from onevector.runtime.devices import device_name
from onevector.storage import files, model_folder
from onevector.storage.model_folder import METADATA, WEIGHTS, ModelMetadata, TrainSummary

if TYPE_CHECKING:
    from onevector.training.module import TranslationModule

_NAME_IT = "Name your own part in the config, as in models.mine.attention=mine.py:Mine, and build the model from that."


def _module_types(model: TranslationModel) -> dict[str, str]:
    """The class of each module, and the shape of each tensor."""
    types = {name or "the model": type(module).__qualname__ for name, module in model.named_modules()}
    return types | {name: str(list(tensor.shape)) for name, tensor in model.state_dict().items()}


def _first_difference(found: dict[str, str], described: dict[str, str]) -> str | None:
    name = next((name for name in found if found[name] != described.get(name)), None)
    return name and f"{name} is {found[name]}, where the config gives {described.get(name, 'none')}"


def description(module: "TranslationModule") -> dict[str, Any]:
    return {
        "metadata": module.metadata.model_dump(mode="json"),
        "steps": module.global_step,
        "vocabularies": list(module.tokenizer.files().values()),
        "modules": _module_types(module.model),
    }


def restore(module: "TranslationModule", checkpoint: dict[str, Any]) -> None:
    stored = checkpoint["onevector"]
    files.check_format(Path("The checkpoint"), stored["metadata"]["format"], model_folder.FORMAT)
    if swapped := _first_difference(stored.get("modules", {}), _module_types(module.model)):
        raise OnevectorError(f"The checkpoint does not fit this model: {swapped}. {_NAME_IT}")
    module.metadata, module.loaded_steps = ModelMetadata(**records.model(stored["metadata"])), stored["steps"]
    module.tokenizer = Tokenizer.from_bytes(module.metadata.tokenizer, stored["vocabularies"])
    records.lightning_checkpoint(checkpoint)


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


def snapshot(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copies on the CPU that share no storage, as safetensors needs."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def save(module: "TranslationModule", folder: Path) -> None:
    present = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    is_earlier_save = METADATA in present and not present & {"checkpoints", "logs", "translations"}
    if folder.is_file() or (present and (model_folder.foreign_file(folder) or not is_earlier_save)):
        raise OnevectorError(f"{folder} holds other files, which would be written over. Choose a new folder.")
    if swapped := _changed_by_hand(module):
        raise OnevectorError(f"This model was changed by hand, and would not load as it is: {swapped}. {_NAME_IT}")
    if module.global_rank == 0:
        with files.replacing_folder(folder) as new:
            module.metadata.lay_out(new, module.tokenizer.files(), module.code)
            facts = {"device": device_name(module.device), "best_step": module.global_step or module.loaded_steps}
            finish(module, new, snapshot(module.model.state_dict()), facts)


@torch.no_grad()
def _changed_by_hand(module: "TranslationModule") -> str | None:
    """A MODEL_DIR holds a config and weights, so a change that the config does not describe would be lost."""
    model = module.model
    rebuilt = build_model(ModelConfig(**module.hparams["model"]), module.code, *module.tokenizer.sizes)
    ours, described = _module_types(model), _module_types(rebuilt)
    if swapped := _first_difference(dict.fromkeys(described, "missing") | ours, described):
        return swapped
    rebuilt.to(model.output_bias).load_state_dict(model.state_dict())
    ids = (torch.arange(40, device=module.device) % 2 + END)[None]
    modes = {part: part.training for part in model.modules()}
    outputs = [each.eval()(ids, ids, SourceSentences(["A sentence."])) for each in (model, rebuilt)]
    is_same = torch.allclose(outputs[0], outputs[1], atol=1e-3, equal_nan=True)
    for part, training in modes.items():
        part.training = training
    return None if is_same else "its outputs differ from those of the model that its config describes"


def finish(module: "TranslationModule", folder: Path, weights: dict[str, torch.Tensor], facts: dict[str, Any]) -> None:
    """Write the weights, and mark the folder as a finished model."""
    files.write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
    digests = {name: files.file_digest(folder / name) for name in [WEIGHTS, *module.tokenizer.files()]}
    summary = TrainSummary(files=digests, parameters=sum(p.numel() for p in module.parameters()), **facts)
    module.metadata.model_copy(update={"outcome": summary}).write(folder)
