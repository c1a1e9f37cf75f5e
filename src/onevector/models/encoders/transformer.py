"""Self-attention with rotary positions (Su et al. 2021), which have no length limit."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.models.encoders.base import Encoded, Encoder, masked_mean


def _rotate(x: Tensor) -> Tensor:
    """Turn each pair of features of [..., source, size] by an angle that grows with the position."""
    source, half = x.shape[-2], x.shape[-1] // 2
    speeds = 10_000 ** -(torch.arange(half, device=x.device) / half)
    angles = torch.arange(source, device=x.device)[:, None] * speeds  # [source, half]
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, expansion * width), nn.ReLU(), nn.Linear(expansion * width, width)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Each is [batch, heads, source, width / heads].
        queries, keys, values = self.project(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # Turning the values too puts each token's place into the summary; without it, averaging
        # would keep only which words stand near each other.
        read = nn.functional.scaled_dot_product_attention(
            _rotate(queries), _rotate(keys), _rotate(values), attn_mask=mask[:, None, None]
        )
        x = x + self.merge(read.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Transformer(Encoder):
    def __init__(
        self, input_size: int, width: int, layers: PositiveInt = 2, heads: PositiveInt = 4, expansion: PositiveInt = 2
    ):
        super().__init__()
        if width % (2 * heads):
            raise ValueError(f"the width must be a multiple of {2 * heads}, twice the number of heads")
        self.project = nn.Linear(input_size, width)
        self.blocks = nn.ModuleList(_Block(width, heads, expansion) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states = self.project(x)
        for block in self.blocks:
            states = block(states, mask)
        return Encoded(states, masked_mean(states, mask))
