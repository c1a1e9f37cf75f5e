"""Whether what a model keeps of the source grows with it. This is read off the counted sizes, and never declared."""

import numpy as np

from onevector.evaluation.counts import NUMBERS, SLOTS, TOKENS


def grows(sizes: np.ndarray, column: int = NUMBERS) -> bool | None:
    """sizes: [sentences, 3]. None if the sentences all have one length.

    A state may grow in steps, as with a slot for every eight tokens. It has stopped if it has stayed at its largest
    for longer than it took for any step before.
    """
    tokens, kept = sizes[:, TOKENS], sizes[:, column]
    if tokens.min() == tokens.max():
        return None
    reached_at = sorted(int(tokens[kept == size].min()) for size in np.unique(kept))
    largest_from = int(tokens[kept == kept.max()].min())
    stays_there = (kept[tokens >= largest_from] == kept.max()).all()
    longest_step = np.diff(reached_at).max(initial=1)
    return not (stays_there and tokens.max() - largest_from >= longest_step)


def most_slots(sizes: np.ndarray) -> int | None:
    """If their number has stopped growing."""
    return None if grows(sizes, SLOTS) else int(sizes[:, SLOTS].max())
