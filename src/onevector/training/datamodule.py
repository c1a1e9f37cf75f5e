"""Batches for Lightning. An epoch here is the stretch of steps between two validations."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import lightning
import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch, make_batch
from onevector.data.prepared import PreparedCorpus
from onevector.data.tokenizer import Tokenizer
from onevector.model.base import TranslationModel
from onevector.runtime.devices import pick_device
from onevector.runtime.progress import ProgressCallback
from onevector.training.sampler import BucketBatchSampler, cut_batches, with_sampled_softmax
from onevector.training.source_text import SourceText


class Loader:
    """No DataLoader: a batch takes under a millisecond to build, and devices split batches rather than samples."""

    def __init__(self, length: int, batch_at: Callable[[int], Batch[np.ndarray]]):
        self._length, self._batch_at = length, batch_at

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        return (as_tensors(self._batch_at(place)) for place in range(self._length))


def as_tensors(batch: Batch[np.ndarray]) -> Batch[Tensor]:
    return apply_to_collection(batch, np.ndarray, torch.from_numpy)


def to_device(batch: Batch[Tensor], device: torch.device) -> Batch[Tensor]:
    def move(tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)

    return apply_to_collection(batch, Tensor, move)


class TranslationDataModule(lightning.LightningDataModule):
    """A batch follows from the seed and the optimiser's step, so there is no state to save."""

    def __init__(
        self,
        prepared: PreparedCorpus,
        config: TrainConfig,
        seed: int,
        model: TranslationModel,
        prepare: Callable[[Tokenizer], PreparedCorpus] | None = None,
    ):
        """`prepare` gives the same data in another vocabulary."""
        super().__init__()
        self.config, self.seed, self._model, self._prepare = config, seed, model, prepare
        self._use(prepared)

    def _use(self, prepared: PreparedCorpus) -> None:
        self.vocabulary, self._vocabulary_files = len(prepared.tokenizer.target), prepared.tokenizer.files()
        self.train_split, self.validation_split = prepared.split("train"), prepared.split("validation")
        self._texts: list[SourceText] = []
        if self._model.reads_text:
            device = pick_device(self.config.accelerator)
            self._texts = [SourceText(self._model, prepared, split, device) for split in ("train", "validation")]
            self.train_split.text, self.validation_split.text = self._texts
        self.sampler = BucketBatchSampler(self.train_split.index, self.config, self.seed)
        self._streams: dict[int, tuple[int, Iterator[np.ndarray]]] = {}  # for each part of a step: how far it has come

    def read_ahead(self, progress: ProgressCallback) -> None:
        """All the text that training will use, if the encoder reads text."""
        for text, batches in zip(self._texts, (self.sampler.planned(), [range(len(self.validation_split))])):  # noqa: B905
            text.read_ahead(np.unique(np.concatenate([*batches])), progress)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_streams": {}}  # for strategies that spawn processes

    def _follow_the_modules_vocabulary(self) -> None:
        """A checkpoint brings its own, and ids from another would train the model on nonsense."""
        tokenizer = getattr(self.trainer and self.trainer.lightning_module, "tokenizer", None)
        if self._prepare and tokenizer and tokenizer.files() != self._vocabulary_files:
            self._use(self._prepare(tokenizer))

    def _rank_and_world_size(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> Loader:
        self._follow_the_modules_vocabulary()
        trainer: Any = self.trainer
        steps = min(self.config.validate_every, self.config.steps)
        if trainer is None:
            return Loader(steps, lambda _: self.training_batch(self._streams.get(0, [0])[0]))
        if trainer.reload_dataloaders_every_n_epochs and trainer.global_step < self.config.steps:
            # The epochs after a resume and at the end are shorter.
            steps = min(steps - trainer.global_step % steps, self.config.steps - trainer.global_step)
        # Lightning fetches no batch ahead from a loader that has a length, so the step is the batch's own.
        return Loader(
            steps * trainer.accumulate_grad_batches,
            lambda place: self.training_batch(trainer.global_step, place % trainer.accumulate_grad_batches),
        )

    def training_batch(self, step: int, part: int = 0) -> Batch[np.ndarray]:
        """With gradient accumulation a step has several parts. Each has a stream that follows the curriculum."""
        reached, stream = self._streams.get(part, (-1, iter(())))
        if reached != step:
            stream = islice(self.sampler.batches(part), step, None)
        self._streams[part] = step + 1, stream
        rows, (rank, world), sampled = next(stream), self._rank_and_world_size(), self.config.sampled_softmax
        batch = make_batch(self.train_split, rows, rank, world)
        if sampled and step < sampled.until * self.config.steps:
            labels = (batch if world == 1 else make_batch(self.train_split, rows)).labels
            rng = np.random.default_rng([self.seed, step, part])
            batch = with_sampled_softmax(batch, labels, self.vocabulary, sampled.negatives, rng)
        return batch._replace(seed=int(np.random.SeedSequence([self.seed, step, rank, part]).generate_state(1)[0]))

    def val_dataloader(self) -> Loader:
        self._follow_the_modules_vocabulary()
        split = self.validation_split
        rows = cut_batches(split.index, np.arange(len(split)), self.config.batch_tokens, None)
        return Loader(len(rows), lambda place: make_batch(split, rows[place], *self._rank_and_world_size()))

    def transfer_batch_to_device(self, batch: Batch[Tensor], device: torch.device, dataloader_idx: int) -> Any:
        return to_device(batch, device)
