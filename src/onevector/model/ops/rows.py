"""Lookups that remember where their rows came from.

A batch holds each frequent token many times. If an LSTM's input is still the very tensor that a lookup returned, it
can project each distinct token once. Any change to that tensor makes it an ordinary input again.
"""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.model.ops.switch import is_fast, is_watched, once


def embedding(table: nn.Embedding, ids: Tensor, scale: float) -> Tensor:
    """table(ids) * scale."""
    if not (is_fast(ids) and torch.is_grad_enabled()) or type(table) is not nn.Embedding or is_watched(table):
        return table(ids) * scale
    distinct, places = ids.unique(return_inverse=True)
    return _look_up(table(distinct) * scale, places)


def take_rows(x: Tensor, index: Tensor) -> Tensor:
    """x.flatten(0, 1)[index], for x of [batch, length, size]."""
    if not (is_fast(x) and torch.is_grad_enabled()):
        return torch.embedding(x.flatten(0, 1), index)
    rows, places = distinct_rows(x)
    return _look_up(rows, places.flatten()[index])


def distinct_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """Rows, [distinct, size], and places, [batch, length], such that x is rows[places]."""
    origin: Any = once(id(x), x, lambda: None) if torch.is_grad_enabled() else None
    if origin and origin[2] == x._version and not (x._backward_hooks or x.retains_grad):
        return origin[:2]
    return x.flatten(0, 1), torch.arange(x.shape[0] * x.shape[1]).view(x.shape[:2])


def _look_up(rows: Tensor, places: Tensor) -> Tensor:
    x = torch.embedding(rows, places)
    once(id(x), x, lambda: (rows, places, x._version))
    return x
