"""A complete attention: each query reads only the k slots that match it best."""

import math

import torch
from torch import Tensor, nn

from onevector import Attention, MemoryOutput


class TopK(Attention):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, query_size: int, value_size: int, k: int = 4):
        super().__init__()
        self.k, self.query = k, nn.Linear(query_size, value_size, bias=False)

    def forward(
        self, queries: Tensor, memory: MemoryOutput, steps: Tensor, prior: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        scores = self.query(queries) @ memory.values.mT / math.sqrt(memory.values.shape[2])  # [batch, queries, slots]
        scores = torch.where(memory.mask[:, None], scores + prior, -math.inf)  # padding gets no weight
        kth_best = scores.topk(min(self.k, scores.shape[2])).values[..., -1:]
        weights = torch.where(scores >= kth_best, scores, -math.inf).softmax(-1)
        return weights @ memory.values, weights
