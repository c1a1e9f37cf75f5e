"""examples.json: the only stored results that hold text, so that the numbers can be shared without it."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from onevector.evaluation.buckets import buckets_of
from onevector.storage.files import json_bytes, read_record
from onevector.storage.run_folder import EXAMPLES

FORMAT = 1


class Alignment(BaseModel):
    source: list[str]  # tokens
    target: list[str]
    weights: list[list[int]]  # [target][source], in hundredths

    @classmethod
    def of(cls, source: list[str], target: list[str], weights: np.ndarray) -> "Alignment":
        return cls(source=source, target=target, weights=(100 * weights).round().astype(int).tolist())


class Example(BaseModel):
    length: int
    source: str
    reference: str | None = None
    outputs: dict[str, str] = {}
    attention: dict[str, Alignment] = {}


class Examples(BaseModel):
    format: int = FORMAT
    rule: str
    examples: list[Example]

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Examples | None":
        exists = (folder / EXAMPLES).exists()
        return read_record(cls, folder / EXAMPLES, FORMAT, "Delete it to draw the rest.") if exists else None


FIRST_IN_BUCKET = "The first test sentence of each bucket, so none is picked for how it came out."


def first_in_each_bucket(lengths: np.ndarray, edges: list[int]) -> list[int]:
    inside = [bucket.holds(lengths) & (lengths > 0) for bucket in buckets_of(edges)]
    return [int(rows.argmax()) for rows in inside if rows.any()]
