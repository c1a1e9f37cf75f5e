"""A complete encoder. Each position writes to its own mix of the vector's slots, so the sum keeps word order."""

import torch
from torch import Tensor, nn

from onevector import Encoded, Encoder


class Slots(Encoder):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, input_size: int, width: int, kernel: int = 5):
        super().__init__()
        self.read = nn.Conv1d(input_size, width, kernel, padding="same")
        self.speeds = nn.Parameter(torch.linspace(0, 1, width))

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        real = mask[..., None]  # [batch, source, 1]; padding must never reach a real token or the summary
        states = self.read((x * real).mT).mT.tanh()  # [batch, source, width]
        positions = torch.arange(1, x.shape[1] + 1, device=x.device)
        slots = torch.cos(positions[:, None] * self.speeds)  # [source, width]
        return Encoded(states, (states * slots * real).sum(1))
