"""examples.json: the only stored results that hold text, so that the numbers can be shared without it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from onevector.evaluation.counts import Counts
from onevector.evaluation.results import Results, buckets_of
from onevector.evaluation.sentence_stats import chrf
from onevector.storage import formats
from onevector.storage.files import json_bytes

EXAMPLES = "examples.json"
_WORST = 3  # sentences of each system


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

    def by_source_tokens(self) -> list["Example"]:
        """A page shows one row of source tokens for several maps, so a model that has others goes apart."""
        groups: dict[tuple[str, ...], Example] = {}
        first = next((self.attention[name].source for name in self.outputs if name in self.attention), [])
        for name, output in self.outputs.items():
            tokens = tuple(self.attention[name].source if name in self.attention else first)
            group = groups.setdefault(tokens, self.model_copy(update={"outputs": {}, "attention": {}}))
            group.outputs[name] = output
            group.attention |= {name: self.attention[name]} if name in self.attention else {}
        return list(groups.values())


class Texts(BaseModel):
    """A whole test set, and one output of each system."""

    sources: list[str]
    references: list[list[str]]
    outputs: dict[str, list[str]]


class Examples(BaseModel):
    format: int = formats.EXAMPLES.version
    rule: str
    examples: list[Example]
    worst: dict[str, list[Example]] = {}  # each system's worst long sentences
    texts: Texts | None = None  # from `score`, for `export`

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Examples | None":
        exists = (folder / EXAMPLES).exists()
        return formats.EXAMPLES.read_record(cls, folder / EXAMPLES, "Delete it to draw the rest.") if exists else None


def chosen_examples(texts: Texts, counts: Counts, results: Results) -> Examples:
    def example(row: int, names: Iterable[str]) -> Example:
        outputs = {name: texts.outputs[name][row] for name in names}
        source, reference = texts.sources[row], texts.references[0][row]
        return Example(length=counts.lengths[row], source=source, reference=reference, outputs=outputs)

    scored = (counts.lengths > 0) & ~counts.blank & ~counts.seen
    inside = [bucket.holds(counts.lengths) & scored for bucket in buckets_of(results.settings.buckets)]
    long, worst = np.flatnonzero(results.first.retention.long.bounds.holds(counts.lengths) & scored), {}
    for name, system in counts.systems.items():
        scores = [chrf(row) for row in system.rows[0, long]]
        worst[name] = [example(long[i], [name]) for i in np.argsort(scores, kind="stable")[:_WORST] if scores[i] < 100]
    return Examples(
        rule="The first test sentence of each bucket, so none is picked for how it came out.",
        examples=[example(int(rows.argmax()), texts.outputs) for rows in inside if rows.any()],
        worst=worst,
    )
