"""What is counted in each output, to say how a system fails. docs/method.md explains it, and faults.py judges it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from onevector.data.slips import Slip, slips_by_length
from onevector.evaluation.likeness import Likeness
from onevector.evaluation.splitting import Words, capitalised, names_in, words_in

NOT_COUNTED = -1  # in a column that the stored counts lack
_FEWEST_TO_RELATE = 8  # words. Two right translations of a shorter line may have none in common.
_IN_ORDER = 0.75  # of the anchors. Good translations have over 0.9, and a shuffled one under 0.5.
_IN_STEP = 2  # words by which the gap between two anchors may differ between the sides


class Tally(NamedTuple):
    """The columns of a sentence's row. Each field may also be an array, of many sentences or of their sums."""

    # For the report: of the reference's words in each third, those that the output lacks.
    missing_start: Any = 0
    missing_middle: Any = 0
    missing_end: Any = 0
    repeated: Any = 0  # runs of three words
    names_kept: Any = 0
    # What each of those five is a share of.
    start_words: Any = 0
    middle_words: Any = 0
    end_words: Any = 0
    runs: Any = 0
    names: Any = 0
    # A word that occurs once on each side is an anchor. A side's body ends at an anchor, and its tail is the rest.
    reference_body: Any = 0
    reference_tail: Any = 0
    body: Any = 0  # this and the next are without repeats
    tail: Any = 0
    written_tail: Any = 0  # with them
    right: Any = 0  # words that the reference has too
    room: Any = 0  # the most that could be right, at these lengths
    anchors: Any = 0
    moved: Any = 0  # anchors that are out of order
    # Each of these is 0 or 1.
    lines: Any = 0
    empty: Any = 0
    unrelated: Any = 0
    long_enough: Any = 0  # to be found unrelated

    @classmethod
    def of(cls, rows: np.ndarray) -> "Tally":
        """From [..., columns]. What was not counted is NaN."""
        return cls(*np.moveaxis(np.where(rows < 0, np.nan, rows), -1, 0))


class FaultCounts(NamedTuple):
    rows: np.ndarray  # [sentences, Tally's columns]
    slips: list[Slip]


class _Reference:
    """What is needed of one reference line for every system."""

    def __init__(self, line: str, source_names: set[str]):
        self.words = words_in(line)
        self.times = Counter(self.words)
        self.places = _places_of_single_words(self.words, self.times)
        self.thirds: list[set[str]] = [set(), set(), set()]
        for word, place in self.places.items():
            self.thirds[3 * place // len(self.words)].add(word)
        # Only a name that the reference keeps as it is can be expected in an output.
        self.names = source_names & capitalised(line) if source_names else source_names
        self.repeats = len(repeating_runs(self.words))


class FaultCounter:
    def __init__(
        self, sources: Sequence[str], references: Sequence[Sequence[str]], judged: np.ndarray, strangers: np.ndarray
    ):
        """`references` has a list of lines for each reference. Only the `judged` sentences are counted."""
        self._first_references = references[0]
        self._judged = judged
        self._strangers = strangers
        by_sentence = zip(map(names_in, sources), zip(*references, strict=True), strict=True)
        self._references = [[_Reference(line, names) for line in lines] for names, lines in by_sentence]
        self._likeness = Likeness([list(chain(*(each.words for each in own))) for own in self._references])

    def count(self, outputs: Sequence[str]) -> FaultCounts:
        """Each output is held to the reference that is closest to it. A slipped line is nobody's translation."""
        words = list(map(words_in, outputs))
        likeness = self._likeness.of(words)
        slips = likeness.slips(suspected=slips_by_length(list(zip(self._first_references, outputs, strict=True))))
        is_counted = self._judged.copy()
        for slip in slips:
            is_counted[slip.start : slip.stop] = False
        is_unrelated = likeness.is_unrelated(self._strangers).tolist()
        rows = [Tally()] * len(outputs)
        for row in np.flatnonzero(is_counted).tolist():
            rows[row] = _tally(outputs[row], words[row], self._references[row], is_unrelated[row])
        return FaultCounts(np.array(rows, np.int32), slips)


def _tally(line: str, output: Words, references: list[_Reference], seems_unrelated: bool) -> Tally:
    times = Counter(output)
    reference = _closest(times, references)
    if not reference.words:
        return Tally()
    runs = repeating_runs(output) if len(times) < len(output) else []
    excess_runs = runs[max(each.repeats for each in references) :]
    possible_runs = max(0, len(output) - 2)
    missing = [len(third.difference(times)) for third in reference.thirds]
    names_kept = len(reference.names & capitalised(line)) if reference.names else 0
    totals = [*map(len, reference.thirds), possible_runs, len(reference.names)]
    shown = [*missing, min(len(excess_runs), possible_runs), names_kept, *totals]

    is_empty = not line.strip()
    is_long_enough = min(len(output), len(reference.words)) >= _FEWEST_TO_RELATE
    is_unrelated = is_long_enough and seems_unrelated
    # An empty or unrelated output has its own fault, and must not be taken for a short or a garbled one too.
    shape = [] if is_empty or is_unrelated else _shape(output, times, excess_runs, reference)
    return Tally(*shown, *shape)._replace(lines=1, empty=is_empty, unrelated=is_unrelated, long_enough=is_long_enough)


def _closest(output: Counter[str], references: list[_Reference]) -> _Reference:
    if len(references) == 1:
        return references[0]

    def closeness(reference: _Reference) -> float:
        if not reference.words:
            return -1
        return _shared(output, reference.times) / (output.total() + len(reference.words))

    return max(references, key=closeness)


def _shared(first: Counter[str], second: Counter[str]) -> int:
    return sum([min(first[word], second[word]) for word in first.keys() & second.keys()])


def _places_of_single_words(words: Words, times: Counter[str]) -> dict[str, int]:
    """If a word occurs twice and is written once, nobody can say which one is missing."""
    return {word: place for place, word in enumerate(words) if times[word] == 1}


def repeating_runs(words: Words) -> list[range]:
    """The places of each run of three words that came before, and of each word that is written twice in a row."""
    triples = list(zip(words, words[1:], words[2:], strict=False))
    has_repeated_triple = len(set(triples)) < len(triples)
    if not has_repeated_triple and not any(map(str.__eq__, words, words[1:])):
        return []
    runs = []
    seen: set[tuple[str, ...]] = set()
    for last in range(1, len(words)):
        triple = tuple(words[last - 2 : last + 1]) if last > 1 else ()
        if triple in seen:
            runs.append(range(last - 2, last + 1))
        elif words[last] == words[last - 1]:
            runs.append(range(last, last + 1))
        seen.add(triple)
    return runs


Anchor = tuple[int, int]  # its place in the output, and in the reference


def _shape(output: Words, times: Counter[str], repeats: list[range], reference: _Reference) -> list[int]:
    """Tally's fields from `reference_body` to `moved`."""
    kept_places: Sequence[int] = range(len(output))
    kept = output
    if repeats:
        kept_places = sorted(set(kept_places).difference(*repeats))
        kept = [output[place] for place in kept_places]
        times = Counter(kept)
    known = reference.places
    anchors = [(place, known[word]) for place, word in enumerate(kept) if word in known and times[word] == 1]
    in_order = _longest_in_order(anchors)
    body, reference_body = _bodies(anchors, in_order, len(kept))
    tail = len(kept) - body
    reference_tail = len(reference.words) - reference_body
    written_body = kept_places[body - 1] + 1 if body else 0
    room = min(body, reference_body) + min(tail, reference_tail)
    right = min(room, _shared(times, reference.times))
    lengths = [reference_body, reference_tail, body, tail, len(output) - written_body]
    return [*lengths, right, room, len(anchors), len(anchors) - len(in_order)]


def _longest_in_order(anchors: list[Anchor]) -> list[Anchor]:
    """The longest chain whose places rise on both sides. They already rise in the output."""
    places = [place for _, place in anchors]
    if places == sorted(places):
        return anchors
    ends: list[int] = []  # for each length of chain, the smallest place that one ends at
    last_of_length: list[int] = []  # and which anchor that is
    before: list[int | None] = []  # for each anchor, the one before it in its chain
    for number, place in enumerate(places):
        length = bisect_left(ends, place)
        before.append(last_of_length[length - 1] if length else None)
        ends[length : length + 1] = [place]
        last_of_length[length : length + 1] = [number]
    backwards = []
    link: int | None = last_of_length[-1]
    while link is not None:
        backwards.append(anchors[link])
        link = before[link]
    return backwards[::-1]


def _bodies(anchors: list[Anchor], in_order: list[Anchor], length: int) -> tuple[int, int]:
    """How far into an output of this length, and into its reference, the two can be matched."""
    if len(in_order) < _IN_ORDER * len(anchors):  # then places in the output say nothing
        reach = sorted(place for _, place in anchors)[-2] + 1  # the very last may have matched by chance
        return min(length, reach), reach
    # An anchor alone may have matched by chance, so it counts only in step with the one before.
    for later, earlier in pairwise([*reversed(in_order), (-1, -1)]):
        if abs((later[1] - earlier[1]) - (later[0] - earlier[0])) <= _IN_STEP:
            return later[0] + 1, later[1] + 1
    return 0, 0
