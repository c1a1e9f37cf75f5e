"""From a corpus to prepared data, in a stream: clean, hold out, learn the tokenizer, encode."""

import json
import math
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from onevector.config.schema import DataConfig, LengthUnit
from onevector.data.checks import SAMPLE, watched
from onevector.data.languages import default_unit, length_of
from onevector.data.prepared import INDEX, MANIFEST, ODD_SOURCES, SOURCE_KEYS, EncodedPair, write_tokens
from onevector.data.sources.corpus import Stream
from onevector.data.splits import HeldOutSelector, joined_rows, source_key
from onevector.data.tokenizer import MARKS, UNKNOWN, UNKNOWN_TEXT, Tokenizer
from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback
from onevector.storage import formats
from onevector.storage.files import file_digest, write_json
from onevector.storage.text import MAX_SENTENCE, Pair, tidy

MAX_TOKENS = 1024  # on either side of a training pair
_HELD_OUT = ("test", "validation")
_TOKENIZER_PAIRS = 200_000
_CHUNK = 5000
_OF_READING = {"path", "cache", "files", "columns", "hub_config", "check", "revision", "max_unpacked_gb"}
_TOO_LONG = f"over {MAX_SENTENCE:,} characters or {MAX_TOKENS:,} tokens"


def read_predefined(stream: Stream, if_empty: str, echo: bool) -> tuple[list[Pair], list[str]]:
    """Held-out pairs, which no filter touches, and any warnings about them."""
    pairs, warnings = [], stream.notes.warnings
    for number, (source, target) in enumerate(watched(stream.pairs, stream.origin, echo, warnings), 1):
        if max(len(source), len(target)) > MAX_SENTENCE:
            raise OnevectorError(
                f"{stream.origin}, pair {number}: longer than the limit of {MAX_SENTENCE:,} "
                "characters. Split or remove it; onevector never drops held-out sentences itself."
            )
        pairs.append((tidy(source), tidy(target)))
    if not any(all(pair) for pair in pairs):
        raise OnevectorError(f"{stream.origin} holds no sentence pair. Fix it, or {if_empty}.")
    dropped = [f"{stream.origin}: {count:,} rows left out as {why}." for why, count in stream.notes.dropped.items()]
    return pairs, warnings + dropped


class Encoding:
    def __init__(self, data: DataConfig, folder: Path, progress: ProgressCallback):
        self.data, self.folder, self.progress = data, folder, progress
        self.unit: LengthUnit = "words"
        self.is_echo = data.task == "echo"
        self.dropped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.rare: Counter[str] = Counter()  # characters of the training text that the vocabulary lacks
        self.joins = 0
        self.usual_ratio = 1.0

    def run(self, streams: dict[str, Stream], tokenizer: Tokenizer | None, reading: dict[str, Any]) -> None:
        pairs = islice(streams["train"].pairs, self.data.max_pairs)
        first = list(islice(pairs, SAMPLE))
        self.unit = self.data.length_unit or default_unit([source[:1000] for source, _ in first])
        streams["train"] = streams["train"]._replace(pairs=chain(first, pairs))
        held_out = {}
        for split in (split for split in _HELD_OUT if split in streams):
            remedy = f"remove it to have a {split} split held out from the training text"
            held_out[split], warnings = read_predefined(streams[split], remedy, self.is_echo)
            self.warnings += warnings
        selector = HeldOutSelector(self.data.held_out, [split for split in _HELD_OUT if split not in held_out])
        # The corpus is read once, into a file: it may be slow to read, and too large to hold.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=self.folder) as spool:
            tested = {source_key(source) for source, _ in chain(*held_out.values()) if self.data.drop_overlap}
            count = self._spool(streams["train"], spool, selector, tested)
            selected = selector.select()
            removed = {source_key(source) for source, _ in chain(*selected.values())}
            self._require_pairs(count and all(selected.values()), count)
            sample = list(self._unspool(spool, removed, stride=-(-count // _TOKENIZER_PAIRS)))
            self.progress(0, None, "learning the vocabulary")
            tokenizer = tokenizer or Tokenizer.learn(sample, self.data.tokenizer)
            self.usual_ratio = self._usual_ratio(sample[:: -(-len(sample) // _CHUNK)], tokenizer)
            del sample
            training = self._unspool(spool, removed)
            write_tokens(self.folder, "train", self._encode_training(training, tokenizer, count), tokenizer)
        index = np.fromfile(self.folder / "train.index", INDEX)
        self._require_pairs(len(index), count)

        held_out |= selected
        self._warn_of_rare_characters(held_out["test"], tokenizer)
        tokenizer.save(self.folder)
        write_tokens(self.folder, "validation", [self._encode(held_out["validation"], tokenizer)], tokenizer)
        lengths = {"train": index["length"]}
        for split in _HELD_OUT[::-1]:
            (self.folder / f"{split}.json").write_text(json.dumps(held_out[split]), encoding="utf-8")
            lengths[split] = np.array([length_of(source, self.unit) for source, _ in held_out[split]])
        manifest = {
            "format": formats.PREPARED.version,
            "corpus": Path(self.data.path).name,
            "settings": self.data.model_dump(mode="json", exclude=_OF_READING),
            "reading": reading,
            "columns": list(dict.fromkeys(text for stream in streams.values() for text in stream.notes.columns)),
            "unit": self.unit,
            "tokenizer": tokenizer.kind,
            "carved": list(selected),
            "splits": {split: _summary(own, streams.get(split)) for split, own in lengths.items()},
            "joins": self.joins,
            "dropped": dict(+self.dropped),
            "warnings": self.warnings,
            "files": {file.name: file_digest(file) for file in sorted(self.folder.iterdir())},
        }
        write_json(self.folder / MANIFEST, manifest)

    def _spool(self, stream: Stream, spool: IO[str], selector: HeldOutSelector, tested: set[int]) -> int:
        count, pairs = 0, watched(stream.pairs, stream.origin, self.is_echo, stream.notes.warnings)
        for number, (source, target) in enumerate(pairs):
            target = source if self.is_echo else target
            if number % _CHUNK == 0:
                self.progress(number, None, f"reading, {number:,} pairs")
            if max(len(source), len(target)) > MAX_SENTENCE:
                self.dropped[_TOO_LONG] += 1
            elif not all(pair := (tidy(source), tidy(target))):
                self.dropped["an empty side"] += 1
            elif tested and source_key(pair[0]) in tested:
                self.dropped["a source that is in the test or validation split"] += 1
            else:
                selector.offer(pair, length_of(pair[0], self.unit))
                spool.write(f"{pair[0]}\t{pair[1]}\n")
                count += 1
        self.warnings += stream.notes.warnings
        self.dropped += stream.notes.dropped
        return count

    def _unspool(self, spool: IO[str], removed: set[int], stride: int = 1) -> Iterator[Pair]:
        spool.seek(0)
        for line in islice(spool, 0, None, stride):
            source, target = line[:-1].split("\t")
            if source_key(source) not in removed:
                yield source, target

    def _encode(self, pairs: list[Pair], tokenizer: Tokenizer) -> list[EncodedPair]:
        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
        lengths = [length_of(source, self.unit) for source in sources]
        return list(zip(tokenizer.source.encode(sources), tokenizer.target.encode(targets), lengths, strict=True))

    def _encode_training(self, pairs: Iterator[Pair], tokenizer: Tokenizer, count: int) -> Iterator[list[EncodedPair]]:
        done, written, rng = 0, 0, random.Random(0)
        while chunk := list(islice(pairs, _CHUNK)):
            encoded = self._encode(chunk, tokenizer)
            rows = [row for row, pair in enumerate(encoded) if self._keep(len(pair[0]), len(pair[1]))]
            with (self.folder / SOURCE_KEYS).open("ab") as keys:
                keys.write(np.array([source_key(chunk[row][0]) for row in rows], "<u8").tobytes())
            if tokenizer.kind == "sentencepiece":
                odd = [text for row in rows if UNKNOWN in encoded[row][0] + encoded[row][1] for text in chunk[row]]
                self.rare.update("".join(tokenizer.source.unknown(odd)))
            joins, kept = joined_rows({row: encoded[row][2] for row in rows}, self.data, rng), list[EncodedPair]()
            with (self.folder / ODD_SOURCES).open("a", encoding="ascii") as file:
                for parts in [[row] for row in rows] + joins:
                    sources, targets, lengths = zip(*(encoded[row] for row in parts), strict=True)
                    ids, text = list(chain(*sources)), " ".join(chunk[row][0] for row in parts)
                    if UNKNOWN in ids or MARKS.search(text):
                        print(json.dumps([written + len(kept), text]), file=file)
                    kept.append((ids, list(chain(*targets)), sum(lengths)))
            yield kept
            done, written, self.joins = done + len(chunk), written + len(kept), self.joins + len(joins)
            self.progress(done, count, "encoding")
        self.dropped["a source that is held out"] = count - done

    def _warn_of_rare_characters(self, test: list[Pair], tokenizer: Tokenizer) -> None:
        if self.rare:
            affected = sum(UNKNOWN in ids for ids in tokenizer.target.encode([reference for _, reference in test]))
            named = " ".join(c if c.isprintable() else f"U+{ord(c):04X}" for c, _ in self.rare.most_common(10))
            self.warnings.append(
                f"The vocabulary lacks {len(self.rare):,} rare characters of the training text, such as {named}. They "
                f"become {UNKNOWN_TEXT} in {self.rare.total():,} places, and in {affected:,} of {len(test):,} test "
                f"references. A new vocabulary keeps them with data.tokenizer.byte_fallback=true."
            )

    def _usual_ratio(self, pairs: list[Pair], tokenizer: Tokenizer) -> float:
        """Target tokens for each source token, which for some languages is far from 1."""
        encoded = self._encode(pairs, tokenizer)
        median = np.median([max(1, len(target)) / max(1, len(source)) for source, target, _ in encoded])
        return 1.5 ** round(math.log(median, 1.5))  # coarse, so that the luck of the sample seldom moves it

    def _keep(self, source_tokens: int, target_tokens: int) -> bool:
        shorter, longer = sorted((source_tokens * self.usual_ratio, target_tokens))
        if max(source_tokens, target_tokens) > MAX_TOKENS:
            self.dropped[_TOO_LONG] += 1
        # The slack spares short pairs, whose ratios swing widely.
        elif self.data.max_ratio and longer + 5 > self.data.max_ratio * (shorter + 5):
            self.dropped["sides of very unequal length (data.max_ratio)"] += 1
        else:
            return True
        return False

    def _require_pairs(self, enough: object, usable: int) -> None:
        if not enough:
            dropped = "; ".join(f"{count:,} for {reason}" for reason, count in (+self.dropped).items())
            raise OnevectorError(
                f"{self.data.path} has too little to train and test on: {usable:,} usable pairs"
                f"{', dropped ' + dropped if dropped else ''}. Add data, or loosen data.max_ratio; only "
                f"sources of up to {self.data.held_out.buckets[-1]} {self.unit} (data.held_out.buckets) "
                "can be held out."
            )


def _summary(lengths: np.ndarray, stream: Stream | None) -> dict[str, Any]:
    sizes = {"shortest": int(lengths.min()), "median": int(np.median(lengths)), "longest": int(lengths.max())}
    return {"origin": stream.origin if stream else "held out from train", "pairs": len(lengths)} | sizes
