"""When onevector's own Trainer validates and saves."""

import time
from typing import Any

import safetensors.torch
from lightning import Callback, Trainer

from onevector.storage.files import write_bytes
from onevector.storage.model_folder import WEIGHTS
from onevector.training.checkpoints import LAST
from onevector.training.history import History, is_log_step


class ValidateAtTheEnd(Callback):
    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # Lightning then validates once more, even between two intervals


class SaveCheckpoints(Callback):
    """After each validation, and every so many seconds in between. It must come after the other callbacks."""

    def __init__(self, history: History, seconds: float):
        self.history = history
        self.seconds = seconds
        self.saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        # Devices must wait for each other to agree, so they ask only where they wait anyway.
        if trainer.world_size > 1 and not is_log_step(trainer):
            return
        is_due = trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.seconds)
        validates_next = trainer.global_step % module.config.validate_every == 0 or trainer.should_stop
        if is_due and not validates_next:  # a resume from here would skip that validation
            self._save(trainer, module)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._save(trainer, module)
        is_best = self.history.state.best_step == trainer.global_step
        if is_best and trainer.is_global_zero:  # so that the folder translates while training goes on
            write_bytes(self.history.model_dir / WEIGHTS, safetensors.torch.save(self.history.best_weights))

    def _save(self, trainer: Trainer, module: Any) -> None:
        self.history.before_checkpoint(trainer, module)
        trainer.save_checkpoint(self.history.model_dir / LAST, weights_only=False)
        self.saved_at = time.monotonic()
