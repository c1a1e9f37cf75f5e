"""The callbacks of onevector's own Trainer, a job each. fit.py lists them in the order in which they must run."""

import math
import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback
from onevector.storage.files import write_bytes
from onevector.storage.model_folder import WEIGHTS
from onevector.training import checkpoints
from onevector.training.checkpoints import Checkpoint, TrainState, snapshot
from onevector.training.module import rate_factor

LOG_EVERY = 25  # steps


def _ends_a_row(module: Any) -> bool:
    return module.step % LOG_EVERY == 0 or module.step == module.config.steps


class History(Callback):
    """Keeps the mean losses in the state, and writes them to the loggers. It sums on the device, and reads seldom."""

    def __init__(self, state: TrainState, loggers: list[Logger]):
        self.state, self.loggers = state, loggers

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        unlogged = [*(self.state.unlogged if trainer.is_global_zero else []), 0, 0, 0, 0][:4]
        self._sums = torch.tensor(unlogged, dtype=torch.float32 if module.device.type == "mps" else torch.float64)
        self._sums = self._sums.to(module.device)
        for row in self.state.history:
            self._write(row)

    def unlogged(self, trainer: Trainer) -> list[float]:
        """Over all devices, every one of which must call this."""
        return trainer.strategy.reduce(self._sums.clone(), reduce_op="sum").tolist()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, _: int) -> None:
        amounts = [outputs["summed"], len(batch.labels), *([outputs["auxiliary"], 1] if "auxiliary" in outputs else [])]
        for total, amount in zip(self._sums, amounts, strict=False):
            total.add_(amount)
        if _ends_a_row(module):
            loss, tokens, auxiliary, count = self.unlogged(trainer)
            self._sums.zero_()
            rate = module.config.learning_rate * rate_factor(module.config, module.step - 1)
            row = {"step": module.step, "train_loss": loss / tokens, "learning_rate": rate}
            self._add(row | ({"auxiliary_loss": auxiliary / count} if count else {}))

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._add({"step": module.step, "validation_loss": trainer.callback_metrics["val_loss"].item()})
        for logger in self.loggers:
            logger.save()

    def _add(self, row: dict[str, float]) -> None:
        self.state.history.append(row)
        self._write(row)

    def _write(self, row: dict[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics({key: value for key, value in row.items() if key != "step"}, int(row["step"]))


class DivergenceCheck(Callback):
    """Stops training before a bad state is saved."""

    def __init__(self, state: TrainState, folder: Path):
        self.state, self.folder = state, folder

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if _ends_a_row(module):
            row = self.state.history[-1]
            self.check(module, row["train_loss"] + 0 * row.get("auxiliary_loss", 0))  # which may be NaN

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self.check(module, self.state.history[-1]["validation_loss"])

    def check(self, module: Any, loss: float) -> None:
        # Guessing evenly costs log(vocabulary), so several times that is no rough patch.
        ceiling = 5 * math.log(len(module.model.output_bias))
        if not loss < ceiling or not torch.stack([p.isfinite().all() for p in module.parameters()]).all():
            kept = f"The checkpoint of step {self.state.step} is kept. " if self.state.step else ""
            raise OnevectorError(
                f"Training of {self.folder} diverged by step {module.step} (loss {loss:.3g}). {kept}"
                f"Lower train.learning_rate (now {module.config.learning_rate:g}) or raise "
                "train.warmup_steps, and run again with --overwrite or a new --out."
            )


class BestWeights(Callback):
    """Remembers the weights with the lowest validation loss."""

    def __init__(self, checkpoint: Checkpoint):
        self.checkpoint = checkpoint

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        state = self.checkpoint.state
        loss = state.history[-1]["validation_loss"]
        if state.best_loss is None or loss < state.best_loss:
            state.best_loss, state.best_step = loss, module.step
            self.checkpoint.best = snapshot(module.model.state_dict())


class Checkpointing(Callback):
    """Restores the optimiser, and saves everything at each validation and every train.checkpoint_seconds."""

    def __init__(self, checkpoint: Checkpoint, folder: Path, history: History, divergence: DivergenceCheck):
        self.checkpoint, self.folder, self.history, self.divergence = checkpoint, folder, history, divergence

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        optimizer = trainer.optimizers[0]
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in self.checkpoint.optimizer.items():
            number, name = key.split(".")
            state.setdefault(int(number), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if self.checkpoint.state.scaler:
            trainer.precision_plugin.load_state_dict(self.checkpoint.state.scaler)
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        # Where validation comes next it saves, so that a resume never skips it.
        if module.step % module.config.validate_every == 0 or module.step == module.config.steps:
            return
        due = time.monotonic() - self._saved_at >= module.config.checkpoint_seconds
        # Devices must agree, and asking makes them wait for each other.
        if due if trainer.world_size == 1 else _ends_a_row(module) and trainer.strategy.broadcast(due):
            self._save(trainer, module)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._save(trainer, module)
        if trainer.is_global_zero and self.checkpoint.state.best_step == module.step:
            write_best(self.checkpoint, self.folder)

    def _save(self, trainer: Trainer, module: Any) -> None:
        state, now, unlogged = self.checkpoint.state, time.monotonic(), self.history.unlogged(trainer)
        self.divergence.check(module, unlogged[0] / max(1, unlogged[1]))
        state.step, state.unlogged, state.scaler = module.step, unlogged, trainer.precision_plugin.state_dict()
        state.seconds += now - self._saved_at
        self._saved_at = now
        if trainer.is_global_zero:
            moments = trainer.optimizers[0].state_dict()["state"]
            flat = {f"{number}.{name}": value for number in moments for name, value in moments[number].items()}
            self.checkpoint.weights = snapshot(module.model.state_dict())
            self.checkpoint.optimizer = snapshot(flat)
            checkpoints.save(self.checkpoint, self.folder)


def write_best(checkpoint: Checkpoint, folder: Path) -> None:
    write_bytes(folder / WEIGHTS, safetensors.torch.save(checkpoint.best))


class Progress(Callback):
    def __init__(self, state: TrainState, progress: ProgressCallback):
        self.state, self.progress, self._note = state, progress, ""

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if _ends_a_row(module):
            self._note = f"loss {self.state.history[-1]['train_loss']:.2f}"
        self.progress(module.step, module.config.steps, self._note)
