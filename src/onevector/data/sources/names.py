"""What a file's name says: its format, its language, its split, and whether it is data at all."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import langcodes

from onevector.config.schema import DataConfig
from onevector.data.languages import is_language, names_language
from onevector.data.sources.corpus import SPLIT_NAMES
from onevector.storage.text import COMPRESSED, read_lines

TABLES = {".parquet", ".arrow", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab"}
XML = {".xml", ".sgm", ".sgml", ".tmx"}
MAYBE_TEST = "?"  # in place of a split, for a name that only hints at one

# What comes with a corpus, and Excel's lock files.
_NOT_DATA = re.compile(
    r"readme|~\$|(licen[sc]e|_about|metadata|citation|requirements)\b|(dataset_(infos?|dict)|state)\.json", re.I
)
_SPLIT_WORD = re.compile(rf"({'|'.join(SPLIT_NAMES)})(ing)?(set|data|dataset|split|corpus|pairs)?")
# As in newstest2014 or tst2013, but not in latest, contest or protest.
_HINT_OF_A_TEST = re.compile(r"(?<!\bla)(?<!con)(?<!pro)tests?(set)?\b|\btst|dev(set)?\b|\b(valid|eval|held)")

CorpusFiles = tuple[Path, ...]  # one table, or a source file and its target file


def _without_compression(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSED else file


def suffix_of(file: Path) -> str:
    return _without_compression(file).suffix.lower()


def is_table(file: Path) -> bool:
    """A `.txt` file is one if it has tabs, as Tatoeba's does."""
    if suffix_of(file) != ".txt":
        return suffix_of(file) in TABLES
    first_lines = list(islice(filter(str.strip, read_lines(file, keep_long=True)), 20))
    return 2 * sum("\t" in line.strip() for line in first_lines) > len(first_lines)


def is_data(file: Path) -> bool:
    return not _NOT_DATA.match(file.name)


def words_in(name: Path) -> list[str]:
    """Of a path inside the corpus. A copy's `(1)` counts as one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", _without_compression(name).as_posix())
    return re.findall(r"[a-z]+|\(\d+\)", spaced.lower())


def split_named(words: list[str]) -> str | None:
    """The split that the last such word gives, or MAYBE_TEST."""
    for word in reversed(words):
        if found := _SPLIT_WORD.fullmatch(word):
            return SPLIT_NAMES[found[1]]
    return MAYBE_TEST if _HINT_OF_A_TEST.search(" ".join(words)) else None


def _either_joiner(language: str) -> str:
    """A pattern for a code that may be written with `-` or `_`."""
    return re.sub("[-_]", "[-_]", language)


def _stems(file: Path, language: str, other_language: str) -> Iterator[str]:
    """Its folder and name with a `*` for the language's code or name, in each place that has one."""
    above = file.parent.parent.as_posix()
    name = f"{file.parent.name}/{_without_compression(file).name}".lower().removesuffix(".txt")
    tag = _either_joiner(language)
    is_one_language = names_language(other_language, language)  # as with pt-BR and pt, which only their tags tell apart
    for word in re.finditer(rf"{tag}(?![^\W\d_])|[^\W\d_]+", name):
        if not (re.fullmatch(tag, word[0]) or (names_language(word[0], language) and not is_one_language)):
            continue
        before, after = name[: word.start()], name[word.end() :]
        yield f"{above}/{before}*{after}"
        # A region or script may follow, as in en-US. In en-fr, that is the other language.
        variety = re.match(r"[-_]([a-z]{2}|[a-z]{4})\b", after)
        if not variety or is_one_language or names_language(variety[1], other_language):
            continue
        if langcodes.tag_is_valid(f"und-{variety[1]}"):
            yield f"{above}/{before}*{after[variety.end() :]}"


def _stems_by_side(file: Path, data: DataConfig) -> tuple[list[str], list[str]]:
    source, target = data.source_lang, data.target_lang
    return list(_stems(file, source, target)), list(_stems(file, target, source))


def side_at_the_end(file: Path, data: DataConfig) -> int | None:
    """0 if its name ends in the source's language, as train.en does, and 1 if in the target's."""
    for side, stems in enumerate(_stems_by_side(file, data)):
        if any(stem.endswith("*") for stem in stems):
            return side
    return None


def aligned_pairs(files: list[Path], data: DataConfig) -> list[CorpusFiles]:
    """Each source file with a file whose name differs only in its language."""
    texts = [file for file in files if suffix_of(file) not in {*TABLES, *XML, ".py", ".md"}]
    stems = {file: _stems_by_side(file, data) for file in texts}
    targets_by_stem = defaultdict(list)
    for file, (_, target_stems) in stems.items():
        for stem in target_stems:
            targets_by_stem[stem].append(file)
    pairs = dict.fromkeys(
        (source, target)
        for source, (source_stems, _) in stems.items()
        for stem in source_stems
        for target in targets_by_stem[stem]
    )
    return [pair for pair in pairs if pair[0] != pair[1] and not all(map(is_table, pair))]


def is_of_another_pair(name: Path, data: DataConfig) -> bool:
    """Whether a path inside the corpus names a pair of languages, as `de-en/train.tsv` does, and never ours."""
    text = re.sub(r"(?<=[a-z]{2})-[A-Z]{2}\b", "", _without_compression(name).as_posix()).lower()  # a region
    if suffix_of(name) not in TABLES:  # one side's file ends in one language
        text = re.sub(r"(\.[a-z]{2,3})-[a-z]{2}(\.txt)?$", r"\1", text)
    text = text.replace("-to-", "-")
    ours = data.source_lang, data.target_lang
    for language in ours:  # so that `en-pt-br` holds no pair `pt-br`
        text = re.sub(_either_joiner(language), re.split("[-_]", language)[0], text)
    names_another = False
    for pair in re.findall(r"(?<![a-z])(?=([a-z]{2,3})-([a-z]{2,3})(?![a-z]))", text):
        if all(any(names_language(word, language) for word in pair) for language in ours):
            return False
        known = [word not in SPLIT_NAMES and is_language(word) for word in pair]
        # With two letters each, one known code is enough: the other may be a private one.
        names_another |= all(known) or (any(known) and len("".join(pair)) == 4)
    return names_another
