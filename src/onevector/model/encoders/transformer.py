"""Self-attention with rotary positions (Su et al. 2021), which have no length limit."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from onevector.model.encoders.base import Encoded, Encoder, masked_mean
from onevector.model.layers import feed_forward, join_heads, rotate, split_heads


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int, dropout: float):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = feed_forward(width, expansion)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Turning the values too puts each token's place into the summary; without it, averaging
        # would keep only which words stand near each other.
        turned = rotate(split_heads(self.project(x), 3 * self.heads), torch.arange(x.shape[1], device=x.device))
        queries, keys, values = turned.chunk(3, 1)  # each [batch, heads, source, width / heads]
        read = nn.functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask[:, None, None])
        x = x + self.dropout(self.merge(join_heads(read)))
        return x + self.dropout(self.feed_forward(x))


class Transformer(Encoder):
    replayable = True

    def __init__(
        self,
        input_size: int,
        width: int,
        layers: PositiveInt = 2,
        heads: PositiveInt = 4,
        expansion: PositiveInt = 2,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ):
        super().__init__()
        if width % (2 * heads):
            raise ValueError(f"the width must be a multiple of {2 * heads}, twice the number of heads")
        self.project = nn.Linear(input_size, width)
        self.blocks = nn.ModuleList(_Block(width, heads, expansion, dropout) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states = self.project(x)
        for block in self.blocks:
            states = block(states, mask)
        return Encoded(states, masked_mean(states, mask))
