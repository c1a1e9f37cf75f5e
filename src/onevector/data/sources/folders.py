"""Which files of a folder hold which split. Where their names leave doubt, this asks for `data.files`."""

import os
import re
from itertools import chain, combinations, islice
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.config.tree import as_override
from onevector.data.languages import is_language, names_language
from onevector.data.sources.corpus import SCRIPT_ADVICE, SEG_ADVICE, SPLIT_NAMES
from onevector.errors import OnevectorError
from onevector.storage.text import COMPRESSED, read_lines

_TABLES = {".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab", ".txt"}
_NOT_DATA = re.compile(r"readme|licen[sc]e|_about|dataset_|state\.json|metadata|citation|~\$")
# These two never decide what is read. They only make onevector ask.
_MAYBE_HELD_OUT = re.compile(r"(?<!\bla)(?<!con)(?<!pro)tests?(set)?\b|\btst|dev(set)?\b|\b(valid|eval|held)")
_MAYBE_A_COPY = re.compile("tok|tokenized|bpe|spm?|tc|lc|norm|clean|raw|old|bak|backup|copy")
_XML = {".xml", ".sgm", ".sgml", ".tmx"}

Part = tuple[Path, ...]  # one table, or a source file and its target file
Splits = dict[str, list[Part]]


def _plain_name(file: Path) -> str:
    """The name in lower case, without a compression suffix."""
    return (file.stem if file.suffix.lower() in COMPRESSED else file.name).lower()


def suffix_of(file: Path) -> str:
    return Path(_plain_name(file)).suffix


def is_table(file: Path) -> bool:
    return suffix_of(file) in _TABLES


def visible_files(folder: Path) -> list[Path]:
    """The files of a folder and its subfolders, and the folders that lie deeper."""
    found = chain((path for path in folder.glob("*") if not path.is_dir()), folder.glob("*/*"))
    shown = (path for path in found if not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts))
    return sorted(shown, key=lambda path: str(path).lower())


def _tag(language: str) -> str:
    return "[-_]".join(map(re.escape, re.split("[-_]", language)))


def _parts(files: list[Path], data: DataConfig) -> tuple[list[Part], list[Part]]:
    """Pair up the line-aligned files; the others are tables, or none of our business.

    The second list has the pairs whose languages are not at the end of their names, as in `en.train` and `fr.train`.
    """
    languages = (data.source_lang, data.target_lang)
    sides: list[dict[tuple[Path, str], Path]] = [{}, {}]
    rest = []
    for file in files:
        name = _plain_name(file)
        matches = [re.fullmatch(rf"(.*[._-]|){_tag(language)}(?:\.txt)?", name) for language in languages]
        if not any(matches):
            rest.append(file)
            continue
        side, stem = min(((side, match[1]) for side, match in enumerate(matches) if match), key=lambda m: len(m[1]))
        if (other := sides[side].setdefault((file.parent, stem), file)) != file:
            raise OnevectorError(
                f"{other} and {file} may be two copies of the same text. Move one away, or name the files in "
                "data.files."
            )
    for own, partners, language in zip(sides, sides[::-1], languages[::-1], strict=True):
        for key in sorted(own.keys() - partners.keys()):
            if is_table(own[key]) and has_tabs(own[key]):  # such as Tatoeba's fra.txt, which holds both sides
                rest.append(own.pop(key))
                continue
            if data.task != "echo":
                raise OnevectorError(
                    f"{own[key]} has no partner in '{language}'. Add {key[1]}{language} beside it, set "
                    "data.source_lang and data.target_lang to the languages that are there, or set data.files."
                )
    if data.task == "echo":
        return [(file,) for file in [*sides[0].values(), *rest] if file not in rest or _is_our_table(file)], []
    source, by_name = rf"(?<![a-z]){_tag(languages[0])}(?![a-z])", {(f.parent, f.name.lower()): f for f in rest}
    twins = [(file, by_name.get((file.parent, re.sub(source, languages[1], file.name.lower())))) for file in rest]
    odd: list[Part] = [(file, twin) for file, twin in twins if twin and twin != file]
    tables = [(file,) for file in sorted(rest, key=files.index) if _is_our_table(file) and file not in chain(*odd)]
    return [*((sides[0][key], sides[1][key]) for key in sides[0]), *tables], odd


def has_tabs(file: Path) -> bool:
    return any("\t" in line for line in islice(read_lines(file, keep_long=True), 3))


def _is_our_table(file: Path) -> bool:
    """Not one side of another language pair, such as `train.de.txt`."""
    match = re.search(r"[._]([a-z]{2,3})\.txt$", _plain_name(file))
    word = match[1] if match and match[1] not in SPLIT_NAMES and not _MAYBE_A_COPY.fullmatch(match[1]) else ""
    return is_table(file) and not (word and is_language(word) and not has_tabs(file))


def _of_another_pair(relative: Path, data: DataConfig) -> bool:
    languages, name = (data.source_lang, data.target_lang), relative.as_posix().lower()
    for language in languages:  # so that `en-pt-br` holds no pair `pt-br`
        name = re.sub(rf"(?<![a-z]){_tag(language)}(?![a-z])", re.split("[-_]", language)[0], name)
    for pair in re.findall(r"(?<![a-z])(?=([a-z]{2,3})-([a-z]{2,3})(?![a-z]))", name):
        ours = {side for word in pair for side, language in enumerate(languages) if names_language(word, language)}
        known = [word not in SPLIT_NAMES and is_language(word) for word in pair]
        if len(ours) < 2 and (all(known) or (any(known) and len("".join(pair)) == 4)):
            return True
    return False


def parts_of_file(file: Path, data: DataConfig) -> list[Part]:
    """A table, or one of two line-aligned files."""
    ending = "|".join(_tag(language) for language in (data.source_lang, data.target_lang))
    stems = {path: re.sub(rf"(?<![a-z])({ending})(\.txt)?$", "*", _plain_name(path)) for path in file.parent.iterdir()}
    family = sorted(path for path, stem in stems.items() if "*" in stem and stem == stems.get(file))
    if parts := _parts(family or [file], data)[0] or ([(file,)] if is_table(file) or data.task == "echo" else []):
        return parts
    if file.suffix.lower() == ".py":
        raise OnevectorError(f"{file} {SCRIPT_ADVICE}")
    raise OnevectorError(f"{file} is not a kind of file that onevector reads. {_formats(data)}")


def _formats(data: DataConfig) -> str:
    return (
        f"Use Parquet, JSON, CSV or TSV, or line-aligned text named like train.{data.source_lang} and "
        f"train.{data.target_lang}; or name a folder's files outright, as in 'data.files.train=[[SOURCE, TARGET]]'. "
        "For a zip or tar archive, set data.path to the archive itself."
    )


def _words(part: Part, folder: Path) -> list[str]:
    return re.findall("[a-z]+", part[0].relative_to(folder).with_name(_plain_name(part[0])).as_posix().lower())


def _split_of(part: Part, folder: Path) -> str | None:
    return next((SPLIT_NAMES[word] for word in reversed(_words(part, folder)) if word in SPLIT_NAMES), None)


def _may_be_held_out(part: Part, folder: Path) -> bool:
    return bool(_MAYBE_HELD_OUT.search(" ".join(_words(part, folder))))


def _may_be_copies(first: Part, second: Part, folder: Path) -> bool:
    """Shards differ in their numbers, and corpora in their names. A copy adds a word, or changes the format."""
    ours, theirs = set(_words(first, folder)), set(_words(second, folder))
    unnumbered = {re.sub(r" ?\(\d+\)", "", os.fspath(p[0].with_name(_plain_name(p[0])))) for p in (first, second)}
    formats = {suffix_of(part[0]) for part in (first, second)}
    return (
        ours < theirs
        or theirs < ours
        or any(map(_MAYBE_A_COPY.fullmatch, ours ^ theirs))
        or len(formats) > 1
        or len(unnumbered) == 1
    )


def find_splits(folder: Path, data: DataConfig) -> tuple[Splits, list[str]]:
    """The splits, and warnings about how they were chosen."""
    files = [
        file
        for file in visible_files(folder)
        if file.is_file()
        and not _NOT_DATA.match(file.name.lower())
        and not _of_another_pair(file.relative_to(folder), data)
    ]
    parts, odd = _parts(files, data)
    warnings = [f"{file.name} is XML, which is not read. {SEG_ADVICE}" for file in files if suffix_of(file) in _XML][:1]
    odd = [part for part in odd if suffix_of(part[0]) not in _XML]
    if len(parts) == 1 and not odd and len(set(_words(parts[0], folder)) - {data.source_lang, data.target_lang}) > 2:
        return {"train": parts}, warnings  # such as web-dev-forum.tsv, whose name only happens to hold a split's
    splits: Splits = {}
    for part in parts:
        splits.setdefault(_split_of(part, folder) or "", []).append(part)
    unnamed, setting = splits.pop("", []), _setting(parts + odd, folder)

    def ask(doubt: str) -> OnevectorError:
        return OnevectorError(f"{doubt} Name the splits outright. Check this setting, and add it: {setting}")

    if "train" not in splits:
        for part in unnamed:
            if _may_be_held_out(part, folder):
                raise ask(f"No file in {folder} is named train, and {part[0].name} may be a test set.")
        if odd and not unnamed:
            raise ask(f"{odd[0][0]} and {odd[0][1].name} seem to be line-aligned, but do not end in their languages.")
        if not unnamed:
            only_script = not splits and any(file.suffix == ".py" for file in files)
            raise OnevectorError(
                f"{folder} {SCRIPT_ADVICE if only_script else f'holds no training data. {_formats(data)}'}"
            )
        splits["train"], unnamed = unnamed, []
    for split, own in splits.items():
        for first, second in combinations(own[:50], 2):
            if _may_be_copies(first, second, folder):
                raise ask(f"{first[0]} and {second[0]} may be two copies of the same text.")
        if len({tuple(_words(part, folder)) for part in own}) > 1:
            warnings.append(
                f"The {split} split joins {len(own)} parts with unlike names. To choose them yourself, set {setting}"
            )
    if spare := unnamed + odd:
        names = ", ".join(part[0].name for part in spare[:5])
        warnings.append(
            f"Not read, as their names give no split or language: {names}. To use them, check and set {setting}"
        )
    return splits, warnings


def _setting(parts: list[Part], folder: Path) -> str:
    """A likely `data.files`, for the user to check: the plainest copies, and no likely test set under `train`."""
    splits: Splits = {"train": [], "validation": [], "test": []}
    for part in sorted(parts, key=lambda part: len(_words(part, folder))):
        if split := _split_of(part, folder) or ("" if _may_be_held_out(part, folder) else "train"):
            is_copy = any(_may_be_copies(part, other, folder) for other in splits[split][:50])
            splits[split] += [] if is_copy else [part]
    unsure = [part for part in parts if not _split_of(part, folder) and _may_be_held_out(part, folder)]
    for split in ("test", "validation"):
        splits[split] = splits[split] or [unsure.pop()] if unsure else splits[split]

    def entry(part: Part) -> str | list[str]:
        names = [file.relative_to(folder).as_posix() for file in part]
        return names if len(names) == 2 else names[0]

    named = {split: [entry(part) for part in own] for split, own in splits.items() if own}
    return as_override(["data", "files"], {"train": [["SOURCE", "TARGET"]]} | named)
