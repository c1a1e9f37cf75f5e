"""examples.json: the only stored results that hold text, so that the numbers can be shared without it."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from onevector.evaluation.buckets import buckets_of
from onevector.storage.files import read_record, write_json

FORMAT = 1
FILE = "examples.json"


class Alignment(BaseModel):
    source: list[str]  # tokens
    target: list[str]
    weights: list[list[int]]  # [target][source], in hundredths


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

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Examples | None":
        exists = (folder / FILE).exists()
        return read_record(cls, folder / FILE, FORMAT, "Delete it to draw the rest.") if exists else None


FIRST_IN_BUCKET = "The first test sentence of each bucket, so none is picked for how it came out."


def first_in_each_bucket(lengths: np.ndarray, edges: list[int]) -> list[int]:
    inside = [bucket.holds(lengths) & (lengths > 0) for bucket in buckets_of(edges)]
    return [int(rows.argmax()) for rows in inside if rows.any()]
