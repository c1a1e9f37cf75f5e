"""Sources, references and outputs that are given for scoring, and signs that they are not what they should be."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import is_normalized

import regex

from onevector.data.checks import SAMPLE, doubt_about, watched
from onevector.data.languages import display_name, language_in, other_language
from onevector.data.sources.aligned import read_sentences, unequal_lines
from onevector.errors import OnevectorError
from onevector.evaluation.faults import words_in
from onevector.storage.text import tidy

Given = str | os.PathLike[str] | Iterable[str]  # a file, or its lines

# What a decoder's markup looks like, and the share of lines that must show it.
_NOT_PLAIN = {
    "subword pieces (@@ or ▁)": (r"@@( |$)|\u2581", 0.1),
    "text with OpenNMT's joiners": (r"\uffed", 0.1),
    "text with special tokens": (r"</?s>|<(pad|unk|eos|bos)>|\[(PAD|SEP|CLS)\]|<\|\w+\|>", 0.1),
    "text after a language tag": (r"^\s*([a-z]{2,3}_[A-Z][a-zA-Z]{1,3}|__\w+__|>>\w+<<|<2\w+>)(\s|$)", 0.3),
    "an n-best list": (r" \|\|\| ", 0.3),
    "JSON": (r'^\s*\{\s*".*\}$', 0.3),
    "text with HTML entities": (r"&(apos|quot|amp|lt|gt|#\d+);", 0.02),
    "several columns, with tabs between them": (r"\S\s*\t", 0.5),
    "tokenised text (lines end in a space and a full stop)": (r" \.$", 0.3),
}


@dataclass
class Text:
    name: str
    lines: list[str]

    @classmethod
    def read(cls, given: Given, name: str = "") -> "Text":
        """As it is, so that a score is sacreBLEU's. `name` is for a list, which has none of its own."""
        if isinstance(given, str | os.PathLike):
            return cls(os.fspath(given), [line.rstrip() for line in read_sentences(Path(given))])
        lines = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(line, str) for line in lines):
            raise OnevectorError(f"{name} must be a file or a list of strings, one for each sentence.")
        return cls(name, [line.rstrip() for line in lines])

    def refuse_columns(self) -> None:
        filled = [line for line in self.lines if line]
        if 2 * sum("\t" in line.strip() for line in filled) > len(filled):
            raise OnevectorError(
                f"{self.name}: most lines hold a tab, so it seems to have several columns. Save each as a file of "
                "its own (cut -f1, cut -f2), and give --reference once for each reference."
            )

    @property
    def sample(self) -> list[tuple[int, str]]:
        return [(number, line) for number, line in enumerate(self.lines[:SAMPLE], 1) if line]

    @property
    def filled(self) -> int:
        """The number of its last line that is not blank."""
        return max((number for number, line in enumerate(self.lines, 1) if line), default=0)

    def fit_to(self, other: "Text") -> None:
        """An empty line is an empty sentence, unless it is past the other's last one."""
        if self.filled > len(other.lines) or len(self.lines) < len(other.lines):
            raise unequal_lines(
                self.name, max(self.filled, min(len(self.lines), len(other.lines))), other.name, len(other.lines)
            )
        del self.lines[len(other.lines) :]


def alignment_warnings(first: Text, second: Text, may_be_equal: bool) -> list[str]:
    warnings: list[str] = []
    list(
        watched(zip(first.lines, second.lines, strict=True), f"{first.name} with {second.name}", may_be_equal, warnings)
    )
    return warnings


def form_warnings(text: Text) -> list[str]:
    for form, (sign, share) in _NOT_PLAIN.items():
        marked = [number for number, line in enumerate(text.lines, 1) if re.search(sign, line)]
        if len(marked) > share * len(text.lines):
            return [
                f"{text.name} looks like {form}, as on line {marked[0]}. It is scored as it is; turn it back into "
                "plain text for a true score."
            ]
    doubt = text.sample and doubt_about(f"{text.name}, line", text.sample, None)
    return [f"{doubt} Check that this is the right file."] if doubt else []


def reference_warnings(source: Text, reference: Text) -> list[str]:
    pairs, warnings = list(enumerate(zip(source.lines, reference.lines, strict=True), 1)), []
    if empty := [number for number, (own, line) in pairs if own and not line]:
        warnings.append(
            f"{reference.name}: {len(empty):,} of {len(pairs):,} lines are empty (the first is line {empty[0]}). "
            "A line with no reference lowers the overall scores, as in sacreBLEU, and counts in nothing else."
        )
    # A name or an address may rightly stay as it is. So may every line, if the task is to repeat.
    copies = [number for number, (own, line) in pairs if own == line and len(words_in(line)) > 3]
    if len(pairs) / 100 < len(copies) <= len(pairs) / 2:
        warnings.append(
            f"{reference.name}: {len(copies):,} of {len(pairs):,} lines are the same as the source (the first is line "
            f"{copies[0]}), so a real translation scores low there. Translate them, or remove them from every file."
        )
    return warnings


def _shared_letters(*lines: str) -> int:
    first, second = (Counter(regex.findall(r"\X", "".join(line.split()))) for line in lines)
    return (first & second).total()


def _spelling_warnings(output: Text, reference: Text) -> list[str]:
    """Unicode has two spellings of many letters, and BLEU takes them for different ones."""
    for number, lines in enumerate(zip(output.lines, reference.lines, strict=True), 1):
        if not is_normalized("NFC", " ".join(lines)) and _shared_letters(*map(tidy, lines)) > _shared_letters(*lines):
            return [
                f"{output.name} and {reference.name} spell the same letters differently, as on line {number}. As in "
                "sacreBLEU, those count as errors. To compare the letters, normalise both files to Unicode's NFC."
            ]
    return []


def output_warnings(output: Text, reference: Text) -> list[str]:
    warnings = form_warnings(output) + alignment_warnings(output, reference, may_be_equal=True)
    warnings += _spelling_warnings(output, reference)
    ours, theirs = ([line for _, line in text.sample] for text in (output, reference))
    if " ".join(ours).islower() and 2 * sum(line != line.lower() for line in theirs) > len(theirs):
        warnings.append(f"{output.name} is in lower case, and {reference.name} is not. BLEU counts that as errors.")
    if ours and theirs and (wanted := language_in(theirs)) and (found := other_language(ours, wanted)):
        warnings.append(
            f"{output.name} looks like {found}, and {reference.name} like {display_name(wanted)}. Check that the "
            "source and the reference are not exchanged."
        )
    return warnings
