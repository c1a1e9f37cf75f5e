"""Batches for Lightning. An epoch here is the stretch of steps between two validations."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch, make_batch, with_sampled_softmax
from onevector.data.prepared import Prepared
from onevector.data.sampler import BucketBatchSampler, cut_batches
from onevector.data.tokenizer import Tokenizer


class Loader:
    """No DataLoader: a batch takes under a millisecond to build, and devices split batches rather than samples."""

    def __init__(self, length: int, batches: Callable[[], Iterator[Batch[np.ndarray]]]):
        self._length, self._batches = length, batches

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        return map(as_tensors, islice(self._batches(), self._length))


def as_tensors(batch: Batch[np.ndarray]) -> Batch[Tensor]:
    return tree_map_only(np.ndarray, torch.from_numpy, batch)


class TranslationDataModule(lightning.LightningDataModule):
    """Each epoch takes up the sampler's batches where the last one stopped."""

    def __init__(self, prepared: Prepared, config: TrainConfig, seed: int, first_step: int = 0):
        super().__init__()
        self.config, self.seed = config, seed
        self.prepare_with: Callable[[Tokenizer], Prepared] | None = None
        self._loader_start = first_step
        self.load_state_dict({"next_step": first_step})
        self._use(prepared)

    def _use(self, prepared: Prepared) -> None:
        self.vocabulary, self._vocabulary_files = len(prepared.tokenizer.target), prepared.tokenizer.files()
        self.train_split, self.validation_split = prepared.split("train"), prepared.split("validation")
        self.sampler = BucketBatchSampler(self.train_split.index, self.config, self.seed)

    def _follow_the_modules_vocabulary(self) -> None:
        """A checkpoint brings its own, and ids from another would train the model on nonsense."""
        tokenizer = getattr(self.trainer and self.trainer.lightning_module, "tokenizer", None)
        if self.prepare_with and tokenizer and tokenizer.files() != self._vocabulary_files:
            self._use(self.prepare_with(tokenizer))
            self.load_state_dict(self.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {"next_step": self._next_step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Replaying the sampler up to a step is all that resuming takes.
        self._next_step = state_dict["next_step"]
        self._rows: Iterator[np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None}  # for strategies that spawn processes

    def _share(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> Loader:
        """A Trainer that reloads this at each epoch also gets the shorter epochs after a resume and at the end."""
        self._follow_the_modules_vocabulary()
        start, every, steps = self._loader_start, self.config.validate_every, self.config.steps
        length = min(every - start % every, steps - start) if start < steps else every
        self._loader_start += length
        return Loader(length, self._training_batches)

    def _training_batches(self) -> Iterator[Batch[np.ndarray]]:
        while True:
            self._rows = self._rows or islice(self.sampler, self._next_step, None)
            self._next_step += 1
            yield self.training_batch(self._next_step - 1, next(self._rows))

    def training_batch(self, step: int, rows: np.ndarray) -> Batch[np.ndarray]:
        rank, world = self._share()
        batch, sampled = make_batch(self.train_split, rows, rank, world), self.config.sampled_softmax
        if sampled and step < sampled.until * self.config.steps:
            labels = (batch if world == 1 else make_batch(self.train_split, rows)).labels
            rng = np.random.default_rng([self.seed, step])
            batch = with_sampled_softmax(batch, labels, self.vocabulary, sampled.negatives, rng)
        return batch._replace(step=step)

    def val_dataloader(self) -> Loader:
        self._follow_the_modules_vocabulary()
        split = self.validation_split
        batches = cut_batches(split.index, np.arange(len(split)), self.config.batch_tokens, None)
        return Loader(len(batches), lambda: (make_batch(split, rows, *self._share()) for rows in batches))

    def transfer_batch_to_device(
        self, batch: Batch[Tensor], device: torch.device, dataloader_idx: int
    ) -> Batch[Tensor]:
        return to_device(batch, device)


def to_device(batch: Batch[Tensor], device: torch.device) -> Batch[Tensor]:
    def move(tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)

    return tree_map_only(Tensor, move, batch)
