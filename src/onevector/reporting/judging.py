"""What the numbers allow a report to say, as values. findings.py and the sections put them into words."""

from typing import Literal, NamedTuple

from onevector.evaluation.results import BucketScores, Results, SystemScores, Training

HOLDS_UP = 0.8  # an interval of retention that holds 1 but reaches below this is too wide to say anything
_LATE_FALL = 0.9  # the lowest of several buckets is often a little under the short range's by chance
_RISES = 1.5  # real text scores up to about a quarter higher on long sentences, so more has another cause
_CLOSE = 1.15  # the most by which two systems' BLEU on short sentences may differ, for their retentions to be compared
_MOVED = 0.1  # BLEU by which sentences from training must change a score, for the score without them to come first
_NOISE = 0.01  # in nats, and as a share: a change in validation loss that is smaller says nothing

Shape = Literal["none", "weak", "thin", "falls", "falls-late", "rises", "faulty", "holds", "unclear"]
JUDGED: tuple[Shape, ...] = ("falls", "falls-late", "rises", "faulty", "holds")


def shown_buckets(results: Results) -> list[BucketScores]:
    """The first system's buckets, up to the last with a sentence. An empty one before that is a gap."""
    buckets = results.first.buckets
    last = max(place for place, bucket in enumerate(buckets) if bucket.n)
    return buckets[: last + 1]


def training_limits(results: Results) -> dict[str, int]:
    """The length limit of each system that is tested past it."""
    last = shown_buckets(results)[-1]
    longest = max(last.lo, last.mean_length or 0)
    limits = {name: system.max_length for name, system in results.systems.items()}
    return {name: limit for name, limit in limits.items() if limit and limit < longest}


def shape_of(system: SystemScores) -> Shape:
    retention, lowest = system.retention, system.retention.lowest
    if not (retention.short.n and retention.long.n):
        return "none"
    if retention.is_weak:
        return "weak"
    if retention.is_thin or not retention.ci:
        return "thin"
    low, high = retention.ci
    if high < 1:
        return "falls"
    lowest_share = 1 if lowest is None or lowest.value is None else lowest.value
    if lowest and lowest.ci and lowest.ci[1] < 1 and lowest_share < _LATE_FALL:
        return "falls-late"
    if low > 1 and (retention.value or 0) > _RISES:
        return "rises"
    if min(low, lowest_share) < HOLDS_UP:
        return "unclear"
    return "faulty" if system.faults else "holds"  # longer sentences may be easier, and hide a fault from BLEU


def with_shape(results: Results, *shapes: Shape) -> list[str]:
    return [name for name, system in results.systems.items() if shape_of(system) in shapes]


def least_kept(system: SystemScores) -> float:
    """Of its BLEU on short sentences, by the intervals of the long range and of each bucket in it."""
    retention = system.retention
    intervals = [retention.ci, retention.lowest.ci if retention.lowest else None]
    return min(1, *(interval[0] for interval in intervals if interval))


def are_close(first: SystemScores, second: SystemScores) -> bool:
    """A system that starts lower has less to lose, so retention ranks only systems that start alike."""
    low, high = sorted(system.retention.short.bleu or 0 for system in (first, second))
    return high <= _CLOSE * low


def fairest(test: Results) -> Results:
    """Another test set without the sentences that a model trained on, if they move any score."""
    if test.unseen is None:
        return test
    pairs = zip(test.systems.values(), test.unseen.systems.values(), strict=True)
    is_moved = any(abs((whole.bleu or 0) - (part.bleu or 0)) >= _MOVED for whole, part in pairs)
    return test.unseen if is_moved else test


def is_window_alone(system: SystemScores) -> bool:
    """It cannot reach the start of a long source, so its fall says nothing of a state's size."""
    return set(system.mixers or ()) == {"window"}


class TrainingStates(NamedTuple):
    overfit: list[str]
    learning: list[str]  # still, at the last step


def training_states(results: Results) -> TrainingStates:
    states = TrainingStates([], [])
    for name, system in results.systems.items():
        runs = [run for run in system.training if len(run.losses("validation_loss")) > 1 and run.validation_loss]
        if any(map(_overfits, runs)):
            states.overfit.append(name)
        elif any(map(_still_learns, runs)):
            states.learning.append(name)
    return states


def _overfits(run: Training) -> bool:
    """Its best step is well before the end, and the loss has clearly risen since."""
    losses = run.losses("validation_loss")
    best, last = losses[run.best_step], losses[max(losses)]
    return run.best_step <= 0.8 * run.steps and last > (1 + 2 * _NOISE) * best + _NOISE


def _still_learns(run: Training) -> bool:
    """Its best step is the last, and clearly better than at three quarters."""
    losses = run.losses("validation_loss")
    *earlier_steps, last_step = losses
    three_quarters = min(earlier_steps, key=lambda step: abs(step - 0.75 * run.steps))
    return run.best_step == run.steps and losses[three_quarters] > (1 + _NOISE) * losses[last_step] + _NOISE
