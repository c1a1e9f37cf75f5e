"""The callback that keeps a run: logs, progress, the watch for divergence, and checkpoints."""

import math
import time
from pathlib import Path
from typing import Any

import lightning
import safetensors.torch
import torch

from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback
from onevector.storage.files import write_bytes
from onevector.storage.model_folder import WEIGHTS
from onevector.training import checkpoints
from onevector.training.checkpoints import Checkpoint, snapshot
from onevector.training.module import TranslationModule, learning_rate

LOG_EVERY = 25  # steps


class Keeper(lightning.Callback):
    def __init__(self, module: TranslationModule, checkpoint: Checkpoint, folder: Path, progress: ProgressCallback):
        self.module, self.checkpoint, self.folder, self.progress = module, checkpoint, folder, progress
        self.record, self.config = checkpoint.record, module.config
        self._note = ""
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        """Pick up where the checkpoint left off."""
        optimizer = trainer.optimizers[0]
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in self.checkpoint.optimizer.items():
            number, name = key.split(".")
            state.setdefault(int(number), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        self.module.step = self.record.step
        if trainer.is_global_zero:
            self.module.totals["train"].copy_(torch.tensor(self.record.unlogged, dtype=torch.float64))
        for row in self.record.history:
            self._write_row(row)
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        step = self.module.step
        if step % LOG_EVERY == 0 or step == self.config.steps:
            loss = self._checked(self.module.take_mean_loss("train"))
            self._log({"step": step, "train_loss": loss, "learning_rate": learning_rate(self.config, step - 1)})
            self._note = f"loss {loss:.2f}"
        self.progress(step, self.config.steps, self._note)
        # Where validation comes next it saves, so that a resume never skips it.
        if step % self.config.validate_every and step < self.config.steps and self._save_is_due():
            self._save()

    def _save_is_due(self) -> bool:
        due = time.monotonic() - self._saved_at >= self.config.checkpoint_seconds
        trainer = self.module.trainer
        if trainer.world_size == 1:
            return due
        # Devices must agree, and asking makes them wait for each other.
        return self.module.step % LOG_EVERY == 0 and trainer.strategy.broadcast(due)

    def on_validation_end(self, trainer: lightning.Trainer, _: Any) -> None:
        loss = self._checked(self.module.take_mean_loss("validation"))
        self._log({"step": self.module.step, "validation_loss": loss})
        if self.record.best_loss is None or loss < self.record.best_loss:
            self.record.best_loss, self.record.best_step = loss, self.module.step
            self.checkpoint.best = snapshot(self.module.model.state_dict())
        self._save()
        if trainer.is_global_zero and self.record.best_step == self.module.step:
            write_best(self.checkpoint, self.folder)

    def _checked(self, loss: float) -> float:
        # Guessing evenly costs log(vocabulary), so several times that is no rough patch.
        ceiling = 5 * math.log(len(self.module.model.output_bias))
        if not loss < ceiling or not all(p.isfinite().all() for p in self.module.parameters()):
            kept = f"The checkpoint of step {self.record.step} is kept. " if self.record.step else ""
            raise OnevectorError(
                f"Training of {self.folder} diverged by step {self.module.step} (loss {loss:.3g}). {kept}"
                f"Lower train.learning_rate (now {self.config.learning_rate:g}) or raise "
                "train.warmup_steps, and run again with --overwrite or a new --out."
            )
        return loss

    def _log(self, row: dict[str, float]) -> None:
        self.record.history.append(row)
        self._write_row(row)

    def _write_row(self, row: dict[str, float]) -> None:
        for logger in self.module.trainer.loggers:
            logger.log_metrics({key: value for key, value in row.items() if key != "step"}, int(row["step"]))

    def _save(self) -> None:
        trainer, now = self.module.trainer, time.monotonic()
        loss, tokens = self.module.pooled("train")
        self._checked(loss / max(1, tokens))
        self.record.step, self.record.unlogged = self.module.step, [loss, tokens]
        self.record.seconds += now - self._saved_at
        self._saved_at = now
        if trainer.is_global_zero:
            state = trainer.optimizers[0].state_dict()["state"]
            flat = {f"{number}.{name}": value for number in state for name, value in state[number].items()}
            self.checkpoint.weights = snapshot(self.module.model.state_dict())
            self.checkpoint.optimizer = snapshot(flat)
            checkpoints.save(self.checkpoint, self.folder)
            for logger in trainer.loggers:
                logger.save()


def write_best(checkpoint: Checkpoint, folder: Path) -> None:
    write_bytes(folder / WEIGHTS, safetensors.torch.save(checkpoint.best))
