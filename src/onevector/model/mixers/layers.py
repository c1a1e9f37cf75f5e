"""What the built-in mixers share: a short convolution, and a learned rate of forgetting."""

import math

import torch
from torch import Tensor, nn


class ShortConvolution(nn.Module):
    """Each feature becomes a mix of its last few values, so that a token knows its neighbours. Then SiLU."""

    def __init__(self, size: int, kernel: int, bias: bool = False):
        super().__init__()
        self.remembered = kernel - 1
        self.conv = nn.Conv2d(size, size, (1, kernel), groups=size, bias=bias)

    def forward(self, x: Tensor, mask: Tensor, recent: Tensor | None) -> tuple[Tensor, Tensor]:
        """x and the output: [batch, time, size]. recent: [batch, kernel - 1, size], the inputs before these."""
        batch, time, size = x.shape
        if recent is None:
            recent = x.new_zeros(batch, self.remembered, size)
        # Zeroed padding looks just like the edge of the sentence.
        inputs = torch.cat([recent, x * mask[..., None]], 1)
        # As an image of one row with its channels last. On a CPU that is four times as fast as Conv1d.
        image = inputs[:, None].permute(0, 3, 1, 2)
        mixed = self.conv(image).permute(0, 2, 3, 1).squeeze(1)
        return nn.functional.silu(mixed), inputs[:, time:]


class Decay(nn.Module):
    """How much of its state each head forgets at a token: a step size that the token chooses, times the head's rate."""

    def __init__(self, heads: int):
        super().__init__()
        # Both papers' starting values, which give memories of one to a thousand tokens.
        step = torch.empty(heads).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.step_bias = nn.Parameter(step.expm1().log())  # the inverse of softplus
        self.log_rate = nn.Parameter(torch.empty(heads).uniform_(1, 16).log())

    def forward(self, chosen: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, time, heads] -> the step size, and the logarithm of the share that is kept. Padding takes no step."""
        step = nn.functional.softplus(chosen.float() + self.step_bias) * mask[..., None]
        return step, -self.log_rate.exp() * step
