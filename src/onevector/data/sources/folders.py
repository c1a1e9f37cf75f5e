"""Which files of a folder hold which split. If their names and first rows leave doubt, this asks for `data.files`."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from onevector.config.overrides import as_override
from onevector.config.schema import DataConfig
from onevector.data.sources import names
from onevector.data.sources.aligned import SEG_ADVICE
from onevector.data.sources.corpus import SCRIPT_ADVICE
from onevector.data.sources.names import MAYBE_TEST, CorpusFiles, suffix_of
from onevector.errors import OnevectorError

_MOST_TRIED = 50  # unnamed parts, to learn which kinds of file hold pairs
_MOST_COMPARED = 20  # earlier parts, of which one might be a copy. With all, time would grow with the square.

Splits = dict[str, list[CorpusFiles]]


class Glimpse(NamedTuple):
    """Of a part's first rows."""

    sentences: set[str]  # none if it is no corpus in these languages
    is_clearly_ours: bool  # both sides are recognised as the declared languages


Glance = Callable[[CorpusFiles], Glimpse]


def visible_files(folder: Path) -> list[Path]:
    """The files of a folder and its subfolders, and the folders that lie deeper."""
    found = chain((path for path in folder.glob("*") if not path.is_dir()), folder.glob("*/*"))
    depth = len(folder.parts)
    shown = (path for path in found if not any(part.startswith((".", "__")) for part in path.parts[depth:]))
    return sorted(shown, key=lambda path: str(path).lower())


class FolderReading:
    """One guess at a folder's splits. Its `warnings` say how it was made."""

    def __init__(self, folder: Path, data: DataConfig, glance: Glance):
        self.folder = folder
        self.data = data
        self.glance = glance
        self.warnings: list[str] = []
        self.files = [file for file in visible_files(folder) if file.is_file() and self._may_be_ours(file)]
        self.words = {part: names.words_in(part[0].relative_to(folder)) for part in self._parts()}

    def _may_be_ours(self, file: Path) -> bool:
        if not names.is_data(file):
            return False
        if not names.is_of_another_pair(file.relative_to(self.folder), self.data):
            return True
        # `my-en` need not mean Burmese, so the content has the last word.
        return names.is_table(file) and self.glance((file,)).is_clearly_ours

    def _parts(self) -> list[CorpusFiles]:
        parts = names.aligned_pairs(self.files, self.data)
        paired = set(chain(*parts))
        is_echo = self.data.task == "echo"
        for file in self.files:
            if file in paired:
                continue
            side = names.side_at_the_end(file, self.data)
            is_plain_table = suffix_of(file) == ".txt" and self.glance((file,)).sentences
            if names.is_table(file) or is_plain_table or (is_echo and side == 0):
                parts.append((file,))
            elif side is not None and not is_echo:
                raise OnevectorError(
                    f"{file} has no partner in '{self.data.languages[1 - side]}'. Add one beside it, set "
                    "data.source_lang and data.target_lang to the languages that are there, or set data.files."
                )
        return parts

    def splits(self) -> Splits:
        if xml := [file for file in self.files if suffix_of(file) in names.XML]:
            self.warnings.append(f"{xml[0].name} is XML, which is not read. {SEG_ADVICE}")
        if self._is_one_wordy_name():
            return {"train": list(self.words)}
        named = {part: names.split_named(words) for part, words in self.words.items()}
        has_named_train = "train" in named.values()
        if not has_named_train:
            named |= dict.fromkeys(self._holding_pairs([part for part in named if named[part] is None]), "train")

        splits: Splits = {split: [] for split in ("train", "validation", "test")}
        unread = [part for part in named if named[part] not in splits]
        maybe_tests = [part for part in unread if named[part] == MAYBE_TEST]
        doubts = [f"{part[0]} may be a test set, and no file is named train." for part in maybe_tests]
        doubts = [] if has_named_train else doubts
        for split, parts in splits.items():
            doubts += self._add_all_but_copies(parts, [part for part in named if named[part] == split])

        setting = self._setting(splits, maybe_tests)
        if doubts:
            raise OnevectorError(f"{doubts[0]} Name the splits outright. Check this setting, and add it: {setting}")
        if not splits["train"]:
            raise self._no_training_data()
        for split, parts in splits.items():
            if len({tuple(self.words[part]) for part in parts}) > 1:
                self.warnings.append(
                    f"The {split} split joins parts with unlike names. To choose them yourself, edit {setting}"
                )
        if unread:
            listed = ", ".join(part[0].name for part in unread[:5])
            self.warnings.append(
                f"Not read, as they name no split or hold no pairs: {listed}. To use them, edit {setting}"
            )
        order = {part: place for place, part in enumerate(self.words)}
        return {split: sorted(parts, key=order.__getitem__) for split, parts in splits.items() if parts}

    def _is_one_wordy_name(self) -> bool:
        """Such as web-dev-forum.tsv, whose name only happens to hold a split's."""
        if len(self.words) != 1:
            return False
        (words,) = self.words.values()
        return len(set(words) - {self.data.source_lang, self.data.target_lang}) > 2

    def _holding_pairs(self, unnamed: list[CorpusFiles]) -> list[CorpusFiles]:
        """Without kinds of file that hold none, such as a stats.json beside text files."""
        sound = {suffix_of(part[0]) for part in unnamed[:_MOST_TRIED] if self.glance(part).sentences}
        return [part for part in unnamed if not sound or suffix_of(part[0]) in sound]

    def _add_all_but_copies(self, chosen: list[CorpusFiles], parts: list[CorpusFiles]) -> list[str]:
        """Returns a doubt for each copy."""
        doubts = []
        for part in sorted(parts, key=lambda part: len(self.words[part])):
            original = next((other for other in chosen[:_MOST_COMPARED] if self._is_copy(part, other)), None)
            if original:
                doubts.append(f"{original[0]} and {part[0]} may be two copies of the same text.")
            else:
                chosen.append(part)
        return doubts

    def _is_copy(self, part: CorpusFiles, original: CorpusFiles) -> bool:
        """A copy adds a word to the name, as train.tok.en does, or starts with the same sentences."""
        if set(self.words[original]) < set(self.words[part]):
            return True
        ours, theirs = self.glance(part).sentences, self.glance(original).sentences
        return 2 * len(ours & theirs) > max(1, min(len(ours), len(theirs)))

    def _no_training_data(self) -> OnevectorError:
        if not self.words and any(file.suffix == ".py" for file in self.files):
            return OnevectorError(f"{self.folder} {SCRIPT_ADVICE}")
        return OnevectorError(
            f"{self.folder} holds no training data. Use Parquet, JSON, CSV or TSV, or line-aligned text named like "
            f"train.{self.data.source_lang} and train.{self.data.target_lang}, or name the files in data.files. "
            "For a zip or tar archive, set data.path to the archive itself."
        )

    def _setting(self, splits: Splits, maybe_tests: list[CorpusFiles]) -> str:
        """A likely `data.files`, with no likely test set under `train`."""
        spare = list(maybe_tests)
        setting: dict[str, list] = {"train": [["SOURCE", "TARGET"]]}
        for split in ("train", "test", "validation"):
            parts = splits[split]
            if not parts and spare and split != "train":
                parts = [spare.pop()]
            if parts:
                paths = [[file.relative_to(self.folder).as_posix() for file in part] for part in parts]
                setting[split] = [pair if len(pair) == 2 else pair[0] for pair in paths]
        return as_override(["data", "files"], setting)
