"""A complete memory that drops tokens: it keeps the share of each sentence that a learned score ranks highest."""

import math

import torch
from torch import Tensor, nn

from onevector import Memory, MemoryOutput


class DropTokens(Memory):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, width: int, keep: float = 0.5):
        super().__init__()
        self.keep, self.score = keep, nn.Linear(width, width + 1)

    def forward(self, states: Tensor, mask: Tensor) -> MemoryOutput:
        scores, marks = self.score(states).split([1, states.shape[2]], -1)
        order = torch.where(mask, scores[..., 0], -math.inf).argsort(dim=1, descending=True, stable=True)
        kept = order.argsort(dim=1) < self.keep * mask.sum(1, keepdim=True)  # [batch, source]
        positions = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
        # A choice has no gradient, so the score also scales part of what is kept.
        return MemoryOutput(states + scores.sigmoid() * marks, kept & mask, positions.float())
