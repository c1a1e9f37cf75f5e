"""The output layer and its cross-entropy in chunks that stay in a CPU's cache."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.models.ops.products import linear, weight_gradient
from onevector.models.ops.second_order import differentiable_gradients

_CHUNK_LOGITS = 3_000_000


def chunked_cross_entropy(features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """features [tokens, size], weight [vocabulary, size], bias [vocabulary], labels [tokens] -> the summed loss."""
    return (_Chunked.apply if torch.is_grad_enabled() else _plain)(features, weight, bias, labels)


def _plain(features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(linear(features, weight, bias), labels, reduction="sum")


class _Chunked(torch.autograd.Function):
    """Takes the gradient of each chunk of logits at once, so they are never all stored."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        total = features.new_zeros(())
        feature_grads, weight_grad, bias_grad = [], torch.zeros_like(weight), torch.zeros_like(bias)
        rows, by_columns = max(128, _CHUNK_LOGITS // len(weight)), weight.T.contiguous().T
        for chunk, wanted in zip(features.split(rows), labels[:, None].split(rows), strict=True):
            errors = linear(chunk, by_columns, bias)  # [rows, vocabulary]
            torch.softmax(errors, -1, out=errors)
            likelihood = errors.gather(1, wanted)
            total -= likelihood.clamp_min(torch.finfo(errors.dtype).tiny).log().sum()
            errors.scatter_(1, wanted, likelihood - 1)
            feature_grads.append(linear(errors, weight.T))
            weight_grad += weight_gradient(errors, chunk)
            bias_grad += errors.sum(0)
        ctx.save_for_backward(features, weight, bias, labels, torch.cat(feature_grads), weight_grad, bias_grad)
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return differentiable_gradients(_plain, ctx.saved_tensors[:4], scale)
        return *(grad * scale for grad in ctx.saved_tensors[4:]), None
