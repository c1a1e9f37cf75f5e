"""What onevector's own Trainer adds to Lightning's."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger

from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback
from onevector.runtime.seeding import seeded
from onevector.training.checkpoints import TrainState
from onevector.training.cuda_graphs import checked_graphs
from onevector.training.module import rate_factor
from onevector.training.saving import snapshot

LOG_EVERY = 25  # steps


def is_log_step(trainer: Trainer) -> bool:
    return trainer.global_step % LOG_EVERY == 0 or trainer.global_step == trainer.max_steps


class History(Callback):
    """The mean losses and the best weights. Both go into the checkpoint, so that a resumed run has the same ones."""

    def __init__(self, folder: Path, progress: ProgressCallback):
        self.folder, self.progress, self.note = folder, progress, ""
        self.state, self.best, self.loggers = TrainState(), dict[str, torch.Tensor](), list[Logger]()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # The summed loss and its tokens, and the summed auxiliary loss and its count. They stay on the device.
        unlogged = [*(self.state.unlogged if trainer.is_global_zero else []), 0, 0, 0, 0][:4]
        dtype = torch.float32 if module.device.type == "mps" else torch.float64
        self.sums, self.saved_at = torch.tensor(unlogged, dtype=dtype, device=module.device), time.monotonic()
        if trainer.is_global_zero:  # the logs are written anew, so that they hold no step twice
            logs = self.folder / "logs"
            for file in [*logs.glob("metrics.csv"), *logs.glob("events.out.tfevents*")]:
                file.unlink()
            self.loggers = [CSVLogger(logs, "", ""), TensorBoardLogger(logs, "", "", default_hp_metric=False)]
        self._log(*self.state.history)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, _: int) -> None:
        amounts = [outputs["summed"], len(batch.labels), *([outputs["auxiliary"], 1] if "auxiliary" in outputs else [])]
        for total, amount in zip(self.sums, amounts, strict=False):
            total.add_(amount)
        if is_log_step(trainer):
            loss, tokens, auxiliary, count = trainer.strategy.reduce(self.sums.clone(), reduce_op="sum").tolist()
            self.sums.zero_()
            rate = module.config.learning_rate * rate_factor(module.config, trainer.global_step - 1)
            row = {"step": trainer.global_step, "train_loss": loss / tokens, "learning_rate": rate}
            self.state.history.append(row | ({"auxiliary_loss": auxiliary / count} if count else {}))
            self._log(self.state.history[-1])
            self._stop_if_diverged(module, loss / tokens + 0 * auxiliary)  # which may be NaN
            self.note = f"loss {loss / tokens:.2f}"
        self.progress(trainer.global_step, trainer.max_steps, self.note)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        state, loss = self.state, trainer.callback_metrics["val_loss"].item()
        state.history.append({"step": trainer.global_step, "validation_loss": loss})
        self._log(state.history[-1])
        for logger in self.loggers:
            logger.save()
        self._stop_if_diverged(module, loss)
        if state.best_loss is None or loss < state.best_loss:
            state.best_loss, state.best_step, self.best = loss, trainer.global_step, snapshot(module.model.state_dict())

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        state, unlogged = self.state, trainer.strategy.reduce(self.sums.clone(), reduce_op="sum").tolist()
        self._stop_if_diverged(module, unlogged[0] / max(1, unlogged[1]))
        state.step, state.unlogged = trainer.global_step, unlogged
        state.seconds, self.saved_at = state.seconds + time.monotonic() - self.saved_at, time.monotonic()
        checkpoint["history"] = state, self.best

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        self.state, self.best = checkpoint["history"]

    def _log(self, *rows: dict[str, float]) -> None:
        for row in rows:
            for logger in self.loggers:
                logger.log_metrics({key: value for key, value in row.items() if key != "step"}, int(row["step"]))

    def _stop_if_diverged(self, module: Any, loss: float) -> None:
        # Guessing evenly costs log(vocabulary), so several times that is no rough patch.
        ceiling = 5 * math.log(len(module.model.output_bias))
        if not loss < ceiling or not torch.stack([p.isfinite().all() for p in module.parameters()]).all():
            kept = f"The checkpoint of step {self.state.step} is kept. " if self.state.step else ""
            raise OnevectorError(
                f"Training of {self.folder} diverged by step {module.global_step} (loss {loss:.3g}). {kept}"
                f"Lower train.learning_rate (now {module.config.learning_rate:g}) or raise "
                "train.warmup_steps, and run again with --overwrite or a new --out."
            )


class LastCheckpoint(ModelCheckpoint):
    def on_train_batch_end(self, trainer: Trainer, *arguments: Any) -> None:
        # Not just before a validation, which a resume would skip. And devices must wait for each other to agree.
        if not trainer.is_last_batch and (trainer.world_size == 1 or is_log_step(trainer)):
            super().on_train_batch_end(trainer, *arguments)


class CudaGraphs(Callback):
    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, _: int) -> None:
        if trainer.fit_loop.total_batch_idx == 0:
            with trainer.precision_plugin.forward_context(), seeded(0, module.device):
                module.graphs = checked_graphs(module.model, module.config, batch)
