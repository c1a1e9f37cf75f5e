"""Which sentences a paragraph's translation lacks, given each sentence's own translation as the control.

The output is cut into a span for each sentence, in order. A span is worth the rare words that it shares with the
control's sentence, and must be of about its length. A sentence is dropped if the best cut is to give it none.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onevector.evaluation.splitting import Words, stems, words_in

# All are in nats, or are shares. They were chosen on newstest2014, and docs/method.md measures them on other text.
_SAME_WORD = 0.5  # how often a word of one translation is in another translation of that sentence, beyond chance
_SAME_PAIR = 0.25  # the same for two words in a row
_RAREST = 0.04  # no word is taken to be rarer than this share of sentences, since neighbours share their topic
_DROP_COST = 5.0
_EXTRA_COST = 4.0  # of a run of words that belongs to no sentence, such as a remark or a repeat
_LENGTH_SPREAD = 0.25  # of the logarithm of a span's length over the control's
_SHORTEST = 0.5  # of the control's length. With less, the sentence is not there.
_LONGEST = 2.5

Feature = str | tuple[str, str]  # a word, or two in a row


def _pairs(words: Words) -> list[tuple[str, str]]:
    """Each word with the one before it."""
    return list(zip(["", *words], words, strict=False))


def _features(words: Words) -> set[Feature]:
    return {*words, *_pairs(words)[1:]}


class DropFinder:
    def __init__(self, control: Sequence[str]):
        """`control` has the translation of every line, alone."""
        self._control = [stems(words_in(line)) for line in control]
        self._features = list(map(_features, self._control))
        self._lines_with = Counter(feature for features in self._features for feature in features)
        self._mean_length = max(1, sum(map(len, self._control)) / len(control))

    def is_judged(self, line: int) -> bool:
        """What is empty in the control cannot go missing."""
        return bool(self._control[line])

    def dropped(self, lines: Sequence[int], output: str) -> list[bool]:
        """For each of these lines, whether their joined translation lacks it."""
        missing = [line for line in lines if self.is_judged(line)]
        words = stems(words_in(output))
        # A translator may change the sentences' order, so what is left over is searched for those that are missing.
        while missing and words:
            still_missing, words = self._cut(missing, words)
            if len(still_missing) == len(missing):
                break
            missing = still_missing
        return [line in missing for line in lines]

    def _evidence(self, line: int, words: Words) -> np.ndarray:
        """[words]: the log-odds that each belongs to that line's translation, and not to some other sentence."""
        features = self._features[line]
        size = len(self._control[line]) / self._mean_length  # a long sentence holds more words by chance

        def odds(feature: Feature, share_kept: float) -> float:
            if feature not in features:
                return math.log(1 - share_kept)
            elsewhere = (self._lines_with[feature] - 1) / len(self._control)
            by_chance = max(_RAREST, 1 - (1 - elsewhere) ** size)
            return math.log(1 + share_kept * (1 - by_chance) / by_chance)

        return np.array([odds(pair[1], _SAME_WORD) + odds(pair, _SAME_PAIR) for pair in _pairs(words)])

    def _cut(self, lines: list[int], words: Words) -> tuple[list[int], Words]:
        """The lines that get no span in the best cut, and the words that are in no span."""
        # best[end] is the worth of the best cut of words[:end] among the lines so far.
        best = np.full(len(words) + 1, -_EXTRA_COST)
        best[0] = 0
        choices = []
        for line in lines:
            with_span, span_lengths = self._best_spans(line, words, best)
            is_dropped = best - _DROP_COST > with_span
            best = np.where(is_dropped, best - _DROP_COST, with_span)
            best, extras_from = _with_extras(best)
            choices.append((extras_from, np.where(is_dropped, 0, span_lengths)))

        missing = []
        is_used = np.zeros(len(words), bool)
        end = len(words)
        for line, (extras_from, span_lengths) in zip(reversed(lines), reversed(choices), strict=True):
            end = extras_from[end]
            if not span_lengths[end]:
                missing.append(line)
            is_used[end - span_lengths[end] : end] = True
            end -= span_lengths[end]
        return missing[::-1], [word for word, used in zip(words, is_used, strict=True) if not used]

    def _best_spans(self, line: int, words: Words, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each place where the line's span could end: the best worth up to there, and that span's length."""
        expected = len(self._control[line])
        lengths = np.arange(round(_LONGEST * expected) + 3, math.ceil(_SHORTEST * expected) - 1, -1)  # longest first
        length_costs = (np.log((lengths + 2) / (expected + 2)) / _LENGTH_SPREAD) ** 2 / 2
        evidence = np.concatenate([[0], np.cumsum(self._evidence(line, words))])
        at_start = np.concatenate([np.full(lengths[0], -np.inf), best - evidence])
        worths = sliding_window_view(at_start, len(lengths))[: len(best)] - length_costs  # [ends, lengths]
        return worths.max(1) + evidence, lengths[worths.argmax(1)]


def _with_extras(best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cut may go on with words that belong to no sentence. Returns the new worths, and where each such run starts."""
    places = np.arange(len(best))
    best_so_far = np.maximum.accumulate(best)
    place_of_best = np.maximum.accumulate(np.where(best == best_so_far, places, 0))
    has_extras = best_so_far - _EXTRA_COST > best
    return np.where(has_extras, best_so_far - _EXTRA_COST, best), np.where(has_extras, place_of_best, places)
