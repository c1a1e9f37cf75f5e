"""How long training will take, from a few steps spread over the whole run."""

from itertools import islice
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer

from onevector.runtime.devices import now
from onevector.training.datamodule import Loader, TranslationDataModule, to_device
from onevector.training.fit import run_trainer
from onevector.training.module import TranslationModule

_SECONDS, _WARM_UP, _FEWEST, _MOST = 5, 3, 8, 300
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a range evenly, wherever they are cut off


class _Clock(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.times.append(now())
        if len(self.times) >= _WARM_UP + _FEWEST and self.times[-1] - self.times[_WARM_UP - 1] > _SECONDS:
            trainer.should_stop = True


def expected_training(module: TranslationModule, data: TranslationDataModule) -> tuple[float, float]:
    """Seconds on one device, with validation, and passes over the training pairs. It uses the module up."""
    config, count = module.config, _WARM_UP + _MOST
    # The curriculum and the sampled softmax make late steps unlike early ones.
    wanted = (config.steps * (np.arange(count) * _GOLDEN % 1)).astype(int).tolist()
    rows, pairs = dict.fromkeys(wanted, np.zeros(0)), 0
    for step, batch in enumerate(data.sampler.planned()):
        pairs += len(batch)
        if step in rows:
            rows[step] = batch
    # A tiny rate keeps any model from diverging.
    module.config = config.model_copy(update={"steps": count, "devices": 1, "num_nodes": 1, "learning_rate": 1e-9})
    clock = _Clock()
    run_trainer(
        module, Loader(count, lambda: (data.training_batch(step, rows[step]) for step in wanted)), count, [clock]
    )
    step_seconds = float(np.diff(clock.times[_WARM_UP - 1 :]).mean())
    validations = -(-config.steps // config.validate_every)
    return config.steps * step_seconds + validations * _validation_seconds(module, data), pairs / data.sampler.pairs


@torch.no_grad()
def _validation_seconds(module: TranslationModule, data: TranslationDataModule) -> float:
    loader, device = data.val_dataloader(), module.trainer.strategy.root_device
    batches = list(islice(loader, 0, None, max(1, len(loader) // 4)))
    module.to(device).eval()
    start = now()
    for batch in batches:
        module.summed_loss(to_device(batch, device))
    return (now() - start) * len(loader) / len(batches)
