"""How many models can train on one GPU at once. Small ones leave it mostly idle, so they share it."""

import numpy as np
import torch
from torch import Tensor

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch, make_batch
from onevector.data.prepared import Split
from onevector.model.base import TranslationModel
from onevector.runtime.devices import Card
from onevector.training.datamodule import as_tensors

# These are estimates, and each errs towards fewer workers.
_FOR_A_PROCESS = 2 * 2**30  # bytes: CUDA's context, cuDNN's and cuBLAS's workspaces, and the recordings' kernels
_COPIES_OF_A_WEIGHT = 8  # itself, its gradient, two moments, the graphs' gradient and cast, and the self-check's two
_COPIES_OF_ACTIVATIONS = 2  # in the graphs' pool, and for a rehearsal or validation beside it
_MOST_WORKERS = 4  # more only wait for each other
_TRIAL_ROWS = 2


def training_bytes(model: TranslationModel, split: Split, config: TrainConfig) -> int:
    """From what autograd keeps for a few long pairs, in float32 and with a full softmax."""
    sizes = np.maximum(split.index["source"], split.index["target"])
    usable = np.flatnonzero(split.index["length"] <= (config.max_length or np.inf))
    rows = usable[np.argsort(sizes[usable], kind="stable")[-_TRIAL_ROWS:]]
    width = int(sizes[rows].max()) + 1
    batch = as_tensors(make_batch(split, rows))
    most_rows = config.batch_sentences or max(1, config.batch_tokens / width)
    activations = _saved_for_backward(model, batch) / len(rows) * most_rows
    weights = sum(weight.nbytes for weight in model.parameters())
    return int(_FOR_A_PROCESS + _COPIES_OF_A_WEIGHT * weights + _COPIES_OF_ACTIVATIONS * activations)


def _saved_for_backward(model: TranslationModel, batch: Batch[Tensor]) -> int:
    saved: dict[int, int] = {}  # bytes, by address

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.train().loss(batch)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(size for address, size in saved.items() if address not in weights)


def workers_that_fit(card: Card | None, bytes_for_one: int) -> int:
    if card is None or not card.is_shared:
        return 1
    return max(1, min(_MOST_WORKERS, card.free_bytes // bytes_for_one))
