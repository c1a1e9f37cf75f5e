"""From the text of a test set and of some outputs to their counts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.data.scripts import length_of
from onevector.data.slips import Slip
from onevector.evaluation.counts import Counts, SystemCounts
from onevector.evaluation.fault_counts import FaultCounter
from onevector.evaluation.sentence_stats import SentenceStats
from onevector.storage.files import digest
from onevector.storage.text import tidy


class CountsBuilder:
    """Counts systems' outputs on one test set, into `counts`."""

    def __init__(self, sources: Sequence[str], references: Sequence[Sequence[str]], unit: LengthUnit, tokenize: str):
        """`references` has a list of lines for each reference."""
        self._sources = list(map(tidy, sources))
        self._references = references
        self._stats = SentenceStats(references, tokenize)
        # Spacing aside, so that an exported test set is the same one.
        text = [[" ".join(line.split()) for line in lines] for lines in (self._sources, *references)]
        by_sentence = list(zip(*text[1:], strict=True))
        blank = np.array([not any(lines) for lines in by_sentence])
        self.counts = Counts(
            systems={},
            unit=unit,
            signatures=self._stats.signatures,
            test_set=digest(text),
            lengths=np.array([length_of(source, unit) for source in self._sources]),
            blank=blank,
            seen=np.zeros_like(blank),
            copied=_copied(self._sources, by_sentence),
        )

    @cached_property
    def _strangers(self) -> np.ndarray | None:
        return _strangers(self.counts.lengths, self._references[0])

    @cached_property
    def fault_counter(self) -> FaultCounter:
        strangers = np.arange(len(self._sources)) if self._strangers is None else self._strangers
        return FaultCounter(self._sources, self._references, ~self.counts.blank & ~self.counts.copied, strangers)

    def add(
        self,
        name: str,
        outputs: Sequence[Sequence[str]],
        capped: Sequence[Sequence[bool] | None] = (),
        seeds: Sequence[int] = (),
    ) -> SystemCounts:
        """`outputs` and `capped` have a list for each seed."""
        self.counts.systems[name], _ = self.count(outputs, capped, seeds)
        return self.counts.systems[name]

    def count(
        self, outputs: Sequence[Sequence[str]], capped: Sequence[Sequence[bool] | None], seeds: Sequence[int]
    ) -> tuple[SystemCounts, list[Slip]]:
        """Without adding them. The slips are those of the first seed."""
        flags = capped or [None] * len(outputs)
        rows = [self._stats.count(lines, own_flags) for lines, own_flags in zip(outputs, flags, strict=True)]
        faults = [self.fault_counter.count(lines) for lines in outputs]
        system = SystemCounts(np.stack(rows), list(seeds), faults=np.stack([each.rows for each in faults]))
        if self._strangers is not None:
            exchanged = ([lines[row] for row in self._strangers] for lines in outputs)
            system.floor = np.stack([self._stats.bleu_columns(lines) for lines in exchanged])
        return system, faults[0].slips


def _copied(sources: list[str], references: list[tuple[str, ...]]) -> np.ndarray:
    """Links, handles and the like, which any system copies. Where most lines are so, the task is to repeat them."""
    is_copy = np.array(
        [bool(source) and source in map(tidy, lines) for source, lines in zip(sources, references, strict=True)]
    )
    is_echo = 2 * is_copy.sum() > len(is_copy)
    return is_copy & (not is_echo)


def _strangers(lengths: np.ndarray, references: Sequence[str]) -> np.ndarray | None:
    """For each sentence, another of nearly its length and with another reference. None if there is no other."""
    shuffled = np.random.default_rng(0).permutation(len(lengths))  # neighbours in a file share their topic
    by_length = shuffled[np.argsort(lengths[shuffled], kind="stable")].tolist()
    one_for_each_text = list({references[row]: row for row in by_length}.values())
    if len(one_for_each_text) < 2:
        return None
    next_ones = [*one_for_each_text[1:], one_for_each_text[-2]]  # the longest takes the one before it
    stranger_for = {references[row]: other for row, other in zip(one_for_each_text, next_ones, strict=True)}
    return np.array([stranger_for[reference] for reference in references])
