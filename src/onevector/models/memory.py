"""The memory: how much of what the encoder read is kept for attention to look at."""

from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn


class MemoryOutput(NamedTuple):
    values: Tensor  # [batch, slots, width]
    mask: Tensor  # [batch, slots]  True on slots in use
    positions: Tensor | None  # [batch, slots]  each slot's place in the source, in tokens; None turns the prior off


class Memory(nn.Module):
    """Subclass with `__init__(self, width, ...)`; further arguments are config options."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        """states: [batch, source, width]. mask: [batch, source], True on real tokens, which come first."""
        raise NotImplementedError("a memory must define forward(self, states, mask)")


class Full(Memory):
    """A slot for each token: ordinary attention."""

    def __init__(self, width: int):
        super().__init__()

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        return MemoryOutput(states, mask, _positions(mask).float())


class Fixed(Memory):
    """`slots` equal segments, however long the source. A shorter source has a slot for each token."""

    def __init__(self, width: int, slots: PositiveInt = 16):
        super().__init__()
        self.slots = slots

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        length = mask.sum(1, keepdim=True)
        slot = _positions(mask) * length.clamp(max=self.slots) // length
        return segment_means(states, mask, slot, min(self.slots, mask.shape[1]))


class Growing(Memory):
    """A slot for every `stride` tokens."""

    def __init__(self, width: int, stride: PositiveInt = 4):
        super().__init__()
        self.stride = stride

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        return segment_means(states, mask, _positions(mask) // self.stride, (mask.shape[1] - 1) // self.stride + 1)


def segment_means(states: Tensor, mask: Tensor, slot: Tensor, slots: int) -> MemoryOutput:
    """Each slot is the mean of its tokens' states. slot: [batch, source], the slot that each token goes to."""
    members = (slot[:, None] == torch.arange(slots, device=slot.device)[:, None]) & mask[:, None]
    shares = members / members.sum(2, keepdim=True).clamp(min=1)  # [batch, slots, source]
    positions = (shares * _positions(mask)[:, None]).sum(2)
    return MemoryOutput(shares.to(states.dtype) @ states, members.any(2), positions)


def _positions(mask: Tensor) -> Tensor:
    return torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
