"""Attention: a fresh reading of the memory for every target token."""

import math
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.layers import join_heads, rotate, split_heads
from onevector.model.memory import SLOWEST_TURN, MemoryOutput
from onevector.model.part import Part


class Attention(Part):
    """Subclass with `__init__(self, query_size, value_size, ...)`, and write `forward`. The rest is optional."""

    def prepare(self, memory: MemoryOutput) -> Any:
        """Work that is done once for a sentence. `forward` gets the result: tensors whose first axis is the batch."""
        return memory

    def forward(self, queries: Tensor, memory: Any, steps: Tensor) -> tuple[Tensor, Tensor | None]:
        """queries: [batch, queries, query_size], one for each target token in training, or each hypothesis in search.

        steps: their target positions, [queries], or [1] if all are the same. It may also name `prior`, the position
        prior's bias on the scores, [batch, queries, slots].
        Returns the context, [batch, queries, value_size], and weights, [batch, queries, slots], or None.
        """
        raise NotImplementedError("an attention must define forward(self, queries, memory, steps)")


class Keyed(NamedTuple):
    keys: Tensor  # [batch, heads, slots, size]  what queries are compared with
    values: Tensor  # [batch, heads, slots, value_size / heads]
    mask: Tensor  # [batch, slots]


def weighted_mean(scores: Tensor, memory: Keyed, prior: Tensor | None) -> tuple[Tensor, Tensor]:
    """scores: [batch, heads, queries, slots] -> the context, and the weights averaged over the heads."""
    if prior is not None:
        scores = scores + prior[:, None]
    weights = torch.where(memory.mask[:, None, None], scores, -math.inf).softmax(-1)
    return join_heads(weights @ memory.values), weights.mean(1)


class DotAttention(Attention):
    """Luong et al. 2015, their "general" form, scaled. With `heads`, the multi-head form of Vaswani et al. 2017."""

    replayable = True

    def __init__(self, query_size: int, value_size: int, heads: PositiveInt | None = None):
        super().__init__()
        self.heads = heads or 1
        if value_size % self.heads:
            raise ValueError(f"slots of {value_size} numbers cannot be shared among {heads} heads")
        self.query = nn.Linear(query_size, value_size, bias=False)
        self.key = nn.Linear(value_size, value_size, bias=False) if heads else nn.Identity()
        self.value = nn.Linear(value_size, value_size) if heads else nn.Identity()

    def prepare(self, memory: MemoryOutput) -> Keyed:
        keys, values = (split_heads(layer(memory.values), self.heads) for layer in (self.key, self.value))
        return Keyed(keys.contiguous(), values.contiguous(), memory.mask)

    def forward(
        self, queries: Tensor, memory: Keyed, steps: Tensor, prior: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        scores = split_heads(self.query(queries), self.heads) @ memory.keys.mT / math.sqrt(memory.keys.shape[-1])
        return weighted_mean(scores, memory, prior)


class AdditiveAttention(Attention):
    """Bahdanau et al. 2015."""

    replayable = True

    def __init__(self, query_size: int, value_size: int, attention_size: PositiveInt | None = None):
        super().__init__()
        size = attention_size or query_size
        self.query = nn.Linear(query_size, size, bias=False)
        self.key = nn.Linear(value_size, size)
        self.score = nn.Linear(size, 1, bias=False)

    def prepare(self, memory: MemoryOutput) -> Keyed:
        return Keyed(self.key(memory.values)[:, None], memory.values[:, None], memory.mask)

    def forward(
        self, queries: Tensor, memory: Keyed, steps: Tensor, prior: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        joint = self.query(queries)[:, :, None] + memory.keys  # [batch, queries, slots, size]
        return weighted_mean(self.score(joint.tanh())[:, None, :, :, 0], memory, prior)


class LinearAttention(Attention):
    """Reads a `matrix` memory with one product. No token has a slot of its own, so there are no weights to show."""

    replayable = True

    def __init__(
        self, query_size: int, value_size: int, keys: PositiveInt | None = None, heads: PositiveInt | None = None
    ):
        super().__init__()
        if not keys or not heads:
            raise ValueError("linear attention reads a matrix, so set memory to matrix too")
        self.heads, self.query, self.norm = heads, nn.Linear(query_size, heads * keys), nn.LayerNorm(value_size)
        nn.init.ones_(self.query.bias)
        self.log_slope = nn.Parameter(torch.zeros(()))  # of source tokens for each target token

    def prepare(self, memory: MemoryOutput) -> Tensor:
        return split_heads(memory.values, self.heads).contiguous()  # [batch, heads, keys, values / heads]

    def forward(self, queries: Tensor, memory: Tensor, steps: Tensor) -> tuple[Tensor, None]:
        # Turned as the keys were, a query best matches tokens near the diagonal. That does the position prior's job.
        turned = rotate(split_heads(self.query(queries), self.heads), self.log_slope.exp() * steps, SLOWEST_TURN)
        return self.norm(join_heads(turned @ memory)), None


class PositionPrior(nn.Module):
    """A learned pull towards the diagonal that widens along the sentence. Content can overrule it."""

    def __init__(self) -> None:
        super().__init__()
        self.logs = nn.Parameter(torch.tensor([0.0, 0.0, 0.4]))  # of slope, spread and strength

    def forward(self, steps: Tensor, positions: Tensor) -> Tensor:
        """Target positions, [steps], and the slots', [batch, slots] -> a bias on the scores, [batch, steps, slots]."""
        slope, spread, strength = self.logs.exp()
        distance = positions[:, None] - slope * steps[:, None]
        return -strength * torch.log1p(distance**2 / (spread**2 * (steps[:, None] + 2)))


def prior_for(attention: Attention | None, wanted: bool) -> PositionPrior | None:
    return PositionPrior() if wanted and attention is not None and attention.asks_for("prior") else None
