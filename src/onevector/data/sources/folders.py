"""Which files of a folder hold which split. If their names and first rows leave doubt, this asks for `data.files`."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from onevector.config.overrides import as_override
from onevector.config.schema import DataConfig
from onevector.data.languages import is_language, names_language
from onevector.data.sources.aligned import SEG_ADVICE
from onevector.data.sources.corpus import SCRIPT_ADVICE, SPLIT_NAMES
from onevector.errors import OnevectorError
from onevector.storage.text import COMPRESSED, read_lines

TABLES = {".parquet", ".arrow", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab"}
_XML = {".xml", ".sgm", ".sgml", ".tmx"}
_NOT_DATA = re.compile(r"readme|licen[sc]e|_about|dataset_|state\.json|metadata|citation|requirements|~\$", re.I)
_MAYBE_HELD_OUT = re.compile(r"(?<!\bla)(?<!con)(?<!pro)tests?(set)?\b|\btst|dev(set)?\b|\b(valid|eval|held)")

Part = tuple[Path, ...]  # one table, or a source file and its target file
Splits = dict[str, list[Part]]
Sampler = Callable[[Part], set[str]]  # gives a part's first sentences, or none if it is no corpus in these languages


def _plain(file: Path) -> Path:
    """In lower case, without a compression suffix."""
    return Path(str(file.with_suffix("") if file.suffix.lower() in COMPRESSED else file).lower())


def suffix_of(file: Path) -> str:
    return _plain(file).suffix


def is_table(file: Path) -> bool:
    """A `.txt` file is one if it has tabs, as Tatoeba's does."""
    lines = islice(filter(str.strip, read_lines(file, keep_long=True)), 20) if suffix_of(file) == ".txt" else ()
    tabs = ["\t" in line.strip() for line in lines]
    return suffix_of(file) in TABLES or 2 * sum(tabs) > len(tabs)


def visible_files(folder: Path) -> list[Path]:
    """The files of a folder and its subfolders, and the folders that lie deeper."""
    found = chain((path for path in folder.glob("*") if not path.is_dir()), folder.glob("*/*"))
    shown = (path for path in found if not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts))
    return sorted(shown, key=lambda path: str(path).lower())


def _stems(file: Path, language: str) -> Iterator[str]:
    """Its folder and name with a `*` for the language's code or name, in each place that has one."""
    name, tag = _plain(file).as_posix().removesuffix(".txt"), re.sub("[-_]", "[-_]", language)
    for word in re.finditer(rf"{tag}(?![^\W\d_])|[^\W\d_]+", name):
        if name.count("/", word.end()) < 2 and (re.fullmatch(tag, word[0]) or names_language(word[0], language)):
            yield f"{name[: word.start()]}*{name[word.end() :]}"


def aligned_pairs(files: list[Path], data: DataConfig) -> list[Part]:
    """Each source file with a file whose name differs only in its language."""
    texts = [file for file in files if suffix_of(file) not in {*TABLES, *_XML, ".py", ".md"}]
    targets = [(stem, file) for file in texts for stem in _stems(file, data.target_lang)]
    sources = [(stem, file) for file in texts for stem in _stems(file, data.source_lang)]
    pairs = ((source, target) for stem, source in sources for other, target in targets if stem == other)
    return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1] and not all(map(is_table, pair))]


def _parts(files: list[Path], data: DataConfig, sample: Sampler) -> list[Part]:
    parts = aligned_pairs(files, data)
    for file in (file for file in files if file not in chain(*parts)):
        sides = (data.source_lang, data.target_lang)
        is_source, is_target = (any(stem[-1] == "*" for stem in _stems(file, language)) for language in sides)
        if is_table(file) or (suffix_of(file) == ".txt" and sample((file,))) or (data.task == "echo" and is_source):
            parts.append((file,))
        elif (is_source or is_target) and data.task != "echo":
            raise OnevectorError(
                f"{file} has no partner in '{sides[is_source]}'. Add one beside it, set data.source_lang and "
                "data.target_lang to the languages that are there, or set data.files."
            )
    return parts


def _of_another_pair(name: str, data: DataConfig) -> bool:
    languages = data.source_lang, data.target_lang
    for language in languages:  # so that `en-pt-br` holds no pair `pt-br`
        name = re.sub(re.sub("[-_]", "[-_]", language), re.split("[-_]", language)[0], name)
    for pair in re.findall(r"(?<![a-z])(?=([a-z]{2,3})-([a-z]{2,3})(?![a-z]))", name):
        ours = {side for word in pair for side, language in enumerate(languages) if names_language(word, language)}
        known = [word not in SPLIT_NAMES and is_language(word) for word in pair]
        if len(ours) < 2 and (all(known) or (any(known) and len("".join(pair)) == 4)):
            return True
    return False


def find_splits(folder: Path, data: DataConfig, sample: Sampler) -> tuple[Splits, list[str]]:
    """The splits, and warnings about how they were chosen."""
    names = {file: _plain(file.relative_to(folder)).as_posix() for file in visible_files(folder) if file.is_file()}
    files = [file for file in names if not _NOT_DATA.match(file.name) and not _of_another_pair(names[file], data)]
    warnings = [f"{file.name} is XML, which is not read. {SEG_ADVICE}" for file in files if suffix_of(file) in _XML][:1]
    words = {part: re.findall(r"[a-z]+|\(\d+\)", names[part[0]]) for part in _parts(files, data, sample)}
    if len(words) == 1 and len({*chain(*words.values())} - {data.source_lang, data.target_lang}) > 2:
        return {"train": list(words)}, warnings  # such as web-dev-forum.tsv, whose name only happens to hold a split's
    kinds = {part: _kind(own) for part, own in words.items()}
    if is_guess := "train" not in kinds.values():  # then the unnamed are, except kinds of file that hold no pairs
        unnamed = [part for part in words if not kinds[part]]
        sound = {suffix_of(part[0]) for part in unnamed[:50] if sample(part)}
        kinds |= {part: "train" for part in unnamed if suffix_of(part[0]) in sound or not sound}

    splits: Splits = {"train": [], "validation": [], "test": []}
    spare = [part for part in words if kinds[part] not in splits]
    unsure = [part for part in spare if kinds[part] == "?"]
    doubts = [f"{part[0]} may be a test set, and no file is named train." for part in unsure if is_guess]
    for part in sorted((part for part in words if part not in spare), key=lambda part: len(words[part])):
        own = splits[kinds[part]]
        # A copy adds a word to the name, or starts with the same sentences.
        twins = [other for other in own[:20] if set(words[other]) < set(words[part]) or _overlap(sample, part, other)]
        doubts += [f"{twin[0]} and {part[0]} may be two copies of the same text." for twin in twins]
        own += [] if twins else [part]
    setting = _setting(splits, unsure, folder)
    if doubts:
        raise OnevectorError(f"{doubts[0]} Name the splits outright. Check this setting, and add it: {setting}")
    if not splits["train"] and any(file.suffix == ".py" for file in files) and not words:
        raise OnevectorError(f"{folder} {SCRIPT_ADVICE}")
    if not splits["train"]:
        raise OnevectorError(
            f"{folder} holds no training data. Use Parquet, JSON, CSV or TSV, or line-aligned text named like "
            f"train.{data.source_lang} and train.{data.target_lang}, or name the files in data.files. For a zip or "
            "tar archive, set data.path to the archive itself."
        )
    for split in (split for split, own in splits.items() if len({tuple(words[part]) for part in own}) > 1):
        warnings.append(f"The {split} split joins parts with unlike names. To choose them yourself, edit {setting}")
    if spare:
        unread = ", ".join(part[0].name for part in spare[:5])
        warnings.append(f"Not read, as they name no split or hold no pairs: {unread}. To use them, edit {setting}")
    return {split: sorted(own, key=list(words).index) for split, own in splits.items() if own}, warnings


def _kind(words: list[str]) -> str:
    """The split that a name gives, or "?" if it only hints at a test set."""
    hint = "?" if _MAYBE_HELD_OUT.search(" ".join(words)) else ""
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), hint)


def _overlap(sample: Sampler, first: Part, second: Part) -> bool:
    return 2 * len(sample(first) & sample(second)) > max(1, min(len(sample(first)), len(sample(second))))


def _setting(splits: Splits, unsure: list[Part], folder: Path) -> str:
    """A likely `data.files`, with no likely test set under `train`."""
    named: dict[str, list] = {"train": [["SOURCE", "TARGET"]]}
    for split in ("train", "test", "validation"):
        if parts := splits[split] or ([unsure.pop()] if unsure and split != "train" else []):
            names = [[file.relative_to(folder).as_posix() for file in part] for part in parts]
            named[split] = [own if len(own) == 2 else own[0] for own in names]
    return as_override(["data", "files"], named)
