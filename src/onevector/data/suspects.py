"""Checks on every stretch of a file: runs of rows that have slipped, and rows in other languages.

A corpus can be right on average and wrong for a few hundred rows. Stray noise, which every real one has, is left alone.
"""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from onevector.config.schema import DataConfig
from onevector.data.languages import code_of, display_name
from onevector.data.recognising import foreign_language, guess, is_recognisable
from onevector.data.slips import lengths_track, slips_by_length
from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError

_WINDOW = 1000  # rows that are judged together
_OVERLAP = 100  # of them are judged again with the next ones, so that a run near the end is seen whole
_FEWEST_FOR_A_SLIP = 8  # rows. Fewer cannot pay for one.
_MARGIN = 3  # rows on either side of a slip, whose ends are known only roughly
_STRIDE = 25  # one row in so many has its languages checked, until that finds something. All would take minutes.
_SYSTEMATIC = 0.03  # of a window's rows. In Europarl, under 0.01 are left untranslated.
_RUN = 5  # rows close together, which is no noise either
_MOST_NAMED = 5  # runs in one file

MISALIGNED = "a run of misaligned lines"
OTHER_LANGUAGE = "a side in another language"


def without_suspects(rows: Iterator[Row], place: str, data: DataConfig, notes: Notes) -> Iterator[Row]:
    """With `data.drop_suspects` off, they are named all the same, and kept."""
    slips = _SlipFinder(place)
    languages = _LanguageFinder(place, data)
    window: list[Row] = []
    try:
        while True:
            window += islice(rows, _WINDOW - len(window))
            is_last = len(window) < _WINDOW
            settled = len(window) if is_last else _WINDOW - _OVERLAP
            reasons = dict.fromkeys(languages.find(window, settled), OTHER_LANGUAGE)
            if data.task != "echo":
                reasons |= dict.fromkeys(slips.find(window, settled), MISALIGNED)
            for index, row in enumerate(window[:settled]):
                if index in reasons and data.drop_suspects:
                    notes.dropped[reasons[index]] += 1
                else:
                    yield row
            if is_last:
                return
            del window[:settled]
    finally:  # also when the reader stops early, as under data.max_pairs
        notes.suspects += slips.findings() + languages.findings()
        notes.warnings += slips.warnings


@dataclass
class _Run:
    first: int  # line numbers
    last: int
    evidence: str


class _SlipFinder:
    def __init__(self, place: str):
        self.place = place
        self.runs: list[_Run] = []
        self.shift = 0  # where the last window left off
        self.is_open = False  # whether the last run reached the end of the last window
        self.has_tracked = False
        self.warnings: list[str] = []

    def find(self, window: list[Row], settled: int) -> list[int]:
        """The places in the window of rows that are misaligned."""
        if len(window) < _FEWEST_FOR_A_SLIP:
            return []
        pairs = [row.pair for row in window]
        slips = [slip for slip in slips_by_length(pairs, self.shift) if slip.start < settled]
        self.shift = slips[-1].shift if slips and slips[-1].stop > settled else 0
        spans = [(slip.start, slip.stop, f"the two sides are {slip.distance()} apart") for slip in slips]
        if not slips:
            spans = self._unrelated_spans(window)
        places: list[int] = []
        was_open, self.is_open = self.is_open, False
        for start, stop, evidence in spans:
            last = window[min(stop, settled) - 1].number
            if was_open and start == 0:
                self.runs[-1].last = last
            else:
                self.runs.append(_Run(window[start].number, last, evidence))
            self.is_open = stop >= settled
            places += range(max(0, start - _MARGIN), stop + _MARGIN)
        return places

    def _unrelated_spans(self, window: list[Row]) -> list[tuple[int, int, str]]:
        """Each fifth is judged by itself. Where lengths have never tracked, the pairs may be no translations at all."""
        spans: list[tuple[int, int, str]] = []
        size = _WINDOW // 5
        for start in range(0, min(len(window), _WINDOW - _OVERLAP), size):
            part = window[start : start + size]
            if lengths_track([row.pair for row in part]):
                self.has_tracked = True
            elif self.has_tracked:
                begins = spans.pop()[0] if spans and spans[-1][1] == start else start
                spans.append((begins, start + len(part), "the lengths of the two sides are unrelated"))
            elif not self.warnings:
                self.warnings.append(
                    f"{self.place} {part[0].number:,}: the file may be misaligned, since the lengths of its two sides "
                    "are unrelated. Check that they match line for line."
                )
        return spans

    def findings(self) -> list[str]:
        lines = [
            f"{self.place}s {run.first:,} to {run.last:,} or so are misaligned: {run.evidence}. Look for a missing "
            "or an extra line near each end."
            for run in self.runs[:_MOST_NAMED]
        ]
        if more := self.runs[_MOST_NAMED:]:
            lines.append(f"{self.place}s {more[0].first:,} to {more[-1].last:,} have {len(more):,} more such runs.")
        return lines


class _LanguageFinder:
    def __init__(self, place: str, data: DataConfig):
        self.place = place
        self.declared = {side: language for side, language in enumerate(data.languages) if is_recognisable(language)}
        self.confirmed: set[int] = set()  # the sides whose declared language has shown itself
        self.unconfirmed_from: dict[int, int] = {}  # a line from which a side was wholly in another
        self.is_alert = True  # whether every row is checked
        self.rng = random.Random(0)  # at a fixed stride, rows that alternate could always be missed
        self.found: Counter[str] = Counter()
        self.first_found: int | None = None

    def find(self, window: list[Row], settled: int) -> list[int]:
        """The places in the window of rows in other languages."""
        if len(window) < _RUN or not (self.is_alert or self._sample_is_suspect(window)):
            return []
        places: set[int] = set()
        for side, language in self.declared.items():
            places |= self._on_side([row.pair[side] for row in window], side, language, window[0].number, settled)
        self.is_alert = bool(places)
        if places and self.first_found is None:
            self.first_found = window[min(places)].number
        return sorted(places)

    def _is_foreign(self, row: Row) -> bool:
        return any(foreign_language(row.pair[side], self.declared[side]) for side in self.confirmed)

    def _sample_is_suspect(self, window: list[Row]) -> bool:
        sample = [start + self.rng.randrange(_STRIDE) for start in range(0, len(window), _STRIDE)]
        sample = [place for place in sample if place < len(window)]
        for side in self.declared.keys() - self.confirmed:
            if self._shows(self.declared[side], [window[place].pair[side] for place in sample]):
                return True
        hits = [place for place in sample if self._is_foreign(window[place])]
        neighbours = [row for place in hits[:1] for row in window[max(0, place - 2) : place + 3]]
        return len(hits) > 1 or sum(map(self._is_foreign, neighbours)) > 1

    def _shows(self, language: str, texts: list[str]) -> bool:
        """Whether a good part of the texts is in it. Any text has a few that look so."""
        code = code_of(language)
        return sum(guess(text) == code for text in texts if len(text) > 20) > max(2, len(texts) / 5)

    def _on_side(self, texts: list[str], side: int, language: str, first_line: int, settled: int) -> set[int]:
        foreign = {place: code for place, text in enumerate(texts) if (code := foreign_language(text, language))}
        if side not in self.confirmed:
            if not self._shows(language, texts):  # the check of the sample has warned of that
                if 2 * len(foreign) > len(texts):
                    self.unconfirmed_from.setdefault(side, first_line)
                return set()
            if side in self.unconfirmed_from:
                raise OnevectorError(
                    f"{self.place} {first_line:,}: the text is in {display_name(language)} from about here, but in "
                    "another language before. Remove those rows, or set data.check=false."
                )
            self.confirmed.add(side)
        is_systematic = len(foreign) >= max(_RUN, _SYSTEMATIC * len(texts))
        intruders = set(foreign.values())
        places = _in_runs(sorted(foreign))
        if is_systematic:  # then a slight sign is enough, as a short sentence gives
            places |= {place for place, text in enumerate(texts) if place in foreign or guess(text) in intruders}
        self.found.update(foreign[place] for place in places if place in foreign and place < settled)
        return {place for place in places if place < settled}

    def findings(self) -> list[str]:
        if self.first_found is None:
            return []
        others = " or ".join(display_name(code) for code, _ in self.found.most_common(3))
        declared = " to ".join(map(display_name, self.declared.values()))
        return [f"{self.place} {self.first_found:,} is the first of many that are not {declared}, but have {others}."]


def _in_runs(places: list[int]) -> set[int]:
    """Those that stand close together with several others, and the few rows between them."""
    found: set[int] = set()
    for first, last in zip(places, places[_RUN - 1 :], strict=False):
        if last - first < 2 * _RUN:
            found.update(range(first, last + 1))
    return found
