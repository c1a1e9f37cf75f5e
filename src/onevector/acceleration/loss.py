"""The output layer and its cross-entropy, which are over a third of a training step."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.acceleration.products import matmul

_CHUNK_LOGITS = 1_000_000  # fits a CPU's cache


def summed_cross_entropy(outputs: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """outputs [tokens, size], weight [vocabulary, size], bias [vocabulary], labels [tokens] -> a scalar."""
    if outputs.is_cpu and outputs.requires_grad and not torch.is_autocast_enabled("cpu"):
        return _ChunkedCrossEntropy.apply(outputs, weight, bias, labels)
    logits = matmul(outputs, weight.T, bias)
    return nn.functional.cross_entropy(logits, labels, reduction="sum")


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Takes the gradient of each chunk of logits while it is in the cache, so they are never all stored."""

    @staticmethod
    def forward(ctx: Any, outputs: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        total = outputs.new_zeros(())
        output_grads, weight_grad, bias_grad = [], weight.new_zeros(weight.T.shape), torch.zeros_like(bias)
        rows = max(128, _CHUNK_LOGITS // len(weight))
        for chunk, wanted in zip(outputs.split(rows), labels[:, None].split(rows), strict=True):
            errors = matmul(chunk, weight.T, bias).softmax(-1)  # [rows, vocabulary]
            likelihood = errors.gather(1, wanted)
            total -= likelihood.clamp_min(torch.finfo(errors.dtype).tiny).log().sum()
            errors.scatter_(1, wanted, likelihood - 1)
            output_grads.append(matmul(errors, weight))
            weight_grad += matmul(chunk.T, errors)
            bias_grad += errors.sum(0)
        ctx.save_for_backward(torch.cat(output_grads), weight_grad.T.contiguous(), bias_grad)
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * scale for grad in ctx.saved_tensors), None
