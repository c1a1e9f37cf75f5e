"""From a corpus to prepared data, in a stream: clean, hold out, learn the tokenizer, encode."""

import json
import math
import random
import tempfile
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from onevector.config.schema import DataConfig, LengthUnit
from onevector.data.checks import SAMPLE
from onevector.data.held_out import copies_warning, read_held_out
from onevector.data.prepared import INDEX, MANIFEST, ODD_SOURCES, SOURCE_KEYS, EncodedPair, write_tokens
from onevector.data.scripts import default_unit, length_of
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
_TOKENIZER_PAIRS = 200_000  # more would take longer, and hardly change the vocabulary
_CHUNK = 5000  # pairs that are encoded at once
_RATIO_SLACK = 5  # tokens added to each side, to spare short pairs, whose ratios swing widely
# The settings that say where a corpus is and how it is read. Prepared data has no use for them.
_READING_KEYS = {"path", "cache", "files", "columns", "hub_config", "check", "revision", "max_unpacked_gb"}
_TOO_LONG = f"over {MAX_SENTENCE:,} characters or {MAX_TOKENS:,} tokens"


def _source_keys(splits: Iterable[list[Pair]]) -> set[int]:
    return {source_key(source) for pairs in splits for source, _ in pairs}


class Encoding:
    """Fills one folder."""

    def __init__(self, data: DataConfig, folder: Path, progress: ProgressCallback):
        self.data = data
        self.folder = folder
        self.progress = progress
        self.unit: LengthUnit = "words"
        self.usable = 0  # training pairs that were read, before any is held out
        self.usual_ratio = 1.0  # target tokens for each source token, which for some languages is far from 1
        self.joins = 0
        self.dropped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.rare: Counter[str] = Counter()  # characters of the training text that the vocabulary lacks

    def run(self, streams: dict[str, Stream], tokenizer: Tokenizer | None, reading: dict[str, Any]) -> None:
        """With a `tokenizer`, none is learned."""
        pairs = islice(streams["train"].pairs, self.data.max_pairs)
        first_pairs = list(islice(pairs, SAMPLE))
        self.unit = self.data.length_unit or default_unit([source[:1000] for source, _ in first_pairs])
        given = {split: self._read_given(split, streams[split]) for split in _HELD_OUT if split in streams}
        selector = HeldOutSelector(self.data.held_out, [split for split in _HELD_OUT if split not in given])

        # The corpus is read once, into a file: it may be slow to read, and too large to hold.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=self.folder) as spool:
            tested = _source_keys(given.values()) if self.data.drop_overlap else set()
            copies = self._spool(chain(first_pairs, pairs), spool, selector, tested)
            self._take_notes(streams["train"], copies)
            carved = selector.select()
            if not (self.usable and all(carved.values())):
                raise self._too_little()
            carved_keys = _source_keys(carved.values())
            tokenizer = self._learn_from_a_sample(spool, carved_keys, tokenizer)
            encoded = self._encode_training(self._unspool(spool, carved_keys), tokenizer)
            write_tokens(self.folder, "train", encoded, tokenizer)

        lengths = self._write_held_out(given | carved, tokenizer)
        manifest = {
            "format": formats.PREPARED.version,
            "corpus": Path(self.data.path).name,
            "settings": self.data.model_dump(mode="json", exclude=_READING_KEYS),
            "reading": reading,
            "columns": list(dict.fromkeys(note for stream in streams.values() for note in stream.notes.columns)),
            "unit": self.unit,
            "tokenizer": tokenizer.kind,
            "carved": list(carved),
            "splits": {split: _summary(lengths[split], streams.get(split)) for split in lengths},
            "joins": self.joins,
            "dropped": dict(+self.dropped),
            "warnings": self.warnings,
            "files": {file.name: file_digest(file) for file in sorted(self.folder.iterdir())},
        }
        write_json(self.folder / MANIFEST, manifest)

    def _read_given(self, split: str, stream: Stream) -> list[Pair]:
        held_out = read_held_out(
            stream, self.data, f"remove it to have a {split} split held out from the training text"
        )
        self.warnings += held_out.warnings
        return held_out.pairs

    def _spool(self, pairs: Iterator[Pair], spool: IO[str], selector: HeldOutSelector, tested: set[int]) -> int:
        """Write the usable pairs. Returns how many of them have the same text on both sides."""
        copies = 0
        for number, (source, target) in enumerate(pairs):
            if number % _CHUNK == 0:
                self.progress(number, None, f"reading, {number:,} pairs")
            if self.data.task == "echo":
                target = source
            if max(len(source), len(target)) > MAX_SENTENCE:
                self.dropped[_TOO_LONG] += 1
                continue
            source, target = tidy(source), tidy(target)
            if not (source and target):
                self.dropped["an empty side"] += 1
            elif tested and source_key(source) in tested:
                self.dropped["a source that is in the test or validation split"] += 1
            else:
                selector.offer((source, target), length_of(source, self.unit))
                spool.write(f"{source}\t{target}\n")
                self.usable += 1
                copies += source == target
        return copies

    def _take_notes(self, stream: Stream, copies: int) -> None:
        if isinstance(stream.pairs, Generator):
            stream.pairs.close()  # under data.max_pairs its reader is still open, and has yet to finish its notes
        fate = (
            "They are left out of training." if self.data.drop_suspects else "data.drop_suspects=true leaves them out."
        )
        self.warnings += stream.notes.warnings + [f"{suspect} {fate}" for suspect in stream.notes.suspects]
        self.warnings += copies_warning(stream.origin, copies, self.usable, self.data)
        self.dropped += stream.notes.dropped

    def _unspool(self, spool: IO[str], held_out: set[int], stride: int = 1) -> Iterator[Pair]:
        spool.seek(0)
        for line in islice(spool, 0, None, stride):
            source, target = line[:-1].split("\t")
            if source_key(source) not in held_out:
                yield source, target

    def _learn_from_a_sample(self, spool: IO[str], held_out: set[int], tokenizer: Tokenizer | None) -> Tokenizer:
        """The vocabulary, unless one is given, and the usual ratio of lengths."""
        sample = list(self._unspool(spool, held_out, stride=math.ceil(self.usable / _TOKENIZER_PAIRS)))
        self.progress(0, None, "learning the vocabulary")
        tokenizer = tokenizer or Tokenizer.learn(sample, self.data.tokenizer)
        encoded = self._encode(sample[:: math.ceil(len(sample) / _CHUNK)], tokenizer)
        median = np.median([max(1, len(pair.target)) / max(1, len(pair.source)) for pair in encoded])
        self.usual_ratio = 1.5 ** round(math.log(median, 1.5))  # coarse, so that the luck of the sample seldom moves it
        return tokenizer

    def _encode(self, pairs: list[Pair], tokenizer: Tokenizer) -> list[EncodedPair]:
        sources = [source for source, _ in pairs]
        source_ids = tokenizer.source.encode(sources)
        target_ids = tokenizer.target.encode([target for _, target in pairs])
        lengths = [length_of(source, self.unit) for source in sources]
        return list(map(EncodedPair, source_ids, target_ids, lengths))

    def _encode_training(self, pairs: Iterator[Pair], tokenizer: Tokenizer) -> Iterator[list[EncodedPair]]:
        """In chunks. Each is followed by its joins."""
        done = written = 0
        rng = random.Random(0)
        while chunk := list(islice(pairs, _CHUNK)):
            encoded = self._encode(chunk, tokenizer)
            rows = [row for row, pair in enumerate(encoded) if self._keep(pair)]
            self._note_sources([chunk[row] for row in rows], [encoded[row] for row in rows], tokenizer)
            joins = joined_rows({row: encoded[row].length for row in rows}, self.data, rng)
            kept = [encoded[row] for row in rows] + [_joined([encoded[row] for row in join]) for join in joins]
            texts = [chunk[row][0] for row in rows] + [" ".join(chunk[row][0] for row in join) for join in joins]
            self._note_odd_sources(written, kept, texts)
            yield kept
            done += len(chunk)
            written += len(kept)
            self.joins += len(joins)
            self.progress(done, self.usable, "encoding")
        self.dropped["a source that is held out"] = self.usable - done

    def _keep(self, pair: EncodedPair) -> bool:
        if max(len(pair.source), len(pair.target)) > MAX_TOKENS:
            self.dropped[_TOO_LONG] += 1
            return False
        shorter, longer = sorted((len(pair.source) * self.usual_ratio, len(pair.target)))
        if self.data.max_ratio and longer + _RATIO_SLACK > self.data.max_ratio * (shorter + _RATIO_SLACK):
            self.dropped["sides of very unequal length (data.max_ratio)"] += 1
            return False
        return True

    def _note_sources(self, pairs: list[Pair], encoded: list[EncodedPair], tokenizer: Tokenizer) -> None:
        """Their keys, and any characters that are lost. A shortlist of words is meant to lose some."""
        with (self.folder / SOURCE_KEYS).open("ab") as file:
            file.write(np.array([source_key(source) for source, _ in pairs], "<u8").tobytes())
        if tokenizer.kind == "sentencepiece":
            lossy = [pair for pair, ids in zip(pairs, encoded, strict=True) if UNKNOWN in ids.source + ids.target]
            self.rare.update("".join(tokenizer.source.unknown(list(chain(*lossy)))))

    def _note_odd_sources(self, first_row: int, pairs: list[EncodedPair], texts: list[str]) -> None:
        """Those that their tokens do not spell, for an encoder that reads text."""
        with (self.folder / ODD_SOURCES).open("a", encoding="ascii") as file:
            for row, (pair, text) in enumerate(zip(pairs, texts, strict=True), first_row):
                if UNKNOWN in pair.source or MARKS.search(text):
                    print(json.dumps([row, text]), file=file)

    def _write_held_out(self, held_out: dict[str, list[Pair]], tokenizer: Tokenizer) -> dict[str, np.ndarray]:
        """And the vocabulary. Returns the lengths of each split's sources."""
        lengths = {"train": np.fromfile(self.folder / "train.index", INDEX)["length"]}
        if not len(lengths["train"]):
            raise self._too_little()
        self._warn_of_rare_characters(held_out["test"], tokenizer)
        tokenizer.save(self.folder)
        write_tokens(self.folder, "validation", [self._encode(held_out["validation"], tokenizer)], tokenizer)
        for split in ("validation", "test"):
            (self.folder / f"{split}.json").write_text(json.dumps(held_out[split]), encoding="utf-8")
            lengths[split] = np.array([length_of(source, self.unit) for source, _ in held_out[split]])
        return lengths

    def _warn_of_rare_characters(self, test: list[Pair], tokenizer: Tokenizer) -> None:
        if not self.rare:
            return
        affected = sum(UNKNOWN in ids for ids in tokenizer.target.encode([reference for _, reference in test]))
        named = " ".join(c if c.isprintable() else f"U+{ord(c):04X}" for c, _ in self.rare.most_common(10))
        self.warnings.append(
            f"The vocabulary lacks {len(self.rare):,} rare characters of the training text, such as {named}. They "
            f"become {UNKNOWN_TEXT} in {self.rare.total():,} places, and in {affected:,} of {len(test):,} test "
            f"references. A new vocabulary keeps them with data.tokenizer.byte_fallback=true."
        )

    def _too_little(self) -> OnevectorError:
        dropped = "; ".join(f"{count:,} for {reason}" for reason, count in (+self.dropped).items())
        return OnevectorError(
            f"{self.data.path} has too little to train and test on: {self.usable:,} usable pairs"
            f"{', dropped ' + dropped if dropped else ''}. Add data, or loosen data.max_ratio; only "
            f"sources of up to {self.data.held_out.buckets[-1]} {self.unit} (data.held_out.buckets) "
            "can be held out."
        )


def _joined(pairs: list[EncodedPair]) -> EncodedPair:
    sources, targets, lengths = zip(*pairs, strict=True)
    return EncodedPair(list(chain(*sources)), list(chain(*targets)), sum(lengths))


def _summary(lengths: np.ndarray, stream: Stream | None) -> dict[str, Any]:
    return {
        "origin": stream.origin if stream else "held out from train",
        "pairs": len(lengths),
        "shortest": int(lengths.min()),
        "median": int(np.median(lengths)),
        "longest": int(lengths.max()),
    }
