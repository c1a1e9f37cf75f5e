"""The memory: how much of what the encoder read is kept for attention to look at."""

import math
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.layers import rotate, split_heads
from onevector.model.part import Part

SLOWEST_TURN = 100  # of the keys of a matrix: about the length of a long sentence


class MemoryOutput(NamedTuple):
    values: Tensor  # [batch, slots, value_size]
    mask: Tensor  # [batch, slots]  True on slots in use
    positions: Tensor | None  # [batch, slots]  each slot's place in the source, in tokens; None turns the prior off


class Memory(Part):
    """Subclass with `__init__(self, width, ...)`, and write `forward`. The rest is optional."""

    value_size: int | None = None  # of a slot, if that is not `width`
    most_slots: int | None = None  # if their number has a limit
    attention_options: dict[str, int] = {}  # what the attention must know of this memory

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        """states: [batch, source, width]. mask: [batch, source], True on real tokens, which come first."""
        raise NotImplementedError("a memory must define forward(self, states, mask)")


class Full(Memory):
    """A slot for each token: ordinary attention."""

    replayable = True

    def __init__(self, width: int):
        super().__init__()

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        return MemoryOutput(states, mask, _positions(mask).float())


class Fixed(Memory):
    """`slots` equal segments, however long the source. A shorter source has a slot for each token."""

    replayable = True
    most_slots: int

    def __init__(self, width: int, slots: PositiveInt = 16, size: PositiveInt | None = None):
        super().__init__()
        self.most_slots, self.value_size, self.narrow = slots, size or width, _narrowing(width, size)

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        length = mask.sum(1, keepdim=True)
        slot = _positions(mask) * length.clamp(max=self.most_slots) // length
        return segment_means(self.narrow(states), mask, slot, min(self.most_slots, mask.shape[1]))


class Growing(Memory):
    """A slot for every `stride` tokens."""

    replayable = True

    def __init__(self, width: int, stride: PositiveInt = 4, size: PositiveInt | None = None):
        super().__init__()
        self.stride, self.value_size, self.narrow = stride, size or width, _narrowing(width, size)

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        slots = (mask.shape[1] - 1) // self.stride + 1
        return segment_means(self.narrow(states), mask, _positions(mask) // self.stride, slots)


class Queries(Memory):
    """Each slot is a weighted mean of all the states, by the scores of a learned query (Britz, Guan and Luong 2017).

    With `by_position`, each query is also pulled towards its own share of the sentence, which needs the length first.
    """

    replayable = True
    most_slots: int

    def __init__(self, width: int, slots: PositiveInt = 16, size: PositiveInt | None = None, by_position: bool = True):
        super().__init__()
        self.most_slots, self.value_size, self.narrow = slots, size or width, _narrowing(width, size)
        self.norm, self.queries = nn.LayerNorm(width), nn.Linear(width, slots, bias=False)
        self.log_pull = nn.Parameter(torch.zeros(slots, 1)) if by_position else None

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        scores = self.queries(self.norm(states)).mT  # [batch, slots, source]
        positions = _positions(mask)[:, None]
        if self.log_pull is not None:
            places = (positions + 0.5) / mask.sum(1)[:, None, None] * self.most_slots  # measured in slots
            centres = torch.arange(self.most_slots, device=mask.device)[:, None] + 0.5
            scores = scores - self.log_pull.exp() * (places - centres) ** 2
        weights = torch.where(mask[:, None], scores, -math.inf).softmax(-1)
        return MemoryOutput(
            weights @ self.narrow(states), mask.new_ones(weights.shape[:2]), (weights * positions).sum(2)
        )


class Matrix(Memory):
    """The state of linear attention (Katharopoulos et al. 2020): the sum over tokens of each key times its value.

    It is `keys` by `values` numbers at any length. Each head has keys of its own, and its share of the columns.
    """

    replayable = True

    def __init__(self, width: int, keys: PositiveInt = 64, values: PositiveInt = 64, heads: PositiveInt = 1):
        super().__init__()
        if keys % 2 or values % heads:
            raise ValueError("keys must be even, and values a multiple of heads")
        self.heads, self.value_size, self.attention_options = heads, values, {"keys": keys, "heads": heads}
        self.norm = nn.LayerNorm(width)
        self.key, self.value = nn.Linear(width, heads * keys), nn.Linear(width, values)
        nn.init.ones_(self.key.bias)  # at first a key says only where its token stands

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        states = self.norm(states)
        keys = rotate(split_heads(self.key(states), self.heads), _positions(mask)[0], SLOWEST_TURN)
        values = split_heads(self.value(states) * mask[..., None], self.heads)
        rows = (keys.mT @ values).transpose(1, 2).flatten(2)  # [batch, keys, values]
        return MemoryOutput(rows, mask.new_ones(rows.shape[:2]), None)


def _narrowing(width: int, size: int | None) -> nn.Module:
    return nn.Identity() if size in (None, width) else nn.Linear(width, size or width)


def segment_means(states: Tensor, mask: Tensor, slot: Tensor, slots: int) -> MemoryOutput:
    """Each slot is the mean of its tokens' states. slot: [batch, source], the slot that each token goes to."""
    members = (slot[:, None] == torch.arange(slots, device=slot.device)[:, None]) & mask[:, None]
    shares = members / members.sum(2, keepdim=True).clamp(min=1)  # [batch, slots, source]
    positions = (shares * _positions(mask)[:, None]).sum(2)
    return MemoryOutput(shares.to(states.dtype) @ states, members.any(2), positions)


def _positions(mask: Tensor) -> Tensor:
    return torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
