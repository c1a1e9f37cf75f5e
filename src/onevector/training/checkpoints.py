"""A run's checkpoints: Lightning's own, but stored as safetensors so that loading one runs no code.

Each has a checksum, and the one before it is kept as a spare.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from onevector.errors import OnevectorError, describe
from onevector.runtime.progress import log
from onevector.storage import formats
from onevector.storage.files import DamagedFile, write_files
from onevector.training.history import History, TrainState
from onevector.training.saving import DESCRIPTION, snapshot

LAST = "checkpoints/last.safetensors"
PREVIOUS = "checkpoints/previous.safetensors"
_KEPT_BESIDE = (DESCRIPTION, "hyper_parameters", "hparams_name")  # the MODEL_DIR has these in its own files


@dataclass
class Checkpoint:
    content: dict[str, Any]  # as Lightning has it

    @property
    def state(self) -> TrainState:
        return TrainState(**self.content["callbacks"][History.__name__]["state"])

    @property
    def weights(self) -> dict[str, Tensor]:
        return {name.removeprefix("model."): tensor for name, tensor in self.content["state_dict"].items()}

    @property
    def optimizer(self) -> dict[int, dict[str, Tensor]]:
        """Its state for each parameter."""
        return self.content["optimizer_states"][0]["state"]


def _as_record(value: Any, tensors: dict[str, Tensor]) -> Any:
    """What JSON can hold. Its tensors are moved to `tensors`, and the record names them."""
    match value:
        case Tensor():
            name = str(len(tensors))
            tensors[name] = value
            return {"tensor": name}
        case dict():  # as pairs, since its keys may be numbers
            return {"dict": [[_as_record(key, tensors), _as_record(item, tensors)] for key, item in value.items()]}
        case tuple():
            return {"tuple": [_as_record(item, tensors) for item in value]}
        case list():
            return [_as_record(item, tensors) for item in value]
        case np.generic():
            return value.item()
        case os.PathLike():
            return os.fspath(value)
        case str() | int() | float() | None:
            return value
    raise OnevectorError(
        f"A callback's state holds a {type(value).__name__}, which a checkpoint cannot store. Let its state_dict "
        "return only tensors, numbers, text, lists and dicts."
    )


def _from_record(record: Any, tensors: dict[str, Tensor]) -> Any:
    match record:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": pairs}:
            return {_from_record(key, tensors): _from_record(item, tensors) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_from_record(item, tensors) for item in items)
        case list():
            return [_from_record(item, tensors) for item in record]
    return record


def _checksum(tensors: dict[str, Tensor], record: str) -> str:
    checksum = hashlib.sha256(record.encode())
    for name in sorted(tensors):
        checksum.update(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode())
        checksum.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def save(content: dict[str, Any], model_dir: Path) -> None:
    tensors: dict[str, Tensor] = {}
    record = json.dumps(_as_record({key: content[key] for key in content if key not in _KEPT_BESIDE}, tensors))
    tensors = snapshot(tensors)
    metadata = {"format": str(formats.CHECKPOINT.version), "record": record, "checksum": _checksum(tensors, record)}
    last = model_dir / LAST
    spare = {last: model_dir / PREVIOUS} if last.exists() else {}
    write_files({last: safetensors.torch.save(tensors, metadata)}, move_first=spare)


def load(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = int(metadata["format"])
            formats.CHECKPOINT.check(version, path)
            tensors = snapshot({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        if _checksum(tensors, metadata["record"]) != metadata["checksum"]:
            raise ValueError("wrong checksum")
    except (OSError, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(f"The checkpoint {path} is damaged ({describe(error)}).") from error
    stored = {"record": _from_record(json.loads(metadata["record"]), tensors), "tensors": tensors}
    formats.CHECKPOINT.upgrade(stored, version, path)
    return Checkpoint(stored["record"])


def newest_file(model_dir: Path) -> Path | None:
    """The newest whole checkpoint, or None if training has yet to save one."""
    damage: list[str] = []
    for path in filter(Path.exists, (model_dir / LAST, model_dir / PREVIOUS)):
        try:
            step = load(path).state.step
        except DamagedFile as error:
            damage.append(str(error))
            continue
        if damage:
            log.warning(f"{damage[0]} Going back to {path}, at step {step}.")
            (model_dir / LAST).unlink(missing_ok=True)  # else the next save would keep it as the spare
        return path
    if damage:
        raise OnevectorError(
            f"{' '.join(damage)} There is no earlier one. Delete {model_dir} to train this model from the start."
        )
    return None


class SafetensorsIO(TorchCheckpointIO):
    """Any other checkpoint, such as one that a callback of the user's saves, is left to Lightning."""

    def __init__(self, model_dir: Path):
        self.model_dir = model_dir

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path) == self.model_dir / LAST:
            save(checkpoint, self.model_dir)
        else:
            super().save_checkpoint(checkpoint, path, storage_options)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return load(Path(path)).content
