"""results.json: scores by length, retention and paired tests. docs/runs.md explains the fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from onevector.config.schema import LengthUnit, ModelConfig, ReportConfig, ScoreConfig, TrainConfig
from onevector.storage import formats
from onevector.storage.files import json_bytes

RESULTS = "results.json"
THIN = 30  # with fewer sentences than this, a bucket's score is mostly noise
WEAK = 5  # BLEU on short sentences, below which a model has barely learned to read its source
FEWEST_FOR_RETENTION = 50  # sentences in each range: a ratio of two scores is noisier than either

Interval = list[float] | None
Fault = Literal["stops-early", "omits", "repeats", "adds", "reorders", "garbles"]


class Bucket(NamedTuple):
    lo: int
    hi: int | None  # None for the open last bucket

    def holds(self, lengths: np.ndarray) -> np.ndarray:
        """Which lengths are inside. An empty source counts as the shortest, so that no line is lost."""
        lengths = np.maximum(lengths, 1)
        return (lengths >= self.lo) & (lengths <= (self.hi or np.inf))

    def __str__(self) -> str:
        if self.hi is None:
            return f"{self.lo}+"
        return str(self.lo) if self.lo == self.hi else f"{self.lo}-{self.hi}"


def buckets_of(edges: Sequence[int]) -> list[Bucket]:
    """[10, 20] -> 1-10, 11-20, 21+."""
    return [Bucket(lo + 1, hi) for lo, hi in zip([0, *edges], [*edges, None], strict=True)]


def retention_ranges(
    lengths: np.ndarray, short: tuple[int, int | None] | None, long: tuple[int, int | None] | None
) -> tuple[Bucket, Bucket]:
    """The ranges as given; by default the shortest and the longest quarter of the sentences."""
    lower, upper = (max(1, int(np.quantile(lengths, share, method="lower"))) for share in (0.25, 0.75))
    short = short or (1, min(lower, max(1, long[0] - 1)) if long else lower)
    return Bucket(*short), Bucket(*(long or (max(upper, short[1] or 0) + 1, None)))


class Diagnosis(BaseModel):
    """Shares from 0 to 1, or None where there was nothing to count."""

    missing: list[float | None]  # of the reference's words, in its first, middle and last third
    repeated: float | None  # of the output's runs of three words
    names_kept: float | None  # of the names and numbers that the source and the reference share
    names: int


class Scores(BaseModel):
    n: int
    mean_length: float | None = None
    bleu: float | None = None
    ci: Interval = None
    chrf: float | None = None
    length_ratio: float | None = None
    capped: float | None = None  # outputs cut off by the search's length cap
    truncated: int = 0  # sources past the encoder's length limit, which it read only in part
    floor: float | None = None  # the BLEU of the same outputs against other sentences of like length
    diagnosis: Diagnosis | None = None
    # Means over the sentences, for a model that was trained here:
    tokens: float | None = None  # of the source, with its end mark
    slots: float | None = None  # that attention may read
    readable: float | None = None  # the numbers that the decoder may read: the summary and the slots


class BucketScores(Scores):
    lo: int
    hi: int | None
    thin: bool

    @property
    def bounds(self) -> Bucket:
        return Bucket(self.lo, self.hi)

    @property
    def label(self) -> str:
        return str(self.bounds)

    @property
    def spelled(self) -> str:
        """For tables: a spreadsheet would turn 1-10 into a date."""
        return self.label.replace("-", " to ")


class Retention(BaseModel):
    value: float | None  # BLEU on the long range over BLEU on the short one
    ci: Interval
    short: BucketScores
    long: BucketScores

    @property
    def is_weak(self) -> bool:
        return self.short.n > 0 and (self.short.bleu or 0) < WEAK

    @property
    def is_thin(self) -> bool:
        return min(self.short.n, self.long.n) < FEWEST_FOR_RETENTION


class Halving(BaseModel):
    value: float | None  # the length at which BLEU is half of the first bucket's; None if it never is
    ci: Interval


class Curve(Scores):
    buckets: list[BucketScores]
    halving: Halving
    retention: Retention


class Training(BaseModel):
    """One model's training run."""

    seed: int
    device: str
    steps: int
    seconds: float
    best_step: int
    history: list[dict[str, float]]
    tokens_by_length: list[int]

    def losses(self, kind: str) -> tuple[list[float], list[float]]:
        """The steps at which `train_loss` or `validation_loss` was logged, and its values."""
        return [row["step"] for row in self.history if kind in row], [row[kind] for row in self.history if kind in row]


class TrainedHere(BaseModel):
    """What is known of a system beyond its outputs, when an experiment trained it."""

    encoder: str | None = None
    attention: str | None = None
    width: int | None = None
    max_length: int | None = None
    parameters: int | None = None
    known_words: Scores | None = None
    training: list[Training] = []
    studies: dict[str, Any] = {}  # of the first seed's model; each study's section says what its numbers are
    settings: dict[str, Any] = {}  # flat config keys: all in which it may differ from another system
    most_slots: int | None = None  # if its memory stops growing
    origin: Literal["published", "outside"] | None = None  # of a model that was trained elsewhere

    def describe(self, model: ModelConfig, train: TrainConfig) -> None:
        self.encoder, self.attention = Path(model.encoder.name).name, Path(model.attention.name).name
        self.width, self.max_length = model.width, train.max_length


class SystemScores(TrainedHere, Curve):
    faults: list[Fault] | None = None  # that grow with length; None if the counts are from before format 4
    seeds: dict[str, Curve] = {}  # each seed's own, when there are several


class Difference(BaseModel):
    value: float | None
    ci: Interval
    significant: bool


class Comparison(BaseModel):
    """The system minus the baseline."""

    system: str
    baseline: str
    bleu: Difference
    retention: Difference
    retention_by_seed: dict[str, Difference] = {}
    withheld: str | None = None  # why the retentions are not judged, if they are not
    buckets: list[Difference] = []  # in BLEU, as are the next two
    short: Difference | None = None
    long: Difference | None = None


class Lead(BaseModel):
    """The system with the best BLEU on some sentences, and its lead over the next."""

    system: str
    runner_up: str
    bleu: Difference


class Results(BaseModel):
    format: int = formats.RESULTS.version
    signature: str
    chrf_signature: str
    unit: LengthUnit
    settings: ScoreConfig
    about: dict[str, str] = {}  # facts for the report's last table
    equal_buckets: bool = False  # the test set was held out to have as many long sentences as short ones
    report: ReportConfig = ReportConfig()
    warnings: list[str] = []  # about the data or the outputs
    systems: dict[str, SystemScores]
    comparisons: list[Comparison]
    leaders: list[Lead | None] = []  # for each bucket, and then for all sentences
    leaders_without_attention: list[Lead | None] = []
    long_leads: list[Lead] = []  # on long sentences, for each two models whose states were counted
    left_out: int = 0  # test sentences that are not scored, since a model trained on them
    other_tests: dict[str, "Results"] = {}  # each scored whole
    # Of another test set: how many of its sentences a model trained on, and its scores without them.
    trained_on: int = 0
    unseen: "Results | None" = None

    @property
    def first(self) -> SystemScores:
        return next(iter(self.systems.values()))

    @property
    def has_seeds(self) -> bool:
        """Whether some system is a mean over several."""
        return any(system.seeds for system in self.systems.values())

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Results":
        remedy = "Name the --out folder of a finished `run`, `evaluate` or `score`."
        return formats.RESULTS.read_record(cls, folder / RESULTS, remedy)
