"""For an encoder that reads text: each batch's sentences, and a frozen encoder's vectors, which are computed once."""

import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import torch

from onevector.data.batches import SourceSentences
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.pretrained import Pretrained
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import locked

_CHUNK = 64  # sentences that are encoded at once, and so the most work that a stop can lose


class SourceText:
    def __init__(self, model: Seq2Seq, prepared: PreparedCorpus, split: str, device: torch.device):
        self.sentences, self.sizes = prepared.source_reader(split), prepared.split(split).index["source"]
        self.split, self.encoder, self.device, self.store = split, model.encoder, device, None
        # Attention needs the state of every token, and those are too large to keep.
        if isinstance(model.encoder, Pretrained) and not model.encoder.tuned and not model.memory:
            self.store = prepared.folder / f"vectors-1-{model.encoder.identity}.sqlite"  # 1 is its format

    def __call__(self, rows: np.ndarray) -> SourceSentences:
        sentences = self.sentences(rows)
        try:
            return SourceSentences(sentences, self.store and self._vectors(sentences))
        except sqlite3.Error as error:
            remedy = "If it is damaged, delete it. Otherwise free some space, or set data.cache."
            raise OnevectorError(f"Cannot keep vectors in {self.store}: {error}. {remedy}") from error

    def _vectors(self, sentences: list[str]) -> np.ndarray:
        assert isinstance(self.encoder, Pretrained)
        with closing(sqlite3.connect(str(self.store), timeout=600)) as store, store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (sentence TEXT PRIMARY KEY, vector BLOB)")
            find = "SELECT vector FROM vectors WHERE sentence = ?"
            if new := [own for own in dict.fromkeys(sentences) if not store.execute(find, [own]).fetchone()]:
                vectors = map(bytes, self.encoder.vectors(new, self.device).numpy().astype("<f4"))
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", zip(new, vectors, strict=True))
            return np.stack([np.frombuffer(store.execute(find, [own]).fetchone()[0], "<f4") for own in sentences])

    def read_ahead(self, rows: np.ndarray, progress: ProgressCallback) -> None:
        rows, cut = rows[np.argsort(self.sizes[rows], kind="stable")], 0
        tokens = np.cumsum(self.sizes[rows], dtype=int).tolist()
        # Other seeds need the same vectors, so they wait for these.
        with locked(self.store.with_suffix(""), wait=True) if self.store else nullcontext():
            for start in range(0, len(rows), _CHUNK):
                cut += sum(self.encoder.is_cut(self(rows[start : start + _CHUNK]).sentences))
                progress(tokens[start], tokens[-1], f"reading sentences: {start:,} of {len(rows):,}")
        if cut:
            log.warning(
                f"{cut:,} of {len(rows):,} {self.split} sentences are past the encoder's length limit, so it reads "
                "them only in part. To leave them out of training, lower train.max_length."
            )
