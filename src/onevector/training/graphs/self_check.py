"""Before training relies on replays, they are held to plain torch in float32, on this very device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from onevector.data.batches import Batch
from onevector.model.base import TranslationModel
from onevector.model.ops.precision import without_tf32
from onevector.parts.replaying import changed_attribute, python_attributes
from onevector.training.graphs.replay import GraphedLoss

# The relative error in a gradient that rounding may cause. A loss is a mean, and may be off by a fifth of that.
_TOLERANCES = {torch.float32: 1e-2, torch.float16: 5e-2, torch.bfloat16: 2e-1}
_LOSS_SCALE = 1024  # keeps small gradients from vanishing in float16


def replay_problem(graphs: GraphedLoss, batches: list[Batch[Tensor]]) -> str | None:
    """Why replays cannot be trusted, if they cannot. Call it under training's autocast, and then discard `graphs`."""
    model = graphs.module.model
    attributes = python_attributes(model)
    with _restored(model):
        for module in model.modules():
            # Padding would change any noise. But cuDNN's recurrences have a gradient only in training.
            module.training = isinstance(module, nn.RNNBase)
        if problem := _first_difference(graphs, batches):
            return problem
        _change_weights(model)  # a graph that had copied them as it was recorded would now be wrong
        if problem := _first_difference(graphs, batches):
            return problem
    with _restored(model):
        graphs.recordings.pop(next(iter(graphs.recordings)))
        graphs(batches[0])  # as training will record it, noise and all
    if name := changed_attribute(model, attributes):
        return f"a step changes {name}, which a replay would freeze"
    return None


@contextmanager
def _restored(model: TranslationModel) -> Iterator[None]:
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    try:
        yield
    finally:
        model.load_state_dict(before)
        model.train()


@torch.no_grad()
def _change_weights(model: TranslationModel) -> None:
    noise = torch.Generator()
    for weight in model.parameters():
        weight.mul_(0.5 + torch.rand(weight.shape, generator=noise).to(weight))


def _first_difference(graphs: GraphedLoss, batches: list[Batch[Tensor]]) -> str | None:
    return next(filter(None, (_difference(graphs, batch) for batch in batches)), None)


def _difference(graphs: GraphedLoss, batch: Batch[Tensor]) -> str | None:
    device = batch.source.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
    tolerance = _TOLERANCES[dtype]
    tokens = max(1, len(batch.labels))

    def mean_and_gradients(summed: Tensor) -> tuple[float, list[Tensor]]:
        scaled = summed * _LOSS_SCALE / tokens
        grads = torch.autograd.grad(scaled, list(graphs.weights.values()), materialize_grads=True)
        return summed.item() / tokens, [grad / _LOSS_SCALE for grad in grads]

    with without_tf32(device):
        replayed = graphs(batch)
        with torch.autocast(device, enabled=False):
            loss, grads = mean_and_gradients(replayed)
            true_loss, true_grads = mean_and_gradients(graphs.module.model.loss(batch, graphs.module.label_smoothing))
    # Each comparison is written so that NaN fails it.
    if not abs(loss - true_loss) < tolerance / 5 * max(1, true_loss):
        return f"a replay gave a loss of {loss:.4g}, and plain torch {true_loss:.4g}"
    # A gradient that is tiny beside the others may be mostly rounding.
    floor = 0.1 * torch.stack([grad.norm() for grad in true_grads]).norm() + 1e-3
    for name, grad, true_grad in zip(graphs.weights, grads, true_grads, strict=True):
        if not (grad - true_grad).norm() < tolerance * (true_grad.norm() + floor):
            return f"a replay's gradient for {name.removeprefix('model.')} differs from plain torch's"
    return None
