"""Batches for Lightning."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
from torch import Tensor

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch, make_batch
from onevector.data.prepared import PreparedCorpus
from onevector.data.tokenizer import Tokenizer
from onevector.model.base import TranslationModel
from onevector.model.state import map_tensors
from onevector.runtime.devices import pick_device
from onevector.runtime.progress import ProgressCallback
from onevector.training.sampler import BucketBatchSampler, cut_batches, with_sampled_softmax
from onevector.training.source_text import SourceText


class Loader:
    """No DataLoader: a batch takes under a millisecond to build, and devices split batches rather than samples."""

    def __init__(self, length: int, batch_at: Callable[[int], Batch[np.ndarray]]):
        self._length = length
        self._batch_at = batch_at

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        return (as_tensors(self._batch_at(place)) for place in range(self._length))


def as_tensors(batch: Batch[np.ndarray]) -> Batch[Tensor]:
    return batch.converted(torch.from_numpy)


def to_device(batch: Batch[Tensor], device: torch.device) -> Batch[Tensor]:
    if device.type == "cuda":  # from pinned memory, so that Python need not wait for the copy
        return map_tensors(batch, lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
    return map_tensors(batch, lambda tensor: tensor.to(device))


class _Stream(NamedTuple):
    next_step: int
    batches: Iterator[np.ndarray]


class TranslationDataModule(lightning.LightningDataModule):
    """A batch follows from the seed and the optimiser's step, so there is no state to save."""

    def __init__(
        self,
        corpus: PreparedCorpus,
        config: TrainConfig,
        seed: int,
        model: TranslationModel,
        prepare: Callable[[Tokenizer], PreparedCorpus] | None = None,
    ):
        """`prepare` gives the same data in another vocabulary."""
        super().__init__()
        self.config = config
        self.seed = seed
        self.epoch_steps = min(config.validate_every, config.steps)  # a stock Trainer validates after each epoch
        self._model = model
        self._prepare = prepare
        self._use(corpus)

    def _use(self, corpus: PreparedCorpus) -> None:
        self.vocabulary = len(corpus.tokenizer.target)
        self._vocabulary_files = corpus.tokenizer.files()
        self.train_split = corpus.split("train")
        self.validation_split = corpus.split("validation")
        if self._model.reads_text:
            device = pick_device(self.config.accelerator)
            self.train_split.text = SourceText(self._model, corpus, "train", device)
            self.validation_split.text = SourceText(self._model, corpus, "validation", device)
        self.sampler = BucketBatchSampler(self.train_split.index, self.config, self.seed)
        self._streams: dict[int, _Stream] = {}  # one for each part of a step

    def read_ahead(self, progress: ProgressCallback) -> None:
        """All the text that training will use, if the encoder reads text."""
        training, validation = self.train_split.text, self.validation_split.text
        if isinstance(training, SourceText) and isinstance(validation, SourceText):
            training.read_ahead(np.unique(np.concatenate([*self.sampler.planned()])), progress)
            validation.read_ahead(np.arange(len(self.validation_split)), progress)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_streams": {}}  # for strategies that spawn processes

    def _follow_the_modules_vocabulary(self) -> None:
        """A checkpoint brings its own, and ids from another would train the model on nonsense."""
        module = self.trainer.lightning_module if self.trainer else None
        tokenizer = getattr(module, "tokenizer", None)
        if self._prepare and tokenizer and tokenizer.files() != self._vocabulary_files:
            self._use(self._prepare(tokenizer))

    def _rank_and_world(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> Loader:
        self._follow_the_modules_vocabulary()
        trainer = self.trainer
        if trainer is None:  # in a loop of the user's own
            return Loader(self.epoch_steps, lambda _: self.training_batch(self._next_step()))
        parts = trainer.accumulate_grad_batches
        # Lightning fetches no batch ahead from a loader that has a length, so the step is the batch's own.
        return Loader(self.epoch_steps * parts, lambda place: self.training_batch(trainer.global_step, place % parts))

    def _next_step(self, part: int = 0) -> int:
        return self._streams[part].next_step if part in self._streams else 0

    def training_batch(self, step: int, part: int = 0) -> Batch[np.ndarray]:
        """With gradient accumulation a step has several parts. Each has a stream that follows the curriculum."""
        if part in self._streams and self._next_step(part) == step:
            batches = self._streams[part].batches
        else:
            batches = islice(self.sampler.batches(part), step, None)
        self._streams[part] = _Stream(step + 1, batches)
        return self.batch_of(next(batches), step, part, *self._rank_and_world())

    def samples_softmax(self, step: int) -> bool:
        sampled = self.config.sampled_softmax
        return sampled is not None and step < sampled.until * self.config.steps

    def batch_of(self, rows: np.ndarray, step: int, part: int, rank: int, world: int) -> Batch[np.ndarray]:
        """One device's share of these training pairs, as that step sees them."""
        batch = make_batch(self.train_split, rows, rank, world)
        if self.config.sampled_softmax and self.samples_softmax(step):
            on_all_devices = batch if world == 1 else make_batch(self.train_split, rows)
            rng = np.random.default_rng([self.seed, step, part])
            negatives = self.config.sampled_softmax.negatives
            batch = with_sampled_softmax(batch, on_all_devices.labels, self.vocabulary, negatives, rng)
        (dropout_seed,) = np.random.SeedSequence([self.seed, step, rank, part]).generate_state(1)
        return batch._replace(seed=int(dropout_seed))

    def val_dataloader(self) -> Loader:
        self._follow_the_modules_vocabulary()
        split = self.validation_split
        batches = cut_batches(split.index, np.arange(len(split)), self.config.batch_tokens)
        return Loader(len(batches), lambda place: make_batch(split, batches[place], *self._rank_and_world()))

    def transfer_batch_to_device(self, batch: Batch[Tensor], device: torch.device, dataloader_idx: int) -> Any:
        return to_device(batch, device)
