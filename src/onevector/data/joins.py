"""Short sentences joined into long ones, so that length can vary while content does not."""

import random

from onevector.config.schema import DataConfig
from onevector.data.prepared import EncodedPair

JOIN_COUNTS = (2, 3, 4)


def longest_part(data: DataConfig) -> int:
    """The longest sentence that is joined: the largest join then stays within the tested lengths."""
    return max(1, data.held_out.buckets[-1] // max(JOIN_COUNTS))


def joined_pairs(pairs: list[EncodedPair], data: DataConfig, rng: random.Random) -> list[EncodedPair]:
    """Extra training pairs, `data.joins` for each of `pairs`, made from the short ones among them."""
    longest = longest_part(data)
    short = [pair for pair in pairs if pair[2] <= longest]
    joined: list[EncodedPair] = []
    for _ in range(round(data.joins * len(pairs)) if len(short) >= max(JOIN_COUNTS) else 0):
        sources, targets, lengths = zip(*rng.sample(short, rng.choice(JOIN_COUNTS)), strict=True)
        joined.append((sum(sources, []), sum(targets, []), sum(lengths)))
    return joined
