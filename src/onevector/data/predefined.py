"""Held-out sentences that come as they are: a corpus's predefined splits, and other test sets."""

import re
from pathlib import Path

from onevector.config.schema import DataConfig, OtherTest
from onevector.data.checks import AlignmentCheck
from onevector.data.sources.corpus import Stream
from onevector.data.sources.files import open_files
from onevector.data.sources.hub import hub_test_split
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_SENTENCE, Pair, tidy


def read_predefined(stream: Stream, if_empty: str, echo: bool) -> tuple[list[Pair], list[str]]:
    """The pairs, which no filter touches, and any warnings about them."""
    pairs, check = [], AlignmentCheck(stream.origin, may_be_equal=echo)
    for number, (source, target) in enumerate(stream.pairs, 1):
        if max(len(source), len(target)) > MAX_SENTENCE:
            raise OnevectorError(
                f"{stream.origin}, pair {number}: longer than the limit of {MAX_SENTENCE:,} "
                "characters. Split or remove it; onevector never drops held-out sentences itself."
            )
        pairs.append((tidy(source), tidy(source if echo else target)))
        check.add(pairs[-1])
    if not any(all(pair) for pair in pairs):
        raise OnevectorError(f"{stream.origin} holds no sentence pair. {if_empty}")
    dropped = [f"{stream.origin}: {count:,} rows left out as {why}." for why, count in stream.notes.dropped.items()]
    return pairs, stream.notes.warnings + dropped + check.warnings()


def read_other_test(name: str, test: OtherTest, data: DataConfig) -> tuple[list[Pair], list[str]]:
    """The whole of a local file, or the test split of a data set on the Hub."""
    key, path = f"evaluate.other_tests.{name}", Path(test.path).expanduser()
    if path.is_dir():
        raise OnevectorError(f"{key}.path: {path} is a folder. Name a table in it, or one of two line-aligned files.")
    data = data.model_copy(update=test.model_dump(exclude={"note"}) | {"files": None, "max_pairs": None})
    try:
        streams = open_files(path, data).read() if path.exists() else {"test": hub_test_split(data)}
        stream = streams.get("test") or streams["train"]
        return read_predefined(stream, f"Fix it, or remove {key}.", data.task == "echo")
    except OnevectorError as error:
        # The readers' remedies name the keys of the training data.
        message = re.sub(r"(?<!\S)data(?=\.(path|columns|hub_config)\b(?!\.\w))", lambda _: key, str(error))
        raise OnevectorError(message) from error
