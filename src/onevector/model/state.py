"""A state is any nest of tensors, in tuples, lists and dicts, each with the batch first."""

from collections.abc import Callable
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor


def tensors_in(state: Any) -> list[Tensor]:
    found: list[Tensor] = []
    apply_to_collection(state, Tensor, found.append)
    return found


def map_tensors(state: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return apply_to_collection(state, Tensor, change)


def select_rows(state: Any, rows: Tensor) -> Any:
    return map_tensors(state, lambda tensor: tensor.index_select(0, rows))


def holds_content(tensor: Tensor) -> bool:
    """A mask and a counter, which is one integer for each sentence, say only how long the sentence is."""
    if tensor.is_floating_point() or tensor.is_complex():
        return True
    return tensor.dtype is not torch.bool and tensor.shape[1:].numel() > 1


def count_numbers(state: Any) -> int:
    """The size of a state: the numbers in it, without masks and counters. A complex number is two."""
    return sum(tensor.numel() * (1 + tensor.is_complex()) for tensor in tensors_in(state) if holds_content(tensor))
