"""Cross-entropy, with the logits taken in chunks that stay in a CPU's cache."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from onevector.models.ops.switch import is_fast

_CHUNK_LOGITS = 3_000_000

OutputLayer = Callable[[Tensor], Tensor]  # features, [tokens, size] -> logits, [tokens, classes]


def cross_entropy(
    logits_of: OutputLayer, features: Tensor, labels: Tensor, classes: int, parameters: Iterable[Tensor]
) -> Tensor:
    """The loss of `logits_of(features)`, summed. `parameters` must include all that `logits_of` uses."""
    if is_fast(features) and features.requires_grad:
        return _chunked(logits_of, features, labels, classes, [p for p in parameters if p.requires_grad])
    return _plain(logits_of, features, labels)


def _plain(logits_of: OutputLayer, features: Tensor, labels: Tensor) -> Tensor:
    logits = logits_of(features)
    precise = torch.promote_types(logits.dtype, torch.float32)  # CUDA's autocast would leave them in bfloat16
    return nn.functional.cross_entropy(logits.to(precise), labels, reduction="sum")


def _chunked(logits_of: OutputLayer, features: Tensor, labels: Tensor, classes: int, weights: list[Tensor]) -> Tensor:
    """Takes the gradient of each chunk of logits at once, so they are never all stored."""
    rows, total = max(1, _CHUNK_LOGITS // classes), features.new_zeros(())
    feature_grads: list[Tensor] = []
    weight_grads: dict[Tensor, Tensor] = {}
    for chunk, wanted in zip(features.detach().split(rows), labels[:, None].split(rows), strict=True):
        logits = logits_of(chunk.requires_grad_())
        is_needed = hasattr(logits.grad_fn, "_saved_result")  # as by tanh, for its own gradient
        errors = torch.softmax(logits.detach(), -1, out=None if is_needed else logits.detach())
        likelihood = errors.gather(1, wanted)
        total -= likelihood.clamp_min(torch.finfo(errors.dtype).tiny).log().sum()
        errors.scatter_(1, wanted, likelihood - 1)
        feature_grad, *grads = torch.autograd.grad(logits, [chunk, *weights], errors, allow_unused=True)
        feature_grads.append(feature_grad)
        for weight, grad in zip(weights, grads, strict=True):
            if grad is not None:
                weight_grads[weight] = weight_grads[weight].add_(grad) if weight in weight_grads else grad
    grads = [torch.cat(feature_grads), *weight_grads.values()]
    return _KnownGradients.apply(total, grads, lambda x: _plain(logits_of, x, labels), features, *weight_grads)


class _KnownGradients(torch.autograd.Function):
    """Joins a loss to the graph, when its gradients for the features and the weights are already known."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, grads: list[Tensor], plain: OutputLayer, *inputs: Tensor) -> Tensor:
        ctx.grads, ctx.plain = grads, plain
        ctx.save_for_backward(*inputs)
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return None, None, None, *(grad * scale for grad in ctx.grads)
        # Under `create_graph` the gradients need a graph of their own. A weight may also have made the features,
        # and the caller follows that path, so it is taken off here.
        features, *weights = ctx.saved_tensors
        feature_grad, *whole = torch.autograd.grad(ctx.plain(features), [features, *weights], scale, create_graph=True)
        indirect = torch.autograd.grad(features, weights, feature_grad, create_graph=True, materialize_grads=True)
        return None, None, None, feature_grad, *map(torch.sub, whole, indirect)
