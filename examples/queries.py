"""A complete memory: K learned queries each gather one slot from the whole source (Britz, Guan and Luong 2017)."""

import math

import torch
from torch import Tensor, nn

from onevector import Memory, MemoryOutput


class Queries(Memory):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, width: int, slots: int = 8):
        super().__init__()
        self.queries = nn.Linear(width, slots, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        scores = self.queries(states).mT  # [batch, slots, source]
        weights = scores.masked_fill(~mask[:, None], -math.inf).softmax(-1)  # padding gets no weight
        values = weights @ states  # [batch, slots, width]
        in_use = torch.ones(values.shape[:2], dtype=torch.bool, device=mask.device)
        return MemoryOutput(values, in_use, positions=None)  # a slot has no one place, so there is no position prior
