"""A test or validation set that a corpus brings. No filter touches it, so that its scores compare with others'."""

from pathlib import Path
from typing import NamedTuple

from onevector.config.schema import DataConfig, OtherTest
from onevector.data.sources.corpus import Stream
from onevector.data.sources.files import open_files
from onevector.data.sources.hub import open_hub
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_SENTENCE, Pair, tidy


class HeldOut(NamedTuple):
    pairs: list[Pair]
    warnings: list[str]


def read_held_out(stream: Stream, data: DataConfig, if_empty: str) -> HeldOut:
    """`if_empty` is the remedy, besides fixing it, for a set with no pair."""
    pairs = []
    for number, (source, target) in enumerate(stream.pairs, 1):
        if max(len(source), len(target)) > MAX_SENTENCE:
            raise OnevectorError(
                f"{stream.origin}, pair {number}: longer than the limit of {MAX_SENTENCE:,} "
                "characters. Split or remove it; onevector never drops held-out sentences itself."
            )
        pairs.append((tidy(source), tidy(target)))
    notes = stream.notes
    if notes.suspects and data.drop_suspects:
        raise OnevectorError(
            f"{notes.suspects[0]} onevector never drops held-out sentences itself, so mend the file. "
            "To score it as it is, set data.drop_suspects=false."
        )
    if not any(source and target for source, target in pairs):
        raise OnevectorError(f"{stream.origin} holds no sentence pair. Fix it, or {if_empty}.")
    warnings = notes.warnings + notes.suspects
    warnings += copies_warning(stream.origin, sum(source == target for source, target in pairs), len(pairs), data)
    warnings += [f"{stream.origin}: {count:,} rows left out as {reason}." for reason, count in notes.dropped.items()]
    return HeldOut(pairs, warnings)


def copies_warning(origin: str, copies: int, pairs: int, data: DataConfig) -> list[str]:
    if data.task == "echo" or copies <= pairs / 2:
        return []
    return [f"{origin}: most pairs have the same text on both sides. Check the files."]


def read_other_test(name: str, test: OtherTest, data: DataConfig) -> HeldOut:
    """The whole of a local file, or the test split of a data set on the Hub."""
    data = data.for_other_test(name, test)
    path = Path(test.path).expanduser()
    if path.is_dir():
        raise OnevectorError(
            f"{data.key('path')}: {path} is a folder. Name a table in it, or one of two line-aligned files."
        )
    corpus = open_files(path, data) if path.exists() else open_hub(data, "test")
    streams = corpus.read()
    return read_held_out(streams.get("test") or streams["train"], data, f"remove {'.'.join(data.section)}")
