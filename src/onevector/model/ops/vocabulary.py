"""Passes over the vocabulary. On a CPU `topk` and `exp` are slow and `amax` is fast, so narrow the field first."""

import torch
from torch import Tensor

from onevector.model.ops import int8
from onevector.model.ops.switch import is_approximate, is_fast

_GROUP = 64
_POOLS = 1000  # of tokens, in the approximate normaliser


def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`x.topk(k)` for [rows, size]. The best k lie in the k groups with the best maxima."""
    if not is_fast(x):
        return x.topk(k)
    rows, size = x.shape
    members = min(_GROUP, size)
    groups = size // members
    maxima = x[:, : groups * members].unflatten(1, (members, groups)).amax(1)  # [rows, groups]
    grouped = maxima.topk(min(k, groups)).indices[:, :, None] + groups * torch.arange(members)
    candidates = torch.cat([grouped.flatten(1), torch.arange(groups * members, size).expand(rows, -1)], 1)
    values, chosen = x.gather(1, candidates).topk(k)
    return values, candidates.gather(1, chosen)


def log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis. The approximate version works in place, and counts only the likeliest token of each pool."""
    if not (is_approximate(logits) and int8.is_available()):
        return logits.log_softmax(-1)
    members = max(1, logits.shape[-1] // _POOLS)
    whole = logits.shape[-1] // members * members
    maxima = torch.cat([logits[..., :whole].unflatten(-1, (members, -1)).amax(-2), logits[..., whole:]], -1)
    return logits.sub_(maxima[..., :1] - maxima.log_softmax(-1)[..., :1])
