"""Slips: runs of lines whose partners stand a few lines away, as after a lost or a doubled line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onevector.storage.text import Pair

_FARTHEST = 32  # lines. A larger slip still shows, as lengths that do not track.
# In nats, to begin a slip and again to end it. By chance, a run that pays for both comes once in 10⁸ lines or less.
SWITCH_COST = 10.0
_SPREAD = 0.2  # of the logarithm of a translation's length over its source's
_SLACK = 10  # characters added to each length, since short lines vary the most
_WORST_COST = 3.0  # of one pair, so that one free translation proves little
_USUAL_COST = 0.5  # of a right pair, and so of one with an empty side, which says nothing
_FEWEST_TO_CORRELATE = 30
_LOWEST_CORRELATION = 0.3  # real translations are above 0.7, unrelated sentences near 0


class Slip(NamedTuple):
    start: int  # the first row, from 0
    stop: int  # after the last
    shift: int  # the second side's row `i` belongs with the first side's row `i + shift`

    def distance(self) -> str:
        return "one line" if abs(self.shift) == 1 else f"{abs(self.shift)} lines"


def find_slips(costs: dict[int, np.ndarray], begins_at: int = 0) -> list[Slip]:
    """The cheapest account of the rows. `costs` has, for each shift and for 0, what each row costs under it."""
    shifts = [shift for shift in costs if shift in (0, begins_at) or _best_run(costs[0] - costs[shift]) > SWITCH_COST]
    if shifts == [0]:
        return []
    table = np.stack([costs[shift] for shift in shifts], 1)  # [rows, shifts]
    path = np.array(shifts)[_cheapest_path(table, shifts.index(begins_at))]
    edges = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)]
    runs = zip(edges, edges[1:], strict=False)
    return [Slip(start, stop, int(path[start])) for start, stop in runs if path[start]]


def _best_run(gains: np.ndarray) -> float:
    """The largest sum of consecutive gains."""
    totals = np.concatenate([[0], np.cumsum(gains)])
    return float((totals - np.minimum.accumulate(totals)).max())


def _cheapest_path(costs: np.ndarray, first_state: int) -> list[int]:
    """[rows, states] -> each row's state, by the Viterbi algorithm. State 0 is the aligned one."""
    states = np.arange(costs.shape[1])
    totals = np.where(states == first_state, 0.0, np.inf)
    came_from = []
    for row in costs:
        cheapest = totals.argmin()
        stays = totals <= totals[cheapest] + SWITCH_COST
        came_from.append(np.where(stays, states, cheapest))
        totals = np.where(stays, totals, totals[cheapest] + SWITCH_COST) + row
    path = [int((totals + SWITCH_COST * (states > 0)).argmin())]  # one that runs to the end needs as much evidence
    for previous in reversed(came_from[1:]):
        path.append(int(previous[path[-1]]))
    return path[::-1]


def shifted(values: np.ndarray, shift: int) -> np.ndarray:
    """Row `i` gets row `i + shift`, or the nearest that there is."""
    return values[(np.arange(len(values)) + shift).clip(0, len(values) - 1)]


def slips_by_length(pairs: Sequence[Pair], begins_at: int = 0) -> list[Slip]:
    """For two languages, which share no words: a long sentence has a long translation."""
    sources, targets = np.array([(len(source), len(target)) for source, target in pairs], float).T
    if not (sources.any() and targets.any()):
        return []
    targets *= _usual_length(sources) / _usual_length(targets)
    log_sources, log_targets = (np.log(np.where(side > 0, side, np.nan) + _SLACK) for side in (sources, targets))

    def costs(shift: int) -> np.ndarray:
        surprise = (log_targets - shifted(log_sources, shift)) / _SPREAD
        return np.nan_to_num(np.minimum(surprise**2 / 2, _WORST_COST), nan=_USUAL_COST)

    shifts = sorted(range(-_FARTHEST, _FARTHEST + 1), key=abs)
    return find_slips({shift: costs(shift) for shift in shifts}, begins_at)


def _usual_length(lengths: np.ndarray) -> float:
    """A mean that neither empty lines nor one huge line can move."""
    filled = lengths[lengths > 0]
    return float(filled.clip(max=np.quantile(filled, 0.9)).mean())


def lengths_track(pairs: Sequence[Pair]) -> bool:
    """Too few pairs, or pairs of nearly one length, say nothing against it."""
    lengths = [(len(source), len(target)) for source, target in pairs if source and target]
    if len(lengths) < _FEWEST_TO_CORRELATE:
        return True
    logs = np.log(lengths).T
    return bool(logs.std(axis=1).min() <= _SPREAD or np.corrcoef(logs)[0, 1] >= _LOWEST_CORRELATION)
