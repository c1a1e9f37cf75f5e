"""Sources, references and outputs that are given for scoring, and signs that they are not what they should be."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from onevector.data.alignment import AlignmentCheck
from onevector.data.sources.text import read_sentences, unequal_lines
from onevector.errors import OnevectorError

Given = str | os.PathLike[str] | Iterable[str]  # a file, or its lines

# What such text looks like, and the share of lines that must show it.
_NOT_PLAIN = {
    "subword pieces (@@ or ▁)": (re.compile("@@( |$)|\u2581"), 0.1),
    "tokenised text (lines end in a space and a full stop)": (re.compile(r" \.$"), 0.3),
}


@dataclass
class Text:
    name: str
    lines: list[str]

    @classmethod
    def read(cls, given: Given, name: str = "") -> "Text":
        """`name` is for a list, which has none of its own."""
        if isinstance(given, str | os.PathLike):
            text = cls(os.fspath(given), [line.rstrip() for line in read_sentences(Path(given))])
            filled = [line for line in text.lines if line]
            if 2 * sum("\t" in line.strip() for line in filled) > len(filled):
                raise OnevectorError(
                    f"{text.name}: most lines hold a tab, so it seems to have several columns. Save each as a file of "
                    "its own (cut -f1, cut -f2), and give --reference once for each reference."
                )
            return text
        lines = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(line, str) for line in lines):
            raise OnevectorError(f"{name} must be a file or a list of strings, one for each sentence.")
        return cls(name, [unicodedata.normalize("NFC", line).rstrip() for line in lines])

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
    check = AlignmentCheck(f"{first.name} with {second.name}", may_be_equal)
    for pair in zip(first.lines, second.lines, strict=True):
        check.add(pair)
    return check.warnings()


def form_warnings(text: Text) -> list[str]:
    for form, (sign, share) in _NOT_PLAIN.items():
        if sum(bool(sign.search(line)) for line in text.lines) > share * len(text.lines):
            return [
                f"{text.name} looks like {form}. It is scored as it is; turn it back into plain text for a true score."
            ]
    return []


def output_warnings(output: Text, reference: Text) -> list[str]:
    return form_warnings(output) + alignment_warnings(output, reference, may_be_equal=True)
