"""Attention: a fresh weighted average of the encoder's states for every target token."""

import math

import torch
from torch import Tensor, nn

from onevector.acceleration.products import PLAIN, Products, matmul


class PositionPrior(nn.Module):
    """A learned pull towards the diagonal that widens along the sentence. Content can overrule it."""

    def __init__(self) -> None:
        super().__init__()
        self.logs = nn.Parameter(torch.tensor([0.0, 0.0, 0.4]))  # of slope, spread and strength

    def forward(self, steps: Tensor, source: int) -> Tensor:
        """Target positions [queries] -> a bias on the scores, [queries, source]."""
        slope, spread, strength = self.logs.exp()
        distance = torch.arange(source, device=steps.device) - slope * steps[:, None]
        return -strength * torch.log1p(distance**2 / (spread**2 * (steps[:, None] + 2)))


class Attention(nn.Module):
    """A subclass says how well a query matches a key."""

    def keys(self, states: Tensor) -> Tensor:
        """[batch, source, width] -> [batch, source, size], computed once a sentence."""
        raise NotImplementedError

    def scores(self, queries: Tensor, keys: Tensor, product: Products) -> Tensor:
        """[batch, queries, query_size] and keys -> [batch, queries, source]."""
        raise NotImplementedError

    def weights(self, queries: Tensor, keys: Tensor, bias: Tensor, product: Products = PLAIN) -> Tensor:
        """[batch, queries, source]. `bias` broadcasts to that shape, and is -inf on padding."""
        return (self.scores(queries, keys, product) + bias).softmax(-1)

    def forward(self, queries: Tensor, keys: Tensor, states: Tensor, bias: Tensor, product: Products = PLAIN) -> Tensor:
        """The context, [batch, queries, width]."""
        return product(self.weights(queries, keys, bias, product), states)


class DotAttention(Attention):
    """Luong et al. 2015, their "general" form, scaled."""

    def __init__(self, query_size: int, width: int):
        super().__init__()
        self.query = nn.Linear(query_size, width, bias=False)

    def keys(self, states: Tensor) -> Tensor:
        # Mapping the states once equals mapping the query at every step.
        return matmul(states, self.query.weight / math.sqrt(states.shape[-1]))

    def scores(self, queries: Tensor, keys: Tensor, product: Products) -> Tensor:
        return product(queries, keys, transposed=True)

    def forward(self, queries: Tensor, keys: Tensor, states: Tensor, bias: Tensor, product: Products = PLAIN) -> Tensor:
        # On a CPU the fused kernel is no faster, and falls back to a slower one when the bias is learned.
        if queries.is_cuda:
            return self.fused(queries, keys, states, bias)
        return super().forward(queries, keys, states, bias, product)

    def fused(self, queries: Tensor, keys: Tensor, states: Tensor, bias: Tensor) -> Tensor:
        queries, keys, states, bias = (part[:, None] for part in (queries, keys, states, bias))  # one head
        return nn.functional.scaled_dot_product_attention(queries, keys, states, bias, scale=1.0)[:, 0]


class AdditiveAttention(Attention):
    """Bahdanau et al. 2015."""

    def __init__(self, query_size: int, width: int, size: int):
        super().__init__()
        self.query = nn.Linear(query_size, size, bias=False)
        self.key = nn.Linear(width, size)
        self.score = nn.Linear(size, 1, bias=False)

    def keys(self, states: Tensor) -> Tensor:
        return self.key(states)

    def scores(self, queries: Tensor, keys: Tensor, product: Products) -> Tensor:
        mapped = product(queries, self.query.weight, transposed=True)
        joint = mapped[:, :, None] + keys[:, None]  # [batch, queries, source, size]
        return self.score(joint.tanh())[..., 0]
