"""Which faults grow with length. docs/method.md explains the rule, and benchmarks/faults.py measures it."""

from typing import NamedTuple

import numpy as np

from onevector.evaluation.fault_counts import Tally
from onevector.evaluation.intervals import ratio
from onevector.evaluation.results import Diagnosis, Fault

# By how much each fault's measure must grow, from short sentences to long ones. Each limit is about twice the most that
# it grows in WMT's good systems and second human translations.
LIMITS: dict[Fault, float] = {
    "stops-early": 0.1,
    "omits": 0.1,
    "repeats": 0.03,
    "adds": 0.1,
    "reorders": 0.2,
    "garbles": 0.2,
    "empty": 0.03,
    "loses-names": 0.3,
    "unrelated": 0.04,
}
_FEWEST_MOVED = 0.06  # of all words; the few that match by chance are in any order
_FEWEST_NAMES = 20  # on each side of a comparison
# The end of a body is only estimated, so a large loss on one side of it shows on the other too, by about these shares.
_BODY_INTO_TAIL = 0.25
_TAIL_INTO_BODY = 0.1


class Shares(NamedTuple):
    """From 0 to 1, or NaN where there was nothing to count."""

    missing_start: np.ndarray
    missing_middle: np.ndarray
    missing_end: np.ndarray
    repeated: np.ndarray
    names_kept: np.ndarray

    @classmethod
    def of(cls, tally: Tally) -> "Shares":
        return cls(
            ratio(tally.missing_start, tally.start_words),
            ratio(tally.missing_middle, tally.middle_words),
            ratio(tally.missing_end, tally.end_words),
            ratio(tally.repeated, tally.runs),
            ratio(tally.names_kept, tally.names),
        )


def diagnosis(sums: np.ndarray) -> Diagnosis:
    """From one summed row."""
    tally = Tally.of(sums)
    *missing, repeated, names_kept = (None if np.isnan(share) else float(share) for share in Shares.of(tally))
    return Diagnosis(missing=missing, repeated=repeated, names_kept=names_kept, names=np.nan_to_num(tally.names))


def judgeable(sums: np.ndarray) -> list[Fault]:
    """The faults for which one summed row has the counts."""
    tally = Tally.of(sums)
    needs = {"empty": tally.lines, "loses-names": tally.names, "unrelated": tally.long_enough}
    return [fault for fault in LIMITS if not np.isnan(needs.get(fault, tally.room))]


def _shares_of_faults(tally: Tally) -> dict[Fault, np.ndarray]:
    """Those faults that are measured as a share, which rises with the fault."""
    words = tally.reference_body + tally.reference_tail
    pace = np.minimum(1, ratio(tally.body, tally.reference_body))  # words written for each of the reference's
    lost_body = 1 - ratio(tally.body, tally.reference_body)
    lost_tail = ratio(tally.reference_tail - ratio(tally.written_tail, pace), words)
    extra_body = np.maximum(0, tally.body - tally.reference_body)
    extra_tail = np.maximum(0, tally.tail - tally.reference_tail)
    return {
        "stops-early": lost_tail - _BODY_INTO_TAIL * np.maximum(0, lost_body),
        "omits": lost_body - _TAIL_INTO_BODY * np.maximum(0, lost_tail),
        "repeats": ratio(tally.repeated, tally.runs),
        "adds": ratio(extra_body + extra_tail, words),
        "reorders": ratio(tally.moved, tally.anchors),
        "empty": ratio(tally.empty, tally.lines),
        "unrelated": ratio(tally.unrelated, tally.long_enough),
    }


def _names_over_words(tally: Tally) -> np.ndarray:
    """How well names are kept, against other words. An output that is cut short loses both alike."""
    missing = tally.missing_start + tally.missing_middle + tally.missing_end
    words_kept = 1 - ratio(missing, tally.start_words + tally.middle_words + tally.end_words)
    names_kept = ratio(tally.names_kept, np.where(tally.names[0] >= _FEWEST_NAMES, tally.names, 0))
    return ratio(names_kept, words_kept)


def growth(short_sums: np.ndarray, long_sums: np.ndarray) -> dict[Fault, np.ndarray]:
    """Of each fault's measure. Both are summed rows, [1 + resamples, columns]: first as they are, then resampled."""
    short, long = Tally.of(short_sums), Tally.of(long_sums)
    before, after = _shares_of_faults(short), _shares_of_faults(long)
    # From no less than 0: short outputs that are too long do not make long ones too short.
    grown = {fault: after[fault] - np.fmax(0, before[fault]) for fault in after}
    grown["reorders"] *= ratio(long.moved, long.room) - np.fmax(0, ratio(short.moved, short.room)) > _FEWEST_MOVED
    grown["garbles"] = 1 - ratio(ratio(long.right, long.room), ratio(short.right, short.room))
    grown["loses-names"] = 1 - ratio(_names_over_words(long), _names_over_words(short))
    return {fault: np.nan_to_num(grown[fault]) for fault in LIMITS}


def growing_faults(short_sums: np.ndarray, long_sums: np.ndarray, tests: int = 1) -> list[Fault]:
    """Those that pass their limit, with the whole 95% interval past half of it.

    Where this is one of several `tests`, the interval is widened so that all together are wrong no more often.
    """
    return [
        fault
        for fault, grown in growth(short_sums, long_sums).items()
        if grown[0] > LIMITS[fault] and np.percentile(grown[1:], 2.5 / tests) > LIMITS[fault] / 2
    ]
