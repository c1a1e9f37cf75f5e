"""Checkpoints: safetensors, so that loading one runs no code, with a checksum and one spare."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from onevector.errors import OnevectorError, describe
from onevector.runtime.progress import log
from onevector.storage.files import DamagedFile, check_format, write_bytes

FORMAT = 2
LAST = "checkpoints/last.safetensors"
PREVIOUS = "checkpoints/previous.safetensors"


@dataclass
class TrainState:
    """How far training has come."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_loss: float | None = None
    # Since the last row of the history: summed loss and tokens, and if there is an auxiliary loss, its sum and count.
    unlogged: list[float] = field(default_factory=lambda: [0.0, 0.0])
    history: list[dict[str, float]] = field(default_factory=list)
    scaler: dict[str, float] = field(default_factory=dict)  # of the loss, under 16-mixed


@dataclass
class Checkpoint:
    state: TrainState = field(default_factory=TrainState)
    weights: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)  # the weights at state.best_step
    optimizer: dict[str, Tensor] = field(default_factory=dict)  # keyed "parameter number.name"


_GROUPS = ("weights", "best", "optimizer")


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU that share no storage, as safetensors needs."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def _checksum(tensors: dict[str, Tensor], record: str) -> str:
    checksum = hashlib.sha256(record.encode())
    for name in sorted(tensors):
        checksum.update(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode())
        checksum.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def save(checkpoint: Checkpoint, folder: Path) -> None:
    tensors = {f"{group}.{name}": tensor for group in _GROUPS for name, tensor in getattr(checkpoint, group).items()}
    record = json.dumps(asdict(checkpoint.state))
    metadata = {"format": str(FORMAT), "record": record, "checksum": _checksum(tensors, record)}
    write_bytes(folder / LAST, safetensors.torch.save(tensors, metadata), keep_as=folder / PREVIOUS)


def load(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            check_format(path, int(metadata["format"]), FORMAT)
            tensors = snapshot({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        if _checksum(tensors, metadata["record"]) != metadata["checksum"]:
            raise ValueError("wrong checksum")
    except (OSError, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(f"The checkpoint {path} is damaged ({describe(error)}).") from error
    checkpoint = Checkpoint(TrainState(**json.loads(metadata["record"])))
    for key, tensor in tensors.items():
        group, _, name = key.partition(".")
        getattr(checkpoint, group)[name] = tensor
    return checkpoint


def newest(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint, or None if training has yet to save one."""
    damage: list[str] = []
    for path in (folder / LAST, folder / PREVIOUS):
        try:
            if path.exists():
                checkpoint = load(path)
                if damage:
                    log.warning(f"{damage[0]} Going back to {path}, at step {checkpoint.state.step}.")
                    # Else the next save would keep the damaged file as the spare.
                    (folder / LAST).unlink(missing_ok=True)
                return checkpoint
        except DamagedFile as error:
            damage.append(str(error))
    if damage:
        raise OnevectorError(
            f"{' '.join(damage)} There is no earlier one. Delete {folder} to train this model from the start."
        )
    return None
