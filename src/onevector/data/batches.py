"""From rows of prepared data to the padded arrays of one step. All shapes are settled here, on the host."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from lightning_utilities import apply_to_collection

from onevector.data.prepared import Split
from onevector.data.tokenizer import END, PAD, START

Array = TypeVar("Array")


class SourceSentences(NamedTuple):
    sentences: list[str]  # the sources
    vectors: Any = None  # [batch, size]  a frozen encoder's summaries of them, if those are already known


class Batch(NamedTuple, Generic[Array]):
    source: Array  # [batch, source]     ids, then END, then PAD
    decoder_input: Array  # [batch, target]  START, then ids, then PAD
    positions: Array  # [tokens]         the real places in the flattened [batch, target]
    labels: Array  # [tokens]            the next id at each; with candidates, its place among them
    step_tokens: int  # target tokens in this step on all devices together
    seed: int = 0  # of dropout
    candidates: Array | None = None  # [sampled]    the ids that a sampled softmax scores
    log_weights: Array | None = None  # [sampled]   log of how many ids each candidate stands for
    text: SourceSentences | None = None  # for an encoder that reads it

    def converted(self, convert: Callable[[np.ndarray], Any]) -> "Batch[Any]":
        """With each NumPy array converted, as by `torch.from_numpy`."""
        return apply_to_collection(self, np.ndarray, convert)


def _padded(tokens: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[rows, longest + 1]: each row's tokens, END, then PAD."""
    place = np.arange(int(sizes.max()) + 1)
    real = place < sizes[:, None]
    padded = np.where(place == sizes[:, None], END, PAD).astype(np.int64)
    padded[real] = tokens[(starts[:, None] + place)[real]]
    return padded


def make_batch(split: Split, rows: np.ndarray, rank: int = 0, world: int = 1) -> Batch[np.ndarray]:
    """This device's share of the rows. Devices split each batch, so their number does not change the gradient."""
    share = rows[rank::world]
    # A device with no share must still take the step: it gets a row and no labels.
    own_rows = share if len(share) else rows[:1]
    index = split.index[own_rows]
    source = _padded(split.tokens, index["start"], index["source"])
    target = _padded(split.tokens, index["start"] + index["source"], index["target"])
    decoder_input = np.concatenate([np.full((len(index), 1), START), target[:, :-1]], axis=1)
    decoder_input[decoder_input == END] = PAD
    positions = np.flatnonzero(target[: len(share)] != PAD)
    step_tokens = int(split.index["target"][rows].sum()) + len(rows)  # with each END
    text = split.text(own_rows) if split.text else None
    return Batch(source, decoder_input, positions, target.ravel()[positions], step_tokens, text=text)
