"""Cross-entropy that never stores more of the logits than it must."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.model.ops.recurrence import FastPath

IGNORED = -100  # a label that adds no loss, as in torch
_CHUNK_LOGITS = 3_000_000

OutputLayer = Callable[[Tensor], Tensor]  # features, [tokens, size] -> logits, [tokens, classes]


class Smoothing(NamedTuple):
    """Label smoothing: this share of each label's probability is spread over the classes."""

    share: float
    spread: Tensor  # [classes], which sums to 1. It is even, unless a class stands for several.


def cross_entropy(
    logits_of: OutputLayer,
    features: Tensor,
    labels: Tensor,
    smoothing: Smoothing,
    parameters: Iterable[Tensor],
    fast_path: FastPath,
) -> Tensor:
    """The loss of `logits_of(features)`, summed. `parameters` must include all that `logits_of` uses."""
    if fast_path == "gpu":
        return _InHalfPrecision.apply(logits_of(features), labels, smoothing)
    if fast_path == "cpu" and features.requires_grad:
        return _chunked(logits_of, features, labels, smoothing, [p for p in parameters if p.requires_grad])
    return _plain(logits_of(features), labels, smoothing)


def _plain(logits: Tensor, labels: Tensor, smoothing: Smoothing) -> Tensor:
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))  # CUDA's autocast would leave bfloat16
    loss = nn.functional.cross_entropy(logits, labels, reduction="sum")
    if smoothing.share:
        loss = loss + _smoothing_losses(logits, labels[:, None], smoothing).sum()
    return loss


def _smoothing_losses(logits: Tensor, labels: Tensor, smoothing: Smoothing) -> Tensor:
    """[tokens, 1]: what smoothing adds to each token's loss. The softmax's normaliser cancels out of it."""
    with torch.autocast(logits.device.type, enabled=False):
        return smoothing.share * (logits.gather(1, labels) - logits @ smoothing.spread.to(logits.dtype)[:, None])


def _losses_and_gradients(logits: Tensor, labels: Tensor, smoothing: Smoothing) -> tuple[Tensor, Tensor]:
    """labels: [tokens, 1] -> each token's loss, [tokens, 1], and its gradient for the logits, in their precision."""
    with torch.autocast(logits.device.type, enabled=False):
        errors = logits.softmax(-1)
    # In float16 an unlikely label's probability rounds to zero, but the likeliest class's never does. So that one
    # gives the softmax's normaliser, which is taken in float32.
    wide = smoothing.spread.dtype
    normaliser = logits.amax(-1, keepdim=True).to(wide) - errors.amax(-1, keepdim=True).to(wide).log()
    losses = normaliser - logits.gather(1, labels)
    errors.scatter_(1, labels, errors.gather(1, labels) - (1 - smoothing.share))
    if smoothing.share:
        errors.sub_(smoothing.spread.to(errors.dtype), alpha=smoothing.share)
        losses += _smoothing_losses(logits, labels, smoothing)
    return losses, errors


class _InHalfPrecision(torch.autograd.Function):
    """For a GPU. It keeps one tensor the size of the logits, in their precision, where torch writes four in float32."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, smoothing: Smoothing) -> Tensor:
        counts = (labels != IGNORED)[:, None]
        losses, errors = _losses_and_gradients(logits, labels.clamp(min=0)[:, None], smoothing)
        ctx.save_for_backward(errors, counts)
        return (losses * counts).sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None, None]:
        errors, counts = ctx.saved_tensors
        return errors * (scale * counts).to(errors.dtype), None, None


def _chunked(
    logits_of: OutputLayer, features: Tensor, labels: Tensor, smoothing: Smoothing, weights: list[Tensor]
) -> Tensor:
    """For a CPU. It takes the gradient of each chunk of logits at once, while that is in the cache."""
    rows = max(1, _CHUNK_LOGITS // len(smoothing.spread))
    total = smoothing.spread.new_zeros(())  # the features may be in half precision
    feature_grads: list[Tensor] = []
    weight_grads: dict[Tensor, Tensor] = {}
    for chunk, wanted in zip(features.detach().split(rows), labels[:, None].split(rows), strict=True):
        logits = logits_of(chunk.requires_grad_())
        losses, errors = _losses_and_gradients(logits.detach(), wanted, smoothing)
        total += losses.sum()
        feature_grad, *grads = torch.autograd.grad(logits, [chunk, *weights], errors, allow_unused=True)
        feature_grads.append(feature_grad)
        for weight, grad in zip(weights, grads, strict=True):
            if grad is not None:
                weight_grads[weight] = weight_grads[weight].add_(grad) if weight in weight_grads else grad
    grads = [torch.cat(feature_grads), *weight_grads.values()]
    return _KnownGradients.apply(
        total, grads, lambda x: _plain(logits_of(x), labels, smoothing), features, *weight_grads
    )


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
