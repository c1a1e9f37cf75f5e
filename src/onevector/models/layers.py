"""What Transformer layers and attention share."""

from torch import Tensor, nn

from onevector.models import ops


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[..., length, size] -> [..., heads, length, size / heads]."""
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(x: Tensor) -> Tensor:
    """[..., heads, length, size / heads] -> [..., length, size]."""
    return x.transpose(-2, -3).flatten(-2)


def feed_forward(size: int, expansion: int) -> nn.Sequential:
    hidden = expansion * size
    return nn.Sequential(nn.LayerNorm(size), ops.Linear(size, hidden), nn.ReLU(), ops.Linear(hidden, size))
