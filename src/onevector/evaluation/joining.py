"""Runs of sentences that are translated as one input, against the same sentences translated one by one."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from onevector.data.scripts import default_unit
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.counts import JoinCounts
from onevector.evaluation.intervals import over_sentences, ratio, summed_samples
from onevector.evaluation.results import WEAK, JoinedScores, SystemScores
from onevector.evaluation.sentence_stats import SentenceStats

LEAST_KEPT = 0.9  # of the control's BLEU, by the whole interval, for a length to be safe
MOST_DROPPED = 0.02  # of the sentences. A second good system's outputs, which lose nothing, stay well under it.

Runs = list[range]  # the lines of each input


def consecutive_runs(usable: Sequence[bool], size: int, documents: Sequence[str] | None = None) -> Runs:
    """Each has `size` usable lines of one document. Lines that are left over at a document's end are in none."""
    runs = []
    keys = list(zip(usable, documents or [""] * len(usable), strict=True))
    for (is_usable, _), stretch in groupby(range(len(keys)), keys.__getitem__):
        lines = list(stretch)
        if is_usable:
            runs += [range(start, start + size) for start in range(lines[0], lines[-1] + 2 - size, size)]
    return runs


def joined(lines: Sequence[str], runs: Runs) -> list[str]:
    space = " " if default_unit(lines) == "words" else ""
    return [space.join(lines[line].strip() for line in run) for run in runs]


def bleu_rows(
    together: Sequence[str], alone: Sequence[str], references: Sequence[Sequence[str]], runs: Runs, tokenize: str
) -> tuple[np.ndarray, np.ndarray]:
    """BLEU's columns for the joined inputs' translations, and for the control. Both have the same joined references.

    `together` has a translation for each run, and `alone` and each reference have one for each line.
    """
    scorer = SentenceStats([joined(lines, runs) for lines in references], tokenize)
    return scorer.bleu_columns(together), scorer.bleu_columns(joined(alone, runs))


def paired_bleu(rows: np.ndarray, control: np.ndarray, resamples: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each is [1 + resamples], on the same draws of inputs."""
    together, alone = stats.bleu(summed_samples(np.stack([rows, control], 1), resamples, [size])).T
    return together, alone


def scores(join: JoinCounts, resamples: int) -> JoinedScores:
    inputs, size = join.dropped.shape
    together, alone = paired_bleu(join.rows, join.control, resamples, size)
    judged = max(1, join.judged.sum())
    at_limits = join.capped | join.truncated
    return JoinedScores(
        sentences=size,
        mean_length=join.lengths.mean(),
        n=inputs,
        bleu=together[0],
        ci=over_sentences(together).ci,
        control_bleu=alone[0],
        kept=over_sentences(ratio(together, alone)),
        length_ratio=float(stats.length_ratio(join.rows.sum(0))),
        dropped=join.dropped.sum() / judged,
        dropped_at_limits=join.dropped[at_limits].sum() / judged,
        dropped_by_place=(join.dropped.sum(0) / join.judged.sum(0).clip(min=1)).tolist(),
        capped=join.capped.sum(),
        truncated=join.truncated.sum(),
    )


def is_safe(join: JoinedScores) -> bool:
    return join.kept.ci is not None and join.kept.ci[0] > LEAST_KEPT and join.dropped < MOST_DROPPED


def safe_length(system: SystemScores) -> float | None:
    """The mean length up to which every join is safe. None for a system that cannot translate even one sentence."""
    if (system.bleu or 0) < WEAK:
        return None
    length = system.mean_length
    for join in system.joined:
        if not is_safe(join):
            break
        length = join.mean_length
    return length
