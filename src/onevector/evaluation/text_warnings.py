"""Signs that a reference or an output is not what it should be. It is scored as it is, and these are said beside."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import is_normalized

import numpy as np
import regex

from onevector.data.checks import SAMPLE, Side, doubt_about
from onevector.data.languages import display_name
from onevector.data.recognising import language_in, other_language
from onevector.data.slips import Slip, lengths_track, slips_by_length
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.fault_counts import repeating_runs
from onevector.evaluation.splitting import words_in
from onevector.evaluation.texts import Text
from onevector.storage.text import MAX_LINE, tidy


class _Markup(NamedTuple):
    name: str
    sign: str
    share: float  # of the lines that must show it. Real text has a few of most.


_MARKUPS = [
    _Markup("subword pieces (@@ or ▁)", r"@@( |$)|\u2581", 0.1),
    _Markup("text with OpenNMT's joiners", r"\uffed", 0.1),
    _Markup(
        "text with special tokens", r"(?i)</?s>|<(pad|unk|eos|bos|end\w*)>|\[(PAD|SEP|CLS|EOS|/INST)\]|<\|\w+\|>", 0
    ),
    _Markup("text after a language tag", r"^\s*([a-z]{2,3}_[A-Z][a-zA-Z]{1,3}|__\w+__|>>\w+<<|<2\w+>)(\s|$)", 0.3),
    _Markup("an n-best list", r" \|\|\| ", 0.3),
    _Markup("JSON", r'^\s*\{\s*".*\}$', 0.3),
    _Markup("text with HTML entities", r"&(apos|quot|amp|lt|gt|#\d+);", 0.02),
    _Markup("several columns, with tabs between them", r"\S ?\t", 0.5),
    _Markup("tokenised text (lines end in a space and a full stop)", r" \.$", 0.3),
]
# How a language model begins or ends a remark, whatever the language that it was asked for.
_REMARK = re.compile(
    r"(?i)^\W*(sure|certainly|of course|okay|here(?: is|'s| are))\b[^.]{0,80}[:!]|\*\*|```|</?think>"
    r"|^\W*(the )?(\w+ )?translation( \w+){0,4}:|[(\[]note\b|\bnote:|\blet me know\b|\bI hope this\b"
)
_MUCH_LONGER = 2.0  # times both the reference and what the source would lead one to expect, and a few words more
_FEW_WORDS = 40  # characters
_MOST_NAMED = 3  # slips
_SAME_LANGUAGE = 45  # chrF, which text in another language does not reach. It spares loading the recogniser.


def _tally(numbers: Sequence[int], text: Text) -> str:
    return f"{len(numbers):,} of {len(text.lines):,} lines (the first is line {numbers[0]:,})"


def _sample(text: Text) -> Side:
    return Side.of(f"{text.name}, line", list(enumerate(text.lines[:SAMPLE], 1)))


def form_warnings(text: Text, beside: Text | None = None) -> list[str]:
    """The first way in which it is not plain text. What the line `beside` it has too is part of the sentence."""
    for markup in _MARKUPS:
        sign = re.compile(markup.sign)
        marked = [number for number, line in enumerate(text.lines, 1) if sign.search(line)]
        if markup.share == 0 and beside:
            marked = [number for number in marked if not sign.search(beside.lines[number - 1])]
        if len(marked) > markup.share * len(text.lines):
            return [
                f"{text.name} looks like {markup.name} on {_tally(marked, text)}. It is scored as it is; turn it back "
                "into plain text for a true score."
            ]
    sample = _sample(text)
    doubt = doubt_about(sample, None) if sample.texts else None
    return [f"{doubt} Check that this is the right file."] if doubt else []


def reference_warnings(source: Text, reference: Text) -> list[str]:
    pairs = list(enumerate(zip(source.lines, reference.lines, strict=True), 1))
    warnings = []
    if empty := [number for number, (original, line) in pairs if original and not line]:
        warnings.append(
            f"{reference.name}: {len(empty):,} of {len(pairs):,} lines are empty (the first is line {empty[0]}). "
            "A line with no reference lowers the overall scores, as in sacreBLEU, and counts in nothing else."
        )
    # A name or a handle may rightly stay as it is. So may every line, if the task is to repeat.
    copies = [number for number, (original, line) in pairs if original and original == line]
    long_copies = sum(len(words_in(source.lines[number - 1])) > 3 for number in copies)
    if long_copies > len(pairs) / 100 and len(copies) <= len(pairs) / 2:
        warnings.append(
            f"{reference.name}: {len(copies):,} of {len(pairs):,} lines are the same as the source (the first is line "
            f"{copies[0]}). They count in BLEU, as in sacreBLEU, but not in retention or the faults."
        )
    return warnings


def pairing_warnings(source: Text, reference: Text) -> list[str]:
    """For two files that nothing has checked as a corpus."""
    pairs = list(zip(source.lines, reference.lines, strict=True))
    warnings = _slip_warnings(reference, source, slips_by_length(pairs), "Every system scores low there.")
    if 2 * sum(original == line for original, line in pairs) > len(pairs):
        warnings.append(
            f"{source.name} with {reference.name}: most pairs have the same text on both sides. Check the files."
        )
    return warnings + form_warnings(reference, beside=source)


def _tracks_outside(slips: list[Slip], text: Text, partner: Text) -> bool:
    slipped = {row for slip in slips for row in range(slip.start, slip.stop)}
    pairs = zip(text.lines, partner.lines, strict=True)
    return lengths_track([pair for row, pair in enumerate(pairs) if row not in slipped])


def _slip_warnings(text: Text, partner: Text, slips: list[Slip], effect: str) -> list[str]:
    if not _tracks_outside(slips, text, partner):
        return [
            f"{text.name} may be misaligned with {partner.name}: the lengths of their lines are unrelated. "
            "Check that they match line for line."
        ]
    warnings = [
        f"{text.name} is misaligned with {partner.name} from about line {slip.start + 1:,} to line {slip.stop:,}, by "
        f"{slip.distance()}. {effect} Look for a missing or an extra line near each end."
        for slip in slips[:_MOST_NAMED]
    ]
    if more := slips[_MOST_NAMED:]:
        warnings.append(f"{text.name} has {len(more):,} more misaligned runs, from line {more[0].start + 1:,} on.")
    return warnings


class OutputCheck:
    """Of one system's outputs. `rows` are their sentence statistics."""

    def __init__(self, output: Text, source: Text, reference: Text, rows: np.ndarray, slips: list[Slip]):
        self.output = output
        self.source = source
        self.reference = reference
        self.rows = rows
        self.slips = slips
        self.slipped = {number for slip in slips for number in range(slip.start + 1, slip.stop + 1)}

    def warnings(self) -> list[str]:
        form = form_warnings(self.output, beside=self.source)
        effect = "Those lines lower its BLEU, and no fault is drawn from them."
        slips = _slip_warnings(self.output, self.reference, self.slips, effect)
        far_too_long = self._far_too_long() if _tracks_outside(self.slips, self.output, self.reference) else []
        runaways = [number for number in far_too_long if _repeats_itself(self.output.lines[number - 1])]
        return [
            *form,
            *slips,
            *self._unread(),
            *self._empty(),
            *self._runaways(runaways),
            *self._remarks(set(far_too_long) - set(runaways)),
            *([] if form else self._fixed_ends()),
            *self._spelling(),
            *self._case_and_language(),
        ]

    def _numbered(self) -> Iterator[tuple[int, str, str]]:
        """Each line's number, output and reference."""
        lines = zip(self.output.lines, self.reference.lines, strict=True)
        return ((number, output, reference) for number, (output, reference) in enumerate(lines, 1))

    def _unread(self) -> Iterator[str]:
        if numbers := self.output.unreadable:
            yield f"{self.output.name}: the record is broken, or has no text, on {_tally(numbers, self.output)}."
        if numbers := self.output.over_long:
            yield f"{self.output.name}: only the first {MAX_LINE:,} characters count on {_tally(numbers, self.output)}."

    def _empty(self) -> Iterator[str]:
        empty = [number for number, output, reference in self._numbered() if reference and not output]
        if numbers := [number for number in empty if self.source.lines[number - 1]]:
            yield f"{self.output.name} is empty on {_tally(numbers, self.output)}. Each counts as an empty translation."

    def _far_too_long(self) -> list[int]:
        source, reference, output = (
            np.array(list(map(len, text.lines))) for text in (self.source, self.reference, self.output)
        )
        expected = np.maximum(reference, source * reference.sum() / max(1, source.sum()))
        is_too_long = (output > _MUCH_LONGER * expected + _FEW_WORDS) & (reference > 0)
        return [number for number in (np.flatnonzero(is_too_long) + 1).tolist() if number not in self.slipped]

    def _runaways(self, numbers: list[int]) -> Iterator[str]:
        if not numbers:
            return
        total = self.rows.sum(0)
        theirs = self.rows[np.array(numbers) - 1].sum(0)
        yield (
            f"{self.output.name} repeats itself over and over on {_tally(numbers, self.output)}, with "
            f"{theirs[stats.OUTPUT_LENGTH]:,} words where the reference has {theirs[stats.REFERENCE_LENGTH]:,}. BLEU "
            f"is {stats.bleu(total):.2f} with those lines, and would be {stats.bleu(total - theirs):.2f} without."
        )

    def _remarks(self, far_too_long: set[int]) -> Iterator[str]:
        numbers = [
            number
            for number, output, reference in self._numbered()
            if number in far_too_long or self._has_words_of_a_remark(output, reference, self.source.lines[number - 1])
        ]
        if len(numbers) > max(1, len(self.output.lines) / 500):  # a reference may also have left something out
            yield (
                f"{self.output.name} seems to add remarks or other text of its own on {_tally(numbers, self.output)}. "
                "They are scored as part of the translation, and lower BLEU most on short lines."
            )

    def _has_words_of_a_remark(self, output: str, reference: str, source: str) -> bool:
        is_longer = len(output) > len(reference) + 5
        return is_longer and bool(_REMARK.search(output)) and not (_REMARK.search(reference) or _REMARK.search(source))

    def _fixed_ends(self) -> Iterator[str]:
        """A word that opens or ends most outputs, and hardly any reference: a mark that the list above lacks."""
        for verb, end in (("begins", 0), ("ends", -1)):
            words = [line.split()[end] if line else "" for line in self.output.lines]
            word, count = Counter(words).most_common(1)[0]
            in_references = sum(line.split()[end] == word for line in self.reference.lines if line)
            if word and count > max(10, len(words) / 2, 10 * in_references) and len(set(self.output.lines)) > 10:
                numbers = [number for number, own in enumerate(words, 1) if own == word]
                where = _tally(numbers, self.output)
                yield f"{self.output.name} {verb} with {word[:30]!r} on {where}. That is scored too."

    def _spelling(self) -> Iterator[str]:
        """Unicode has two spellings of many letters, and BLEU takes them for different ones."""
        for number, output, reference in self._numbered():
            if is_normalized("NFC", output) and is_normalized("NFC", reference):
                continue
            if _shared_letters(tidy(output), tidy(reference)) > _shared_letters(output, reference):
                yield (
                    f"{self.output.name} and {self.reference.name} spell the same letters differently, as on line "
                    f"{number}. As in sacreBLEU, those count as errors. To compare the letters, normalise both files "
                    "to Unicode's NFC."
                )
                return

    def _case_and_language(self) -> Iterator[str]:
        outputs, references = _sample(self.output).texts, _sample(self.reference).texts
        if " ".join(outputs).islower() and 2 * sum(line != line.lower() for line in references) > len(references):
            yield f"{self.output.name} is in lower case, and {self.reference.name} is not. BLEU counts that as errors."
        if stats.chrf(self.rows.sum(0)) > _SAME_LANGUAGE:
            return
        outputs, references = outputs[:60], references[:60]  # plenty, to recognise a language
        wanted = language_in(references) if outputs and references else None
        if wanted and (found := other_language(outputs, wanted)):
            yield (
                f"{self.output.name} looks like {found}, and {self.reference.name} like {display_name(wanted)}. "
                "Check that the source and the reference are not exchanged."
            )


def _repeats_itself(line: str) -> bool:
    """Half of its words repeat earlier ones, or it has hardly any words for its length."""
    words = words_in(line)
    return 2 * len(repeating_runs(words)) > len(words) or 40 * len(words) < len(line)


def _shared_letters(first: str, second: str) -> int:
    ours, theirs = (Counter(regex.findall(r"\X", "".join(line.split()))) for line in (first, second))
    return (ours & theirs).total()
