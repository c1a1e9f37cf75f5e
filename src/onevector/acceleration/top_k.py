"""On a CPU `topk` is slow and `amax` is fast, so narrow the field first."""

import torch
from torch import Tensor

_GROUP = 64


def grouped_top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`x.topk(k)` for [rows, size]. The best k lie in the k groups with the best maxima."""
    rows, size = x.shape
    members = min(_GROUP, size)
    groups = size // members
    maxima = x[:, : groups * members].unflatten(1, (members, groups)).amax(1)  # [rows, groups]
    grouped = maxima.topk(min(k, groups)).indices[:, :, None] + groups * torch.arange(members)
    candidates = torch.cat([grouped.flatten(1), torch.arange(groups * members, size).expand(rows, -1)], 1)
    values, chosen = x.gather(1, candidates).topk(k)
    return values, candidates.gather(1, chosen)
