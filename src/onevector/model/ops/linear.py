"""Matrix products, through the library that is fastest on this processor."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.model.ops import int8
from onevector.model.ops.switch import is_approximate, is_fast, once

# torch multiplies with MKL, which does not use AVX-512 on AMD's processors. With only AVX2, MKL is the faster.
USE_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_WORTH_ONEDNN = 10_000_000  # multiplications; below that, its set-up costs more than it saves


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias."""
    if is_approximate(x) and int8.is_available():
        return once(id(weight), weight, lambda: int8.Int8Linear(weight))(x, bias)
    return product(x, weight, bias) if is_fast(x) else nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return USE_ONEDNN and x.dtype == torch.float32 and x.numel() * len(weight) > _WORTH_ONEDNN


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The fast and exact version of `linear`."""
    return _OneDNN.apply(x, weight, bias) if _suits_onednn(x, weight) else nn.functional.linear(x, weight, bias)


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """grad.T @ x, for matrices. oneDNN copies a transposed left side, so that should be the smaller one."""
    if x.numel() < grad.numel() and _suits_onednn(x.T, grad.T):
        return product(x.T, grad.T).T
    return product(grad.T, x.T)


class _OneDNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        weight = weight if weight.T.is_contiguous() else weight.contiguous()  # it needs rows or columns unbroken
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needs, rows = ctx.saved_tensors, ctx.needs_input_grad, grad.flatten(0, -2)
        return (
            product(grad, weight.T) if needs[0] else None,
            weight_gradient(rows, x.flatten(0, -2)) if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )
