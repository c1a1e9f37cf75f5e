"""What several parts share: a recurrent layer, heads, and a Transformer's feed-forward block."""

import torch
from torch import Tensor, nn

from onevector.config.schema import Init
from onevector.model import ops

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
    return nn.Sequential(nn.LayerNorm(size), ops.Linear(size, hidden), nn.ReLU(), ops.Linear(hidden, size))
