"""Batches for Lightning. An epoch here is the stretch of steps between two validations."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch, make_batch, with_sampled_softmax
from onevector.data.prepared import Prepared
from onevector.data.sampler import BucketBatchSampler, cut_batches


def _loader(items: Any, build: Callable[[Any], Batch[np.ndarray]]) -> DataLoader:
    # Building a batch takes well under a millisecond, so it needs no worker processes.
    return DataLoader(items, batch_size=None, collate_fn=build)


class TranslationData(lightning.LightningDataModule):
    def __init__(self, prepared: Prepared, config: TrainConfig, seed: int, first_step: int = 0):
        super().__init__()
        self.config, self.seed = config, seed
        self.vocabulary = len(prepared.tokenizer.target)
        self.train_split, self.validation_split = prepared.split("train"), prepared.split("validation")
        self.schedule = BucketBatchSampler(self.train_split.index, config, seed)
        # Replaying the schedule up to a step is all that resuming takes.
        self._steps = islice(enumerate(self.schedule), first_step, None)
        self._next_step = first_step

    def _share(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> DataLoader:
        every = self.config.validate_every
        stretch = list(islice(self._steps, every - self._next_step % every))
        self._next_step += len(stretch)
        return _loader(stretch, lambda item: self.training_batch(*item))

    def training_batch(self, step: int, rows: np.ndarray) -> Batch[np.ndarray]:
        rank, world = self._share()
        batch, sampled = make_batch(self.train_split, rows, rank, world), self.config.sampled_softmax
        if sampled and step < sampled.until * self.config.steps:
            labels = (batch if world == 1 else make_batch(self.train_split, rows)).labels
            rng = np.random.default_rng([self.seed, step])
            batch = with_sampled_softmax(batch, labels, self.vocabulary, sampled.negatives, rng)
        return batch

    def val_dataloader(self) -> DataLoader:
        split = self.validation_split
        batches = cut_batches(split.index, np.arange(len(split)), self.config.batch_tokens, None)
        return _loader(batches, lambda rows: make_batch(split, rows, *self._share()))

    def transfer_batch_to_device(
        self, batch: Batch[np.ndarray], device: torch.device, dataloader_idx: int
    ) -> Batch[torch.Tensor]:
        def move(array: np.ndarray) -> torch.Tensor:
            tensor = torch.from_numpy(array)
            return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)

        parts: list[Any] = [move(part) if isinstance(part, np.ndarray) else part for part in batch]
        return Batch(*parts)
