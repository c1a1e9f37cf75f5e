"""Matrix products, which are most of training and search, made fast on a CPU."""

from typing import Any

import torch
from torch import Tensor

# torch multiplies with MKL, which on an AMD processor with AVX-512 ran at half the speed of oneDNN.
# With only AVX2, MKL was the faster.
_USE_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_WORTH_ONEDNN = 2_000_000  # multiplications; below that, its set-up costs more than it saves


def matmul(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ matrix + bias."""
    plain_floats = x.is_cpu and x.dtype == matrix.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if matrix.ndim > 2:
        return x @ matrix if bias is None else x @ matrix + bias
    if _USE_ONEDNN and plain_floats and x.numel() * matrix.shape[1] >= _WORTH_ONEDNN:
        return _OneDNN.apply(x, matrix, bias)
    return torch.nn.functional.linear(x, matrix.T, bias)


class _OneDNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, matrix)
        weight = matrix.T if matrix.is_contiguous() else matrix.T.contiguous()  # it needs rows or columns unbroken
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, matrix), needs, rows = ctx.saved_tensors, ctx.needs_input_grad, grad.flatten(0, -2)
        return (
            matmul(grad, matrix.T) if needs[0] else None,
            matmul(x.flatten(0, -2).T, rows) if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )


class Products:
    """For the decoder. x is [batch, queries, n]; a matrix serves all sentences, or is [batch, ...], one each."""

    def __call__(self, x: Tensor, matrix: Tensor, transposed: bool = False) -> Tensor:
        return matmul(x, matrix.mT if transposed else matrix)


PLAIN = Products()


class DeferredProducts(Products):
    """For a loop over steps: each matrix's gradient is taken once, after it.

    Autograd would form and add up a whole gradient matrix at every step, from only a few rows.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[Tensor, bool], tuple[Tensor, list[tuple[Tensor, Tensor]]]] = {}

    def __call__(self, x: Tensor, matrix: Tensor, transposed: bool = False) -> Tensor:
        if (matrix, transposed) not in self._seen:
            uses: list[tuple[Tensor, Tensor]] = []
            self._seen[matrix, transposed] = _Collect.apply(matrix.mT if transposed else matrix, uses), uses
        return _Use.apply(x, *self._seen[matrix, transposed])


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, uses: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.uses = uses
        return matmul(x, matrix)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, matrix = ctx.saved_tensors
        ctx.uses.append((x, grad))
        return matmul(grad, matrix.mT), None, None


class _Collect(torch.autograd.Function):
    """Every use depends on this node, so its backward runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, uses: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.uses, ctx.shared = uses, matrix.ndim == 2
        return matrix.view_as(matrix)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, ...]:
        x, grad = (torch.cat(parts, 1) for parts in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return (matmul(x.flatten(0, 1).T, grad.flatten(0, 1)) if ctx.shared else x.mT @ grad), None
