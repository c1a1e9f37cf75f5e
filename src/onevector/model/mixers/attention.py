"""Causal self-attention with rotary positions: over all earlier tokens, or over a window of the last few."""

from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.layers import join_heads, rotate, split_heads
from onevector.model.mixers.base import Mixer
from onevector.model.mixers.layers import ShortConvolution

_BLOCK = 128  # queries that a window reads with at once, so that its work grows only in proportion to the length


class Cache(NamedTuple):
    """The tokens that a later one may read."""

    keys: Tensor  # [batch, heads, tokens, width / heads]
    values: Tensor  # the same
    mask: Tensor  # [batch, tokens]  True on real ones


class AttentionState(NamedTuple):
    recent: Tensor  # [batch, kernel - 1, 3 * width]  the convolution's last inputs
    seen: Tensor  # [batch, 1]  how many real tokens there have been
    cache: Cache


class SelfAttention(Mixer):
    """It keeps a key and a value for every token, so its state grows."""

    replayable = True

    def __init__(self, width: int, heads: PositiveInt = 4, kernel: PositiveInt = 4):
        super().__init__()
        if width % (2 * heads):
            raise ValueError(f"the width must be a multiple of {2 * heads}, twice the number of heads")
        self.heads = heads
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.convolve = ShortConvolution(3 * width, kernel)  # as the other mixers have, so that none has an advantage
        self.merge = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor, state: AttentionState | None) -> tuple[Tensor, AttentionState]:
        recent, seen, cache = state or (None, 0, None)
        mixed, recent = self.convolve(self.project(x), mask, recent)
        queries, keys, values = split_heads(mixed, 3 * self.heads).chunk(3, 1)
        positions = seen + mask.cumsum(1)  # [batch, time]; padding takes up none
        queries = rotate(queries, positions[:, None])
        keys = rotate(keys, positions[:, None])
        read, cache = self.attend(queries, Cache(keys, values, mask), cache)
        return self.merge(join_heads(read)), AttentionState(recent, positions[:, -1:], cache)

    def attend(self, queries: Tensor, new: Cache, cache: Cache | None) -> tuple[Tensor, Cache]:
        """queries: [batch, heads, time, size], one for each of the `new` tokens."""
        cache = _extended(cache, new)
        return _read(queries, cache, reach=cache.mask.shape[1]), cache


class Window(SelfAttention):
    """A token reads itself and the `size` - 1 before it, so the state stops growing there."""

    replayable = True

    def __init__(self, width: int, size: PositiveInt = 16, heads: PositiveInt = 4, kernel: PositiveInt = 4):
        super().__init__(width, heads, kernel)
        self.size = size

    def attend(self, queries: Tensor, new: Cache, cache: Cache | None) -> tuple[Tensor, Cache]:
        reads = []
        blocks = queries.split(_BLOCK, 2), new.keys.split(_BLOCK, 2), new.values.split(_BLOCK, 2)
        for block_queries, keys, values, mask in zip(*blocks, new.mask.split(_BLOCK, 1), strict=True):
            cache = _extended(cache, Cache(keys, values, mask))
            reads.append(_read(block_queries, cache, reach=self.size))
            first = max(0, cache.mask.shape[1] - (self.size - 1))
            cache = Cache(cache.keys[:, :, first:], cache.values[:, :, first:], cache.mask[:, first:])
        assert cache
        return torch.cat(reads, 2), cache


def _extended(cache: Cache | None, new: Cache) -> Cache:
    if cache is None:
        return new
    keys = torch.cat([cache.keys, new.keys], 2)
    values = torch.cat([cache.values, new.values], 2)
    return Cache(keys, values, torch.cat([cache.mask, new.mask], 1))


def _read(queries: Tensor, cache: Cache, reach: int) -> Tensor:
    """The queries are of the cache's last tokens. Each reads the real ones among the `reach` that end with its own."""
    places = torch.arange(cache.mask.shape[1], device=queries.device)
    distance = places[-queries.shape[2] :, None] - places  # [queries, tokens]
    is_earlier = (distance > 0) & (distance < reach) & cache.mask[:, None, None]
    may_read = is_earlier | (distance == 0)  # padding too reads itself, since a softmax over nothing is NaN
    return nn.functional.scaled_dot_product_attention(queries, cache.keys, cache.values, attn_mask=may_read)
