"""For an encoder that reads text: each batch's sentences, and a frozen encoder's vectors, which are computed once."""

import os
from pathlib import Path

import numpy as np
import torch

from onevector.data.batches import Text
from onevector.data.prepared import Prepared
from onevector.errors import OnevectorError
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.pretrained import Pretrained
from onevector.runtime.progress import ProgressCallback, log, no_progress
from onevector.storage.files import locked

_FORMAT = 1
_CHUNK, _BATCH = 512, 32  # sentences: the most work that a stop can lose, and what is encoded at once


class SourceText:
    def __init__(self, model: Seq2Seq, prepared: Prepared, split: str, device: torch.device):
        self.sentences, self.index = prepared.source_reader(split), prepared.split(split).index
        self.split, self.encoder, self.vectors, encoder = split, model.encoder, None, model.encoder
        # Attention needs the state of every token, and those are too large to keep.
        if isinstance(encoder, Pretrained) and not encoder.tuned and not model.memory:
            folder = prepared.folder / f"vectors-{_FORMAT}" / encoder.identity / split
            self.vectors = _Vectors(self, encoder, folder, device)

    def __call__(self, rows: np.ndarray) -> Text:
        return Text(self.sentences(rows), self.vectors and self.vectors.of(rows))

    def read_ahead(self, rows: np.ndarray, progress: ProgressCallback) -> None:
        chunks = np.array_split(rows, -(-len(rows) // _CHUNK))
        if cut := sum(sum(self.encoder.is_cut(self.sentences(chunk))) for chunk in chunks):
            log.warning(
                f"{cut:,} of {len(rows):,} {self.split} sentences are past the encoder's length limit, so it reads "
                "them only in part. To leave them out of training, lower train.max_length."
            )
        if self.vectors:
            self.vectors.compute(rows, progress)


class _Vectors:
    """One file has a place for each row's vector. Another has a byte for each row, set once its vector is on disk."""

    def __init__(self, text: SourceText, encoder: Pretrained, folder: Path, device: torch.device):
        self.text, self.encoder, self.folder, self.device = text, encoder, folder, device
        self.done = np.zeros(len(text.index), bool)

    def of(self, rows: np.ndarray) -> np.ndarray:
        self.compute(rows)
        return np.array(np.memmap(self.folder / "vectors", "<f4", "r").reshape(-1, self.encoder.vector_size)[rows])

    def compute(self, rows: np.ndarray, progress: ProgressCallback = no_progress) -> None:
        if self.done[rows].all():
            return
        rows = np.unique(rows)
        sizes = self.text.index["source"][rows]
        ordered, tokens = rows[np.argsort(sizes, kind="stable")], np.cumsum(np.sort(sizes), dtype=int)
        try:
            with locked(self.folder, wait=True):  # other models and seeds may be at the same work
                for start in range(0, len(rows), _CHUNK):
                    self._add(ordered[start : start + _CHUNK])
                    progress(int(tokens[start]), int(tokens[-1]), f"embedding sentences: {start:,} of {len(rows):,}")
        except OSError as error:
            raise OnevectorError(
                f"Cannot keep vectors in {self.folder}: {error.strerror}. Free some space, or set data.cache."
            ) from error

    def _add(self, rows: np.ndarray) -> None:
        files = self.folder / "vectors", self.folder / "done"
        for file in files:
            file.touch()
        marks = np.fromfile(files[1], bool)
        self.done[: len(marks)] = marks
        if not len(rows := rows[~self.done[rows]]):
            return
        batches = np.array_split(rows, -(-len(rows) // _BATCH))
        vectors = torch.cat([self.encoder.vectors(self.text.sentences(batch), self.device) for batch in batches])
        for file, values in zip(files, (vectors.numpy().astype("<f4"), np.ones(len(rows), bool)), strict=True):
            with file.open("r+b") as stream:
                for row, value in zip(rows.tolist(), values, strict=True):
                    stream.seek(row * value.nbytes)
                    stream.write(value.tobytes())
                stream.flush()
                os.fsync(stream.fileno())
        self.done[rows] = True
