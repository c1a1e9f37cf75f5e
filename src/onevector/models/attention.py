"""Attention: a fresh weighted average of the memory's slots for every target token."""

import math

import torch
from torch import Tensor, nn

from onevector.models.memory import MemoryOutput


class Attention(nn.Module):
    """A subclass says how well a query matches a key."""

    def forward(
        self, queries: Tensor, keys: Tensor, memory: MemoryOutput, prior: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """queries: [batch, queries, size] -> the context, [batch, queries, width], and [batch, queries, slots]."""
        scores = self.scores(queries, keys) + prior
        weights = torch.where(memory.mask[:, None], scores, -math.inf).softmax(-1)
        return weights @ memory.values, weights

    def keys(self, values: Tensor) -> Tensor:
        """What queries are compared with, [batch, slots, ...]. It is computed once for a sentence."""
        return values

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        raise NotImplementedError


class DotAttention(Attention):
    """Luong et al. 2015, their "general" form, scaled."""

    def __init__(self, query_size: int, width: int):
        super().__init__()
        self.query = nn.Linear(query_size, width, bias=False)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.query(queries) @ keys.mT / math.sqrt(keys.shape[-1])


class AdditiveAttention(Attention):
    """Bahdanau et al. 2015."""

    def __init__(self, query_size: int, width: int, size: int):
        super().__init__()
        self.query = nn.Linear(query_size, size, bias=False)
        self.key = nn.Linear(width, size)
        self.score = nn.Linear(size, 1, bias=False)

    def keys(self, values: Tensor) -> Tensor:
        return self.key(values)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        joint = self.query(queries)[:, :, None] + keys[:, None]  # [batch, queries, slots, size]
        return self.score(joint.tanh())[..., 0]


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
