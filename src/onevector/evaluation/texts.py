"""Sources, references and outputs that are given for scoring: files, or lists of lines."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onevector.data.sources.aligned import read_sentences, unequal_lines
from onevector.errors import OnevectorError
from onevector.evaluation.json_texts import choose_field, read_columns
from onevector.runtime.progress import log
from onevector.storage.text import MAX_LINE, open_text

Given = str | os.PathLike[str] | Iterable[str]  # a file, or its lines
_MOST_JSON = 200 * MAX_LINE  # characters in a file that is one line of JSON


def split_field(name: str) -> tuple[Path, str | None]:
    """`answers.jsonl#fr` is a file and one of its fields, unless a file has that whole name."""
    file, mark, field = name.rpartition("#")
    if mark and not os.path.exists(Path(name).expanduser()) and os.path.isfile(Path(file).expanduser()):
        return Path(file).expanduser(), field
    return Path(name).expanduser(), None


def is_file(name: str) -> bool:
    """Or a pipe, as from a shell's `<(...)`."""
    path = split_field(name)[0]
    return os.path.exists(path) and not os.path.isdir(path)


def one_line(text: str) -> str:
    """A line break would end the line in a file, so it becomes a space."""
    return " ".join(part.strip() for part in text.split("\n") if part.strip()) if "\n" in text else text.rstrip()


@dataclass
class Text:
    name: str
    lines: list[str]
    is_file: bool = False
    ids: list[str] | None = None  # of its lines, if it is JSON that has them
    unreadable: list[int] = field(default_factory=list)  # lines whose record is broken, or lacks the field
    over_long: list[int] = field(default_factory=list)  # lines that were cut at the limit

    @classmethod
    def read(cls, given: Given, name: str = "", others: Sequence["Text"] = (), is_output: bool = False) -> "Text":
        """As it is, so that a score is sacreBLEU's. `name` is for a list, which has none of its own.

        Of a JSON file's fields, it is not one that repeats one of the `others`. A bad line is refused, except in an
        output, where it is a finding about the system.
        """
        text = (
            cls._of_file(os.fspath(given), others)
            if isinstance(given, str | os.PathLike)
            else cls._of_lines(given, name)
        )
        text.over_long = [number for number, line in enumerate(text.lines, 1) if len(line) > MAX_LINE]
        if text.over_long and not is_output:
            raise OnevectorError(
                f"{text.name}, line {text.over_long[0]}: longer than the limit of {MAX_LINE:,} characters. "
                "Split it into shorter lines."
            )
        if text.unreadable and not is_output:
            raise OnevectorError(
                f"{text.name}, record {text.unreadable[0]}: it is broken, or has no text there. Mend it."
            )
        text.lines = [one_line(line[:MAX_LINE]) for line in text.lines]
        return text

    @classmethod
    def _of_lines(cls, given: Iterable[str], name: str) -> "Text":
        lines = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(line, str) for line in lines):
            raise OnevectorError(f"{name} must be a file or a list of strings, one for each sentence.")
        return cls(name, lines)

    @classmethod
    def _of_file(cls, name: str, others: Sequence["Text"]) -> "Text":
        path, asked = split_field(name)
        lines = list(read_sentences(path, MAX_LINE, keep_long=True))
        if len(lines) == 1 and len(lines[0]) > MAX_LINE and lines[0].startswith(("{", "[")):
            with open_text(path) as stream:
                lines = [stream.read(_MOST_JSON).lstrip("\ufeff")]
        columns = read_columns(path, lines)
        if columns is None:
            if asked is not None:
                raise OnevectorError(f"{path} is not JSON, so it has no field '{asked}'. Name the file alone.")
            return cls(name, lines, is_file=True)
        chosen = choose_field(path, columns, asked, [other.lines for other in others])
        if chosen and asked is None:
            log.info(f"{path}: reading the field '{chosen}'.")
        texts, ids = columns[chosen]
        unreadable = [number for number, text in enumerate(texts, 1) if text is None]
        whole_characters = [(text or "").encode(errors="replace").decode() for text in texts]  # JSON can hold halves
        return cls(name, whole_characters, is_file=True, ids=ids, unreadable=unreadable)

    def refuse_columns(self) -> None:
        filled = [line for line in self.lines if line]
        if self.is_file and 2 * sum("\t" in line.strip() for line in filled) > len(filled):
            raise OnevectorError(
                f"{self.name}: most lines hold a tab, so it seems to have several columns. Save each as a file of "
                "its own (cut -f1, cut -f2), and give --reference once for each reference."
            )

    @property
    def filled(self) -> int:
        """The number of its last line that is not blank."""
        return max((number for number, line in enumerate(self.lines, 1) if line), default=0)

    def follow_ids_of(self, other: "Text") -> None:
        """Put its lines in the other's order, if both have the same ids. An API may answer in any order."""
        if self.ids and other.ids and self.ids != other.ids and set(self.ids) == set(other.ids):
            by_id = dict(zip(self.ids, self.lines, strict=True))
            self.lines = [by_id[line_id] for line_id in other.ids]
            self.ids = other.ids

    def fit_to(self, other: "Text") -> None:
        """An empty line is an empty sentence, unless it is past the other's last one."""
        wanted = len(other.lines)
        if self.filled > wanted or len(self.lines) < wanted:
            raise unequal_lines(self.name, max(self.filled, min(len(self.lines), wanted)), other.name, wanted)
        del self.lines[wanted:]
