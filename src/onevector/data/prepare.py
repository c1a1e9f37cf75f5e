"""From a corpus to prepared data, in a stream: clean, carve, learn the tokenizer, encode."""

import json
import math
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from onevector.config.schema import GENERATED, DataConfig, LengthUnit
from onevector.data.alignment import AlignmentCheck
from onevector.data.joins import joined_pairs
from onevector.data.languages import default_unit, length_of
from onevector.data.predefined import read_predefined
from onevector.data.prepared import FORMAT, INDEX, MANIFEST, EncodedPair, Prepared, write_tokens
from onevector.data.readers.corpus import Corpus, Stream
from onevector.data.readers.folders import open_files
from onevector.data.readers.generated import open_generated
from onevector.data.readers.hub import open_hub
from onevector.data.splits import HeldOutSelector, source_key
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, check_digests, digest, file_digest, locked, write_json
from onevector.storage.text import MAX_SENTENCE, Pair, tidy

MAX_TOKENS = 1024  # on either side of a training pair
_HELD_OUT = ("test", "validation")
_TOKENIZER_PAIRS = 200_000
_CHUNK = 5000
_TOO_LONG = f"over {MAX_SENTENCE:,} characters or {MAX_TOKENS:,} tokens"


def prepare(data: DataConfig, progress: ProgressCallback) -> Prepared:
    """The prepared data for these settings and this content, from the cache if it is there and whole."""
    corpus = _open_corpus(data)
    fingerprint = digest([FORMAT, corpus.identity, data.model_dump(exclude={"path", "cache"})])
    home = Path(data.cache).expanduser() / fingerprint
    folder = home / "ready"
    # Experiments that share a corpus wait for each other here.
    with locked(home, wait_seconds=-1):
        if folder.exists():
            try:
                prepared = Prepared(folder)
                check_digests(folder, prepared.files)
                return prepared
            except DamagedFile as error:
                log.warning(f"{error} Preparing the data again.")
                shutil.rmtree(folder)
        partial = home / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            _Preparation(data, partial, progress).run(corpus.read())
            partial.rename(folder)
        except OSError as error:
            raise OnevectorError(
                f"Cannot prepare data in {home}: {error.strerror}. Free some space, or set data.cache."
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return Prepared(folder)


def _open_corpus(data: DataConfig) -> Corpus:
    if data.path == GENERATED:
        return open_generated(data.max_pairs)
    path = Path(data.path).expanduser()
    return open_files(path, data) if path.exists() else open_hub(data)


class _Preparation:
    def __init__(self, data: DataConfig, folder: Path, progress: ProgressCallback):
        self.data, self.folder, self.progress = data, folder, progress
        self.unit: LengthUnit = data.length_unit or default_unit(data.source_lang)
        self.dropped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.joins = 0
        self.usual_ratio = 1.0

    def run(self, streams: dict[str, Stream]) -> None:
        held_out = {split: self._read_predefined(split, streams[split]) for split in _HELD_OUT if split in streams}
        selector = HeldOutSelector(self.data.held_out, [split for split in _HELD_OUT if split not in held_out])
        # The corpus is read once, into a file: it may be slow to read, and too large to hold.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=self.folder) as spool:
            count = self._spool(streams["train"], spool, selector)
            carved = selector.carve()
            removed = {source_key(source) for pairs in carved.values() for source, _ in pairs}
            self._require_pairs(count and all(carved.values()), count)
            sample = list(self._unspool(spool, removed, stride=-(-count // _TOKENIZER_PAIRS)))
            self.progress(0, None, "learning the vocabulary")
            tokenizer = Tokenizer.learn(sample, self.data.tokenizer)
            self.usual_ratio = self._usual_ratio(sample[:: -(-len(sample) // _CHUNK)], tokenizer)
            del sample
            training = self._watch_leaks(self._unspool(spool, removed), held_out)
            write_tokens(self.folder, "train", self._encode_training(training, tokenizer, count), tokenizer)
        index = np.fromfile(self.folder / "train.index", INDEX)
        self._require_pairs(len(index), count)

        held_out |= carved
        tokenizer.save(self.folder)
        write_tokens(self.folder, "validation", [self._encode(held_out["validation"], tokenizer)], tokenizer)
        lengths = {"train": index["length"]}
        for split in _HELD_OUT[::-1]:
            (self.folder / f"{split}.json").write_text(json.dumps(held_out[split]), encoding="utf-8")
            lengths[split] = np.array([length_of(source, self.unit) for source, _ in held_out[split]])
        manifest = {
            "format": FORMAT,
            "unit": self.unit,
            "tokenizer": tokenizer.kind,
            "carved": list(carved),
            "splits": {
                split: {
                    "origin": streams[split].origin if split in streams else "carved from train",
                    **_summary(values),
                }
                for split, values in lengths.items()
            },
            "joins": self.joins,
            "dropped": dict(+self.dropped),
            "warnings": self.warnings,
            "files": {file.name: file_digest(file) for file in sorted(self.folder.iterdir())},
        }
        write_json(self.folder / MANIFEST, manifest)

    def _read_predefined(self, split: str, stream: Stream) -> list[Pair]:
        remedy = f"Fix it, or remove it to have a {split} split carved from the training text."
        pairs, warnings = read_predefined(stream, remedy)
        self.warnings += warnings
        return pairs

    def _spool(self, stream: Stream, spool: IO[str], selector: HeldOutSelector) -> int:
        count, check = 0, AlignmentCheck(stream.origin)
        for number, (source, target) in enumerate(islice(stream.pairs, self.data.max_pairs)):
            if number % _CHUNK == 0:
                self.progress(number, None, f"reading, {number:,} pairs")
            check.add((source, target))
            if max(len(source), len(target)) > MAX_SENTENCE:
                self.dropped[_TOO_LONG] += 1
            elif not all(pair := (tidy(source), tidy(target))):
                self.dropped["an empty side"] += 1
            else:
                selector.offer(pair, length_of(pair[0], self.unit))
                spool.write(f"{pair[0]}\t{pair[1]}\n")
                count += 1
        self.warnings += check.warnings()
        return count

    def _unspool(self, spool: IO[str], removed: set[int], stride: int = 1) -> Iterator[Pair]:
        spool.seek(0)
        for line in islice(spool, 0, None, stride):
            source, target = line[:-1].split("\t")
            if source_key(source) not in removed:
                yield source, target

    def _watch_leaks(self, training: Iterable[Pair], given: dict[str, list[Pair]]) -> Iterator[Pair]:
        """Pass the training pairs through, and warn of held-out sources among them."""
        unseen = {source.casefold() for pairs in given.values() for source, _ in pairs}
        for pair in training:
            unseen.discard(pair[0].casefold())
            yield pair
        for split, pairs in given.items():
            if leaks := [n for n, (source, _) in enumerate(pairs, 1) if source.casefold() not in unseen]:
                self.warnings.append(
                    f"{len(leaks)} of {len(pairs)} {split} sentences also occur in training (the first is "
                    f"pair {leaks[0]}), which flatters their scores. Remove them from the training text."
                )

    def _encode(self, pairs: list[Pair], tokenizer: Tokenizer) -> list[EncodedPair]:
        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
        lengths = [length_of(source, self.unit) for source in sources]
        return list(zip(tokenizer.source.encode(sources), tokenizer.target.encode(targets), lengths, strict=True))

    def _encode_training(self, pairs: Iterator[Pair], tokenizer: Tokenizer, count: int) -> Iterator[list[EncodedPair]]:
        done, rng = 0, random.Random(0)
        while chunk := list(islice(pairs, _CHUNK)):
            kept = [pair for pair in self._encode(chunk, tokenizer) if self._keep(len(pair[0]), len(pair[1]))]
            joined = joined_pairs(kept, self.data, rng)
            self.joins += len(joined)
            yield kept + joined
            done += len(chunk)
            self.progress(done, count, "encoding")
        self.dropped["a source that is held out"] = count - done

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


def _summary(lengths: np.ndarray) -> dict[str, Any]:
    return {
        "pairs": len(lengths),
        "shortest": int(lengths.min()),
        "median": int(np.median(lengths)),
        "longest": int(lengths.max()),
    }
