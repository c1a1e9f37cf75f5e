"""Short sentences joined into long ones, so that length can vary while content does not."""

import random

from onevector.config.schema import DataConfig

JOIN_COUNTS = (2, 3, 4)


def longest_part(data: DataConfig) -> int:
    """The longest sentence that is joined: the largest join then stays within the tested lengths."""
    return max(1, data.held_out.buckets[-1] // max(JOIN_COUNTS))


def joined_rows(lengths: dict[int, int], data: DataConfig, rng: random.Random) -> list[list[int]]:
    """The rows of each extra training pair. There are `data.joins` for each row, made from the short ones."""
    short = [row for row, length in lengths.items() if length <= longest_part(data)]
    count = round(data.joins * len(lengths)) if len(short) >= max(JOIN_COUNTS) else 0
    return [rng.sample(short, rng.choice(JOIN_COUNTS)) for _ in range(count)]
