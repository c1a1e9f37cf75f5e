"""A graph has one shape, so batches are padded until a run has only a few."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from onevector.data.batches import Batch
from onevector.data.tokenizer import END, PAD, START
from onevector.model.ops.loss import IGNORED
from onevector.training.datamodule import TranslationDataModule, as_tensors

_CUDNN_SMALL_BATCH = 128  # up to this many rows, cuDNN takes another algorithm for an LSTM
_STANDS_FOR_NONE = -1e4  # the log weight of a padded candidate. Its exponential is 0, and float16 can hold it.
_BATCHES_FOR_CANDIDATES = 100  # a sample, since to count the candidates of every step would take minutes


class Shape(NamedTuple):
    rows: int
    source: int
    target: int
    is_sampled: bool  # its softmax

    @classmethod
    def padded_from(cls, rows: int, source: int, target: int, is_sampled: bool) -> "Shape":
        """Rows grow by a sixteenth at most, and lengths by an eighth, once they are past a few steps."""
        return cls(_rounded(rows, 5, step=8), _rounded(source, 4, step=4), _rounded(target, 4, step=4), is_sampled)

    @classmethod
    def of(cls, batch: Batch[Tensor]) -> "Shape":
        rows, source = batch.source.shape
        return cls.padded_from(rows, source, batch.decoder_input.shape[1], batch.candidates is not None)

    @property
    def size(self) -> tuple[bool, int]:
        """To order shapes by their memory. A full softmax's logits outweigh all else."""
        return not self.is_sampled, self.rows * (self.source + 2 * self.target)

    @property
    def kind(self) -> tuple[bool, bool]:
        """Shapes of one kind run the same code."""
        return self.rows <= _CUDNN_SMALL_BATCH, self.is_sampled


def _rounded(size: int, digits: int, step: int) -> int:
    """Up to a multiple of `step` with that many leading binary digits."""
    step = max(step, 2 ** (size.bit_length() - digits))
    return -(-size // step) * step


def padded(batch: Batch[Tensor], candidates: int = 0) -> Batch[Tensor]:
    """A batch of its Shape with the same loss. A sampled softmax gets this many candidates."""
    shape = Shape.of(batch)
    rows, target = batch.decoder_input.shape
    # A new row is an empty sentence, since attention needs something to look at.
    source_ids = _grown(batch.source, shape.rows, shape.source)
    source_ids[rows:, 0].fill_(END)
    decoder_input = _grown(batch.decoder_input, shape.rows, shape.target)
    decoder_input[rows:, 0].fill_(START)
    moved = batch.positions + batch.positions // target * (shape.target - target)
    batch = batch._replace(
        source=source_ids,
        decoder_input=decoder_input,
        positions=_lengthened(moved, decoder_input.numel(), 0),
        labels=_lengthened(batch.labels, decoder_input.numel(), IGNORED),
    )
    if batch.candidates is None or batch.log_weights is None:
        return batch
    return batch._replace(
        candidates=_lengthened(batch.candidates, candidates, PAD),
        log_weights=_lengthened(batch.log_weights, candidates, _STANDS_FOR_NONE),
    )


def _grown(ids: Tensor, rows: int, columns: int) -> Tensor:
    return nn.functional.pad(ids, (0, columns - ids.shape[1], 0, rows - len(ids)), value=PAD)


def _lengthened(values: Tensor, length: int, fill: float) -> Tensor:
    return nn.functional.pad(values, (0, length - len(values)), value=fill)


@dataclass
class ShapePlan:
    """The shapes that a run's steps will have. They follow from the seed, so they are known before it starts."""

    counts: Counter[Shape]
    largest: Batch[Tensor]
    of_each_kind: list[Batch[Tensor]]
    candidates: int  # of a sampled softmax, once padded

    @classmethod
    def of(cls, data: TranslationDataModule, first_step: int, rank: int, world: int) -> "ShapePlan":
        index = data.train_split.index
        counts: Counter[Shape] = Counter()
        first_seen: dict[Shape, tuple[int, np.ndarray]] = {}
        sampled_steps = []
        for step, rows in enumerate(data.sampler.planned()):
            if step < first_step:
                continue
            own = index[rows[rank::world] if len(rows) > rank else rows[:1]]
            lengths = int(own["source"].max()) + 1, int(own["target"].max()) + 1  # with END
            shape = Shape.padded_from(len(own), *lengths, data.samples_softmax(step))
            counts[shape] += 1
            first_seen.setdefault(shape, (step, rows))
            if shape.is_sampled:
                sampled_steps.append((step, rows))

        def batch_at(step: int, rows: np.ndarray) -> Batch[Tensor]:
            return as_tensors(data.batch_of(rows, step, 0, rank, world))

        commonest = {shape.kind: shape for shape, _ in reversed(counts.most_common())}
        examples = [batch_at(*first_seen[shape]) for shape in commonest.values()]
        largest = batch_at(*first_seen[max(counts, key=lambda shape: shape.size)])
        sample = [batch_at(*each) for each in sampled_steps[:: 1 + len(sampled_steps) // _BATCHES_FOR_CANDIDATES]]
        return cls(counts, largest, examples, _enough_candidates([largest, *examples, *sample]))


def _enough_candidates(batches: list[Batch[Tensor]]) -> int:
    """With a margin for the steps that were not looked at. One that has more still is not replayed."""
    most = max((len(batch.candidates) for batch in batches if batch.candidates is not None), default=0)
    return _rounded(most + most // 16, 5, step=8)
