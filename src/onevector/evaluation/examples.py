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

    def with_systems(self, names: Iterable[str]) -> "Example":
        names = [name for name in names if name in self.outputs]
        outputs = {name: self.outputs[name] for name in names}
        attention = {name: self.attention[name] for name in names if name in self.attention}
        return self.model_copy(update={"outputs": outputs, "attention": attention})

    def by_source_tokens(self) -> list["Example"]:
        """A page shows one row of source tokens for several maps, so a model that has others goes apart."""
        tokens = {name: tuple(self.attention[name].source) for name in self.outputs if name in self.attention}
        first_tokens = next(iter(tokens.values()), ())
        groups: dict[tuple[str, ...], list[str]] = {}
        for name in self.outputs:
            groups.setdefault(tokens.get(name, first_tokens), []).append(name)
        return [self.with_systems(names) for names in groups.values()]


class Paragraph(BaseModel):
    """Sentences that were translated as one input."""

    first_line: int
    sources: list[str]
    control: list[str]  # each one's translation alone
    dropped: list[bool]
    output: str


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
    paragraphs: dict[str, Paragraph] = {}  # and its worst paragraph
    texts: Texts | None = None  # from `score`, for `export`

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Examples | None":
        if not (folder / EXAMPLES).exists():
            return None
        return formats.EXAMPLES.read_record(cls, folder / EXAMPLES, "Delete it to draw the rest.")


def chosen_examples(texts: Texts, counts: Counts, results: Results) -> Examples:
    def example(row: int, names: Iterable[str]) -> Example:
        return Example(
            length=counts.lengths[row],
            source=texts.sources[row],
            reference=texts.references[0][row],
            outputs={name: texts.outputs[name][row] for name in names},
        )

    scored = (counts.lengths > 0) & ~counts.blank & ~counts.seen & ~counts.copied
    by_bucket = [
        np.flatnonzero(bucket.holds(counts.lengths) & scored) for bucket in buckets_of(results.settings.buckets)
    ]
    long_rows = np.flatnonzero(results.first.retention.long.bounds.holds(counts.lengths) & scored)
    worst = {}
    for name, system in counts.systems.items():
        scores = {row: chrf(system.rows[0, row]) for row in long_rows.tolist()}
        lowest = sorted(scores, key=scores.__getitem__)[:_WORST]
        worst[name] = [example(row, [name]) for row in lowest if scores[row] < 100]
    return Examples(
        rule="The first test sentence of each bucket, so none is picked for how it came out.",
        examples=[example(int(rows[0]), texts.outputs) for rows in by_bucket if len(rows)],
        worst=worst,
    )
