"""What both parallel forms share: time cut into chunks, and the decay between any two places of a chunk."""

from typing import NamedTuple

from torch import Tensor, nn

# The range of a summed log-decay. Below it nothing is left, and a CPU is slow at such tiny numbers. It is above 0 only
# from a later token back to an earlier one, which is masked out and must not overflow before that.
_LOG_DECAY_RANGE = -30, 1


def equal_chunks(time: int, longest: int) -> int:
    """The size of the fewest equal chunks of at most `longest` tokens. Little of the last one is then padding."""
    chunks = -(-time // longest)
    return -(-time // chunks)


def split_chunks(x: Tensor, size: int) -> Tensor:
    """[batch, time, heads, features] -> [chunks, batch, heads, size, features]. Zeros fill the last chunk."""
    if spare := -x.shape[1] % size:
        x = nn.functional.pad(x, (0, 0, 0, 0, 0, spare))
    return x.unflatten(1, (-1, size)).permute(1, 0, 3, 2, 4).contiguous()


def without_spare(x: Tensor, time: int) -> Tensor:
    """[batch, padded time, ...] -> [batch, time, ...]. A slice that takes everything would still copy its gradient."""
    return x if x.shape[1] == time else x[:, :time]


class Decays(NamedTuple):
    """The share that is left of a value, from one place in a chunk to another."""

    between: Tensor  # [..., size, size]  from the column's token to the row's; meaningless above the diagonal
    from_start: Tensor  # [..., size, 1]
    to_end: Tensor  # [..., size, 1]
    whole: Tensor  # [..., 1, 1]

    @classmethod
    def of(cls, log_decay: Tensor) -> "Decays":
        """log_decay: [..., size, 1], each token's own. A product of decays is a difference of summed logarithms."""
        summed = log_decay.cumsum(-2)
        total = summed[..., -1:, :]
        logs = summed - summed.mT, summed, total - summed, total
        return cls(*(nn.functional.hardtanh(log, *_LOG_DECAY_RANGE).exp() for log in logs))
