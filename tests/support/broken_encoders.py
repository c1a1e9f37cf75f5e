"""Encoders that each break one rule of the interface, and two that break none."""

import torch
from torch import nn

from onevector import Encoded, Encoder


class Sound(Encoder):
    def __init__(self, input_size, width):
        super().__init__()
        self.project = nn.Linear(input_size, width)

    def states(self, x, mask):
        return self.project(x)

    def forward(self, x, mask):
        states = self.states(x, mask)
        return Encoded(states, (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class WideSummary(Sound):
    def forward(self, x, mask):
        states, summary = super().forward(x, mask)
        return Encoded(states, torch.cat([summary, summary], -1))


class Noisy(Sound):
    def states(self, x, mask):
        return nn.functional.dropout(self.project(x))


class ReadsPadding(Sound):
    def forward(self, x, mask):
        return Encoded(self.project(x), self.project(x).mean(1))


class ReadsOtherSentences(Sound):
    def states(self, x, mask):
        return self.project(x + x[:, :1].mean(0))


class NeedsTwoTokens(Sound):
    def states(self, x, mask):
        return self.project(x + x[:, [1]] * mask[:, [1], None])


class FixedPositions(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.positions = nn.Embedding(256, width)

    def states(self, x, mask):
        return self.project(x) + 0.1 * self.positions(torch.arange(x.shape[1], device=x.device))


class UnusedLayer(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.spare = nn.Linear(2, 2)


class LayersInAList(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.more = [nn.Linear(width, width)]

    def states(self, x, mask):
        return self.more[0].to(x.device)(self.project(x))


class CannotLearn(Sound):
    def forward(self, x, mask):
        states, summary = super().forward(x, mask)
        return Encoded(states, summary[:, :1].expand_as(summary))


class ArangeOnTheHost(Sound):
    def states(self, x, mask):
        return self.project(x) + torch.arange(x.shape[1])[:, None].sin()


class OwnEmbeddings(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.table = nn.Embedding(200, input_size)

    def forward(self, x, mask, ids):
        return super().forward(self.table(ids), mask)
