"""Two ways to tell a layer where a token stands. Neither has a length limit."""

import torch
from torch import Tensor


def _angles(positions: Tensor, count: int, slowest: float) -> Tensor:
    """[length] -> [length, count], turning at speeds from 1 down to about 1 / slowest."""
    return positions[:, None] * slowest ** -(torch.arange(count, device=positions.device) / count)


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
