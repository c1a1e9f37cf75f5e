"""How outputs fail, from text alone. docs/method.md explains the rule."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import regex

from onevector.evaluation.results import Diagnosis, Fault
from onevector.storage.text import tidy

# A sentence's row has five counts for the report, then their five totals, and then the signs that name a fault.
COUNTS, TOTALS, SIGNS = slice(0, 5), slice(5, 10), slice(10, 19)

# By how much each fault's measure must grow, from short sentences to long ones.
_LIMITS: dict[Fault, float] = {
    "stops-early": 0.1,
    "omits": 0.1,
    "repeats": 0.03,
    "adds": 0.1,
    "reorders": 0.2,
    "garbles": 0.2,
}
_FEWEST_MOVED = 0.06  # of all words; the few that match by chance are in any order

_NAME_OR_NUMBER = regex.compile(r"\d+|\p{Lu}[\p{Lu}\p{Ll}\p{M}]+")
# Without spaces, a Han character or a run of kana stands for a word, and in Thai and its like a syllable or so does.
_WORD = regex.compile(
    r"\p{Han}|\p{Hira}+|[\p{Kana}ー]+|\p{Line_Break=SA}+|[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hira}\p{Kana}\p{lb=SA}]]+",
    regex.VERSION1,
)
_UNSPACED = regex.compile(r"\p{Line_Break=SA}")

Words = list[str]


def words_in(line: str) -> Words:
    """In lower case, and without punctuation, whatever BLEU's tokenizer is."""
    words = _WORD.findall(tidy(line).casefold())
    if _UNSPACED.search(line):
        words = [part for word in words for part in (_runs_of_four(word) if _UNSPACED.match(word) else [word])]
    return words


def _runs_of_four(letters: str) -> Words:
    return [letters[start : start + 4] for start in range(max(1, len(letters) - 3))]


class FaultCounter:
    def __init__(self, sources: Sequence[str], references: Sequence[Sequence[str]]):
        """`references` has a list of lines for each reference."""
        self._sources, self._references = sources, list(zip(*references, strict=True))
        self._words = [list(map(words_in, lines)) for lines in self._references]
        # A reference that is its own source was never translated, unless the task is to repeat.
        self._is_copy = [source in lines for source, lines in zip(sources, self._references, strict=True)]
        self._is_echo = 2 * sum(self._is_copy) > len(sources)

    def count(self, outputs: Sequence[str]) -> np.ndarray:
        """[sentences, columns]. Each output is held to the reference that is closest to it."""
        rows = np.zeros((len(outputs), SIGNS.stop), np.int32)
        for row, line in enumerate(outputs):
            output, references = words_in(line), self._words[row]
            closeness = [_shared(output, words) / (len(output) + len(words)) if words else -1 for words in references]
            best = int(np.argmax(closeness))
            if not references[best] or (self._is_copy[row] and not self._is_echo):
                continue
            # Only a name that the reference keeps as it is can be expected in an output.
            names = _names(self._sources[row]) & _names(self._references[row][best])
            repeated, unrepeated = _repeats(output, references)
            thirds = _single_words_by_third(references[best])
            rows[row, COUNTS] = *(len(third - set(output)) for third in thirds), repeated, len(names & _names(line))
            rows[row, TOTALS] = *map(len, thirds), max(0, len(output) - 2), len(names)
            rows[row, SIGNS] = _signs(output, unrepeated, references[best])
        return rows


def _names(line: str) -> set[str]:
    return set(_NAME_OR_NUMBER.findall(tidy(line)))


def _shared(first: Words, second: Words) -> int:
    return (Counter(first) & Counter(second)).total()


def _single_words(words: Words) -> dict[str, int]:
    """With their places. If a word occurs twice and is written once, nobody can say which one is missing."""
    times = Counter(words)
    return {word: place for place, word in enumerate(words) if times[word] == 1}


def _single_words_by_third(words: Words) -> list[set[str]]:
    places = _single_words(words)
    return [{word for word in places if 3 * places[word] // len(words) == third} for third in range(3)]


def _repeating_runs(words: Words) -> list[range]:
    """The places of each run of three words that came before, and of each word that is written twice in a row."""
    runs, first = [], dict[tuple[str, ...], int]()
    for place, (before, word) in enumerate(pairwise(words), 1):
        if place > 1 and first.setdefault(tuple(words[place - 2 : place + 1]), place) < place:
            runs.append(range(place - 2, place + 1))
        elif word == before:
            runs.append(range(place, place + 1))
    return runs


def _repeats(output: Words, references: Sequence[Words]) -> tuple[int, list[int]]:
    """The count of repeats beyond the references' own, and the output's places that are left without those."""
    runs = _repeating_runs(output)
    excess = runs[max(len(_repeating_runs(words)) for words in references) :] if runs else []
    return min(len(excess), max(0, len(output) - 2)), sorted(set(range(len(output))).difference(*excess))


def _in_order(anchors: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest chain whose places rise on both sides. They already rise on the first."""
    chains: list[list[tuple[int, int]]] = []  # of each length, the one that ends earliest
    for anchor in anchors:
        length = bisect_left(chains, anchor[1], key=lambda chain: chain[-1][1])
        chains[length : length + 1] = [[*(chains[length - 1] if length else []), anchor]]
    return chains[-1] if chains else []


def _bodies(anchors: list[tuple[int, int]], chain: list[tuple[int, int]], length: int) -> tuple[int, int]:
    """How far into an output of this length, and into its reference, the two can be matched."""
    if len(chain) < 0.75 * len(anchors):  # out of order, so places in the output say nothing
        reach = sorted(place for _, place in anchors)[-2] + 1
        return min(length, reach), reach
    # An anchor alone may have matched by chance, so it counts only in step with the one before.
    steps = (b for a, b in pairwise([(-1, -1), *chain]) if abs((b[1] - a[1]) - (b[0] - a[0])) <= 2)
    last = max(steps, default=(-1, -1))
    return last[0] + 1, last[1] + 1


def _signs(output: Words, unrepeated: list[int], reference: Words) -> list[int]:
    """Words that occur once on each side are anchors. Each side's body ends at an anchor, and its tail is the rest."""
    kept, places = [output[place] for place in unrepeated], _single_words(reference)
    anchors = [(place, places[word]) for word, place in _single_words(kept).items() if word in places]
    chain = _in_order(anchors)
    body, reference_body = _bodies(anchors, chain, len(kept))
    tail, reference_tail = len(kept) - body, len(reference) - reference_body
    written_tail = len(output) - (unrepeated[body - 1] + 1 if body else 0)  # with its repeats
    room = min(body, reference_body) + min(tail, reference_tail)  # for right words, at these lengths
    lengths = [reference_body, reference_tail, body, tail, written_tail]
    return [*lengths, min(room, _shared(kept, reference)), room, len(anchors), len(anchors) - len(chain)]


def shares(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., columns] -> [..., 5]. NaN where there was nothing to count."""
    return sums[..., COUNTS] / np.where(sums[..., TOTALS] > 0, sums[..., TOTALS], np.nan)


def diagnosis(sums: np.ndarray) -> Diagnosis:
    start, middle, end, repeated, names = (None if np.isnan(share) else share for share in shares(sums))
    return Diagnosis(missing=[start, middle, end], repeated=repeated, names_kept=names, names=sums[TOTALS][-1])


def _measures(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Summed rows, [samples, columns] -> shares, each [samples]."""
    reference_body, reference_tail, body, tail, written_tail, right, room, anchors, moved = sums[:, SIGNS].T
    words, pace = reference_body + reference_tail, np.minimum(1, body / reference_body)
    lost_tail, lost_body = (reference_tail - written_tail / pace) / words, 1 - body / reference_body
    return {
        # The end of a body is only estimated, so a large loss on one side of it shows a little on the other.
        "stops-early": lost_tail - 0.25 * np.maximum(0, lost_body),
        "omits": lost_body - 0.1 * np.maximum(0, lost_tail),
        "repeats": shares(sums)[:, 3],
        "adds": (np.maximum(0, body - reference_body) + np.maximum(0, tail - reference_tail)) / words,
        "reorders": moved / anchors,
        "moved": moved / room,
        "right": right / room,
    }


@np.errstate(divide="ignore", invalid="ignore")
def growth(short: np.ndarray, long: np.ndarray) -> dict[Fault, np.ndarray]:
    """Of each fault's measure. Both are summed rows, [1 + resamples, columns]: first as they are, then resampled."""
    before, after = _measures(short), _measures(long)
    # From no less than 0: short outputs that are too long do not make long ones too short.
    grown = {name: np.nan_to_num(after[name] - np.maximum(0, before[name])) for name in after}
    grown["garbles"] = np.nan_to_num(1 - after["right"] / before["right"], neginf=0)
    grown["reorders"] *= grown["moved"] > _FEWEST_MOVED
    return {fault: grown[fault] for fault in _LIMITS}


def growing_faults(short: np.ndarray, long: np.ndarray) -> list[Fault]:
    """Those that pass their limit, with the whole 95% interval past half of it."""
    return [
        fault
        for fault, grown in growth(short, long).items()
        if grown[0] > _LIMITS[fault] and np.percentile(grown[1:], 2.5) > _LIMITS[fault] / 2
    ]
