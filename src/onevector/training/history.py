"""The mean losses and the best weights. Both go into the checkpoint, so that a resumed run has the same ones."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger

from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback
from onevector.storage.recipe import Settings
from onevector.training.optimizers import rate_factor
from onevector.training.saving import snapshot

LOG_EVERY = 25  # steps. Reading a loss back makes Python wait for the GPU, so it is not done at each.
# Guessing evenly costs log(vocabulary) for each token, so several times that is no rough patch.
_DIVERGED = 5

Row = dict[str, float]  # a `step`, and what was measured there


class Sums(NamedTuple):
    """Since the last row of the history."""

    loss: float = 0.0
    tokens: float = 0.0
    auxiliary_loss: float = 0.0
    auxiliary_steps: float = 0.0


@dataclass
class TrainState:
    """How far training had come at the last checkpoint."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_loss: float | None = None
    unlogged: list[float] = field(default_factory=lambda: list(Sums()))
    history: list[Row] = field(default_factory=list)


def is_log_step(trainer: Trainer) -> bool:
    return trainer.global_step % LOG_EVERY == 0 or trainer.global_step == trainer.max_steps


def log_rows(logger: Logger, rows: list[Row]) -> None:
    for row in rows:
        logger.log_metrics({key: value for key, value in row.items() if key != "step"}, int(row["step"]))


class History(Callback):
    def __init__(self, model_dir: Path, settings: Settings, progress: ProgressCallback):
        self.model_dir = model_dir
        self.settings = settings
        self.progress = progress
        self.note = ""  # beside the progress bar
        self.state = TrainState()
        self.best_weights: dict[str, torch.Tensor] = {}
        self.loggers: list[Logger] = []

    def state_dict(self) -> dict[str, Any]:
        return {"state": asdict(self.state), "best": self.best_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = TrainState(**state_dict["state"])
        self.best_weights = state_dict["best"]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # The sums stay on the device. Each device has its share, and after a resume the first has all that is stored.
        unlogged = self.state.unlogged if trainer.is_global_zero else Sums()
        dtype = torch.float32 if module.device.type == "mps" else torch.float64
        self.sums = torch.tensor(unlogged, dtype=dtype, device=module.device)
        self.timed_until = time.monotonic()
        if trainer.is_global_zero:
            self._open_logs()

    def _open_logs(self) -> None:
        """They are written anew, so that they hold no step twice."""
        logs = self.model_dir / "logs"
        for file in [*logs.glob("metrics.csv"), *logs.glob("events.out.tfevents*")]:
            file.unlink()
        self.loggers = [CSVLogger(logs, "", ""), TensorBoardLogger(logs, "", "", default_hp_metric=False)]
        for logger in self.loggers:
            logger.log_hyperparams(self.settings)
            log_rows(logger, self.state.history)

    def close_logs(self) -> None:
        for logger in self.loggers:
            logger.finalize("success")

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, _: int) -> None:
        loss, tokens, auxiliary_loss, auxiliary_steps = self.sums
        loss.add_(outputs["summed"])
        tokens.add_(len(batch.labels))
        if "auxiliary" in outputs:
            auxiliary_loss.add_(outputs["auxiliary"])
            auxiliary_steps.add_(1)
        if is_log_step(trainer):
            self._add_training_row(trainer, module)
        self.progress(trainer.global_step, trainer.max_steps, self.note)

    def _on_all_devices(self, trainer: Trainer) -> Sums:
        return Sums(*trainer.strategy.reduce(self.sums.clone(), reduce_op="sum").tolist())

    def _add_training_row(self, trainer: Trainer, module: Any) -> None:
        sums = self._on_all_devices(trainer)
        self.sums.zero_()
        loss = sums.loss / sums.tokens
        rate = module.config.learning_rate * rate_factor(module.config, trainer.global_step - 1)
        row = {"step": trainer.global_step, "train_loss": loss, "learning_rate": rate}
        if sums.auxiliary_steps:
            row["auxiliary_loss"] = sums.auxiliary_loss / sums.auxiliary_steps
        self._add(row)
        self._stop_if_diverged(module, loss if math.isfinite(sums.auxiliary_loss) else math.nan)
        self.note = f"loss {loss:.2f}"

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        loss = trainer.callback_metrics["val_loss"].item()
        self._add({"step": trainer.global_step, "validation_loss": loss})
        for logger in self.loggers:
            logger.save()
        self._stop_if_diverged(module, loss)
        if self.state.best_loss is None or loss < self.state.best_loss:
            self.state.best_loss = loss
            self.state.best_step = trainer.global_step
            self.best_weights = snapshot(module.model.state_dict())

    def before_checkpoint(self, trainer: Trainer, module: Any) -> None:
        """Bring the state up to this step. A diverged model must not replace a good checkpoint."""
        sums = self._on_all_devices(trainer)
        self._stop_if_diverged(module, sums.loss / max(1, sums.tokens))
        now = time.monotonic()
        self.state.step = trainer.global_step
        self.state.unlogged = list(sums)
        self.state.seconds += now - self.timed_until
        self.timed_until = now

    def _add(self, row: Row) -> None:
        self.state.history.append(row)
        for logger in self.loggers:
            log_rows(logger, [row])

    def _stop_if_diverged(self, module: Any, loss: float) -> None:
        is_sane = loss < _DIVERGED * math.log(len(module.model.output_bias))  # which NaN is not
        if is_sane and torch.stack([weight.isfinite().all() for weight in module.parameters()]).all():
            return
        kept = f"The checkpoint of step {self.state.step} is kept. " if self.state.step else ""
        raise OnevectorError(
            f"Training of {self.model_dir} diverged by step {module.global_step} (loss {loss:.3g}). {kept}"
            f"Lower train.learning_rate (now {module.config.learning_rate:g}) or raise "
            "train.warmup_steps, and run again with --overwrite or a new --out."
        )
