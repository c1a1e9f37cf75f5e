"""How outputs fail, from text alone: what is missing and where, what is repeated, and which names survive."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex

from onevector.evaluation.results import Diagnosis, Fault

# The columns of a sentence's row. Each of the first five is a count out of the total five columns later.
COUNTS, TOTALS = slice(0, 5), slice(5, 10)
START, MIDDLE, END, REPEATED, NAMES = range(5)

_MISSING_GROWS = 0.06  # of the words, from short sentences to long ones
_REPEATS_GROW = 0.03
_SHORTENS = 0.05  # of the references' length
_NAME_OR_NUMBER = regex.compile(r"\d+|\p{Lu}[\p{Lu}\p{Ll}\p{M}]+")

Words = Sequence[int]


class FaultCounter:
    """Against one reference for each sentence."""

    def __init__(self, sources: Sequence[str], references: Sequence[str], reference_words: Sequence[Words]):
        # Only a name that the reference keeps as it is can be expected in an output.
        self._names = [_names(source) & _names(line) for source, line in zip(sources, references, strict=True)]
        self._trigrams = list(map(_trigrams, reference_words))
        self._thirds = list(map(_single_words_by_third, reference_words))

    def count(self, outputs: Sequence[str], output_words: Sequence[Words]) -> np.ndarray:
        """[sentences, 10]."""
        rows = []
        for line, words, thirds, trigrams, names in zip(
            outputs, output_words, self._thirds, self._trigrams, self._names, strict=True
        ):
            written, own = set(words), _trigrams(words)
            repeated = sum(max(0, times - max(1, trigrams[gram])) for gram, times in own.items() if times > 1)
            counts = [*(len(third - written) for third in thirds), repeated, len(names & _names(line)) if names else 0]
            rows.append([*counts, *map(len, thirds), own.total(), len(names)])
        return np.array(rows, np.int32)


def _names(line: str) -> set[str]:
    return set(_NAME_OR_NUMBER.findall(line))


def _trigrams(words: Words) -> Counter[tuple[int, ...]]:
    return Counter(zip(words, words[1:], words[2:], strict=False))


def _single_words_by_third(words: Words) -> list[set[int]]:
    """If a word occurs twice and is written once, nobody can say which one is missing. So only single words count."""
    times, thirds = Counter(words), [set[int]() for _ in range(3)]
    for place, word in enumerate(words):
        if times[word] == 1:
            thirds[3 * place // len(words)].add(word)
    return thirds


def shares(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., 10] -> [..., 5]. NaN where there was nothing to count."""
    return sums[..., COUNTS] / np.where(sums[..., TOTALS] > 0, sums[..., TOTALS], np.nan)


def diagnosis(sums: np.ndarray) -> Diagnosis:
    start, middle, end, repeated, names = (None if np.isnan(share) else share for share in shares(sums))
    return Diagnosis(missing=[start, middle, end], repeated=repeated, names_kept=names, names=sums[TOTALS][NAMES])


def growing_faults(short: np.ndarray, long: np.ndarray, shortening: float) -> list[Fault]:
    """From the shares on short and on long sentences, each [1 + resamples, 5], and the fall in the length ratio."""
    growth = np.nan_to_num(long - short)

    def is_clear(change: np.ndarray, least: float) -> bool:
        return bool(change[0] > least and np.percentile(change[1:], 2.5) > 0)

    start, middle, end, repeated, _ = growth.T
    repeats = is_clear(repeated, _REPEATS_GROW)
    loses_the_end = is_clear(end - start, _MISSING_GROWS) and not is_clear(middle - end, _MISSING_GROWS)
    stops_early = loses_the_end and is_clear(end, _MISSING_GROWS) and shortening > _SHORTENS
    # An output that stops, or falls into a loop, loses its end. That is one fault, and not two.
    is_explained = loses_the_end and (stops_early or repeats) and start[0] < max(_MISSING_GROWS, 0.5 * end[0])
    omits = not is_explained and any(is_clear(third, _MISSING_GROWS) for third in (start, middle, end))
    found: dict[Fault, bool] = {"stops-early": stops_early, "omits": omits, "repeats": repeats}
    return [fault for fault, is_there in found.items() if is_there]
