"""What several parts share: a recurrent layer, heads, a feed-forward block, and positions with no length limit."""

import torch
from torch import Tensor, nn

from onevector.config.schema import Init

CELLS: dict[str, type[nn.LSTM | nn.GRU]] = {"lstm": nn.LSTM, "gru": nn.GRU}
LONGEST_MEMORY = 30  # steps, for chrono initialisation


def chrono_biases(size: int) -> Tensor:
    """Gate biases whose memories last from 1 to LONGEST_MEMORY steps (Tallec and Ollivier 2018)."""
    return torch.empty(size).uniform_(1, LONGEST_MEMORY).log()


@torch.no_grad()
def recurrent_layer(cell: str, input_size: int, size: int, init: Init) -> nn.LSTM | nn.GRU:
    layer = CELLS[cell](input_size, size, batch_first=True)
    _, recurrent_weight, input_bias, recurrent_bias = layer.parameters()
    if init == "orthogonal":
        for gate in recurrent_weight.split(size):
            nn.init.orthogonal_(gate)
    elif init == "chrono":
        recurrent_bias.zero_()
        # The second gate is the LSTM's forget gate and the GRU's update gate. The LSTM's first is its input gate.
        input_bias[size : 2 * size] = chrono_biases(size)
        if cell == "lstm":
            input_bias[:size] = -input_bias[size : 2 * size]
    return layer


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[..., length, size] -> [..., heads, length, size / heads]."""
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(x: Tensor) -> Tensor:
    """[..., heads, length, size / heads] -> [..., length, size]."""
    return x.transpose(-2, -3).flatten(-2)


def feed_forward(size: int, expansion: int) -> nn.Sequential:
    hidden = expansion * size
    return nn.Sequential(nn.LayerNorm(size), nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, size))


def _angles(positions: Tensor, count: int, slowest: float) -> Tensor:
    """[..., length] -> [..., length, count], turning at speeds from 1 down to about 1 / slowest."""
    return positions[..., None] * slowest ** -(torch.arange(count, device=positions.device) / count)


def sinusoids(positions: Tensor, size: int) -> Tensor:
    """[length] -> [length, size], to add to a layer's input (Vaswani et al. 2017)."""
    angles = _angles(positions, (size + 1) // 2, 10_000)
    return torch.cat([angles.sin(), angles.cos()], -1)[:, :size]


def rotate(x: Tensor, positions: Tensor, slowest: float = 10_000) -> Tensor:
    """Turn each pair of features of [..., length, size] by an angle that grows with the position (Su et al. 2021)."""
    angles = _angles(positions, x.shape[-1] // 2, slowest)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class Standardise(nn.Module):
    """Published embeddings lie close together. This gives each dimension a mean of 0 and a spread of 1."""

    def __init__(self, size: int):
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))

    def fit(self, sample: Tensor) -> None:
        spread = sample.std(0, correction=0)
        self.mean.copy_(sample.mean(0))
        self.spread.copy_(spread.clamp(min=0.1 * spread.mean().item() or 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread
