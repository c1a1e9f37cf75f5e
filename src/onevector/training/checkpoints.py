"""Checkpoints: safetensors, so that loading one runs no code, with a checksum and one spare."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import lightning
import safetensors
import safetensors.torch
import torch
from lightning.pytorch.plugins import CheckpointIO
from torch import Tensor

from onevector.errors import OnevectorError, describe
from onevector.runtime.progress import log
from onevector.storage.files import DamagedFile, check_format, write_bytes
from onevector.storage.model_folder import WEIGHTS
from onevector.training.module import TranslationModule, rate_factor
from onevector.training.saving import description, snapshot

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


def newest_file(folder: Path) -> Path | None:
    """The newest whole checkpoint, or None if training has yet to save one."""
    damage: list[str] = []
    for path in filter(Path.exists, (folder / LAST, folder / PREVIOUS)):
        try:
            step = load(path).state.step
        except DamagedFile as error:
            damage.append(str(error))
            continue
        if damage:
            log.warning(f"{damage[0]} Going back to {path}, at step {step}.")
            (folder / LAST).unlink(missing_ok=True)  # else the next save would keep it as the spare
        return path
    if damage:
        raise OnevectorError(
            f"{' '.join(damage)} There is no earlier one. Delete {folder} to train this model from the start."
        )
    return None


class SafetensorsIO(CheckpointIO):
    """Keeps what Lightning's checkpoint has that does not follow from the step and the config."""

    def __init__(self, module: TranslationModule, folder: Path):
        self.module, self.folder = module, folder

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        state, best = checkpoint["history"]
        state.scaler, moments = checkpoint.get("MixedPrecision", {}), checkpoint["optimizer_states"][0]["state"]
        weights = {name.removeprefix("model."): tensor for name, tensor in checkpoint["state_dict"].items()}
        optimizer = {f"{number}.{name}": value for number in moments for name, value in moments[number].items()}
        save(Checkpoint(state, snapshot(weights), best, snapshot(optimizer)), self.folder)
        if state.best_step == state.step:
            write_bytes(self.folder / WEIGHTS, safetensors.torch.save(best))

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> dict[str, Any]:
        saved, optimizer = load(Path(path)), self.module.configure_optimizers()["optimizer"].state_dict()
        for key, tensor in saved.optimizer.items():
            number, name = key.split(".")
            optimizer["state"].setdefault(int(number), {})[name] = tensor
        step = saved.state.step
        for group in optimizer["param_groups"]:
            group["lr"] = group["initial_lr"] * rate_factor(self.module.config, step)
        # Only the count of steps is restored, so a new epoch begins. The data makes that one shorter.
        loop = self.module.trainer.fit_loop.state_dict()
        loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]["total"]["completed"] = step
        return {
            "pytorch-lightning_version": lightning.__version__,
            "state_dict": {f"model.{name}": tensor for name, tensor in saved.weights.items()},
            "optimizer_states": [optimizer],
            "lr_schedulers": [{"last_epoch": step, "lr_lambdas": []}],
            "loops": {"fit_loop": loop},
            "callbacks": {},
            "history": (saved.state, saved.best),
            "onevector": description(self.module),
        } | ({"MixedPrecision": saved.state.scaler} if saved.state.scaler else {})

    def remove_checkpoint(self, path: Any) -> None:
        """Saving moves the last one aside, as the spare."""
