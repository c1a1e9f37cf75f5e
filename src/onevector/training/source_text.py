"""For an encoder that reads text: each batch's sentences, and a frozen encoder's vectors, which are computed once."""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import torch

from onevector.data.batches import SourceSentences
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError
from onevector.model.base import TranslationModel
from onevector.parts.pretrained import Pretrained
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import locked

_CHUNK = 64  # sentences that are encoded at once, and so the most work that a stop can lose
_STORE_FORMAT = 1


class VectorStore:
    """A frozen encoder's vector for each sentence, kept beside the prepared data."""

    def __init__(self, encoder: Pretrained, folder: Path, device: torch.device):
        self.encoder = encoder
        self.device = device
        self.path = folder / f"vectors-{_STORE_FORMAT}-{encoder.identity}.sqlite"

    def vectors(self, sentences: list[str]) -> np.ndarray:
        """[sentences, vector_size]. Those that it lacks are computed and kept."""
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                stored = self._looked_up(database, sentences)
        except sqlite3.Error as error:
            remedy = "If it is damaged, delete it. Otherwise free some space, or set data.cache."
            raise OnevectorError(f"Cannot keep vectors in {self.path}: {error}. {remedy}") from error
        return np.stack([np.frombuffer(stored[sentence], "<f4") for sentence in sentences])

    def _looked_up(self, database: sqlite3.Connection, sentences: list[str]) -> dict[str, bytes]:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (sentence TEXT PRIMARY KEY, vector BLOB)")
        query = "SELECT sentence, vector FROM vectors WHERE sentence = ?"
        stored = dict(row for sentence in sentences for row in database.execute(query, [sentence]))
        if missing := [sentence for sentence in dict.fromkeys(sentences) if sentence not in stored]:
            vectors = self.encoder.vectors(missing, self.device).numpy().astype("<f4")
            new = dict(zip(missing, map(bytes, vectors), strict=True))
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
            stored |= new
        return stored


class SourceText:
    """Gives the sentences at some rows of a split."""

    def __init__(self, model: TranslationModel, corpus: PreparedCorpus, split: str, device: torch.device):
        assert model.encoder
        self.encoder = model.encoder
        self.split = split
        self.sentences_at = corpus.source_reader(split)
        self.source_sizes = corpus.split(split).index["source"]
        self.store = None
        # Attention needs the state of every token, and those are too large to keep.
        if isinstance(model.encoder, Pretrained) and not model.encoder.tuned and not model.memory:
            self.store = VectorStore(model.encoder, corpus.folder, device)

    def __call__(self, rows: np.ndarray) -> SourceSentences:
        sentences = self.sentences_at(rows)
        return SourceSentences(sentences, self.store.vectors(sentences) if self.store else None)

    def read_ahead(self, rows: np.ndarray, progress: ProgressCallback) -> None:
        """Fill the store, and warn of sentences that the encoder reads only in part."""
        rows = rows[np.argsort(self.source_sizes[rows], kind="stable")]
        tokens_so_far = np.cumsum(self.source_sizes[rows], dtype=int).tolist()
        cut = 0
        # Other seeds need the same vectors, so they wait for these.
        with locked(self.store.path.with_suffix(""), wait=True) if self.store else nullcontext():
            for start in range(0, len(rows), _CHUNK):
                sentences = self(rows[start : start + _CHUNK]).sentences
                cut += sum(self.encoder.is_cut(sentences))
                progress(tokens_so_far[start], tokens_so_far[-1], f"reading sentences: {start:,} of {len(rows):,}")
        if cut:
            log.warning(
                f"{cut:,} of {len(rows):,} {self.split} sentences are past the encoder's length limit, so it reads "
                "them only in part. To leave them out of training, lower train.max_length."
            )
