"""results.json: scores by length, retention and paired tests. docs/runs.md explains the fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, model_serializer

from onevector.config.schema import LengthUnit, ModelConfig, ReportConfig, ScoreConfig, TrainConfig
from onevector.storage import formats
from onevector.storage.files import json_bytes

RESULTS = "results.json"
THIN = 30  # with fewer sentences than this, a bucket's score is mostly noise
WEAK = 5  # BLEU on short sentences, below which a model has barely learned to read its source
FEWEST_FOR_RETENTION = 50  # sentences in each range: a ratio of two scores is noisier than either
FEWEST_SEEDS = 3  # for an interval to cover their variance. With two, Student's t is 12.7, and it would say nothing.

Interval = list[float] | None
Fault = Literal["stops-early", "omits", "repeats", "adds", "reorders", "garbles", "empty", "loses-names", "unrelated"]


class Bucket(NamedTuple):
    lo: int
    hi: int | None  # None for the open last bucket

    def holds(self, lengths: np.ndarray) -> np.ndarray:
        """Which lengths are inside. An empty source counts as the shortest, so that no line is lost."""
        lengths = np.maximum(lengths, 1)
        return (lengths >= self.lo) & (lengths <= (self.hi or np.inf))

    def overlaps(self, other: "Bucket") -> bool:
        return self.lo <= (other.hi or self.lo) and other.lo <= (self.hi or other.lo)

    def __str__(self) -> str:
        if self.hi is None:
            return f"{self.lo}+"
        return str(self.lo) if self.lo == self.hi else f"{self.lo}-{self.hi}"


def buckets_of(edges: Sequence[int]) -> list[Bucket]:
    """[10, 20] -> 1-10, 11-20, 21+."""
    return [Bucket(below + 1, hi) for below, hi in zip([0, *edges], [*edges, None], strict=True)]


class Estimate(BaseModel):
    value: float | None
    ci: Interval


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
    capped: float | None = None  # outputs cut off by our cap on their length
    truncated: int = 0  # sources past the system's length limit
    floor: float | None = None  # the BLEU of the same outputs against other sentences of like length
    diagnosis: Diagnosis | None = None
    of_control: Estimate | None = None  # its BLEU over that of report.control
    # Means over the sentences, for a model that was trained here:
    tokens: float | None = None  # of the source, with its end mark
    slots: float | None = None  # that attention may read
    readable: float | None = None  # the numbers that are kept of the source: the summary and the slots, or the state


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


class LowestBucket(Estimate):
    """The long bucket with the lowest BLEU, over the short range's."""

    bucket: int  # its place among the buckets


class Retention(Estimate):
    """BLEU on the long range over BLEU on the short one."""

    short: BucketScores
    long: BucketScores
    lowest: LowestBucket | None = None  # a fall at the very end is lost in a range that pools it with the rest

    @property
    def is_weak(self) -> bool:
        return self.short.n > 0 and (self.short.bleu or 0) < WEAK

    @property
    def is_thin(self) -> bool:
        return min(self.short.n, self.long.n) < FEWEST_FOR_RETENTION


class Curve(Scores):
    buckets: list[BucketScores]
    halving: Estimate  # the length at which BLEU is half of the first bucket's; None if it never is
    retention: Retention


class Training(BaseModel):
    """One model's training run."""

    seed: int
    device: str
    precision: str | None = None
    steps: int
    stopped_at: int | None = None  # the step at which a callback ended it early
    seconds: float
    best_step: int
    history: list[dict[str, float]]
    tokens_by_length: list[int]
    validation_loss: float | None = None  # at the best step

    def model_post_init(self, _: Any) -> None:
        self.validation_loss = self.losses("validation_loss").get(self.best_step)

    def losses(self, kind: str) -> dict[int, float]:
        """`train_loss` or `validation_loss`, by the steps at which it was logged."""
        return {int(row["step"]): row[kind] for row in self.history if kind in row}


class SystemFacts(BaseModel):
    """What is known of a system beyond its outputs."""

    kind: Literal["file", "model", "transformers", "function"] = "file"  # a model is one of onevector's
    origin: Literal["published", "outside"] | None = None  # of a model that was trained elsewhere
    source: str | None = None  # a transformers model's id, or a function's name
    prompt: str | None = None
    note: str | None = None  # the user's own, such as what it was trained on
    parameters: int | None = None
    # The rest is known only of onevector's models.
    encoder: str | None = None
    attention: str | None = None
    mixers: list[str] | None = None
    width: int | None = None
    max_length: int | None = None
    known_words: Scores | None = None
    training: list[Training] = []
    studies: dict[str, Any] = {}  # of the first seed's model; each study's section says what its numbers are
    studies_left_out: dict[str, str] = {}  # why each of those does not apply to it
    settings: dict[str, Any] = {}  # flat config keys: all in which it may differ from another system
    most_slots: int | None = None  # if its memory stops growing

    @classmethod
    def of_model(cls, model: ModelConfig, train: TrainConfig) -> "SystemFacts":
        facts = cls(kind="model", width=model.width, max_length=train.max_length)
        if model.mixers:
            facts.mixers = [Path(mixer.name).name for mixer in model.mixers]
        else:
            facts.encoder = Path(model.encoder.name).name
            facts.attention = Path(model.attention.name).name
        return facts


class JoinedScores(BaseModel):
    """Of inputs that each join so many consecutive sentences."""

    sentences: int
    mean_length: float
    n: int  # inputs
    bleu: float
    ci: Interval
    control_bleu: float  # of the same system on the same lines, one by one
    kept: Estimate  # the first over the second
    length_ratio: float
    dropped: float  # the share of the control's sentences that the output lacks
    dropped_at_limits: float  # the part of that share that lies in inputs which were capped or truncated
    dropped_by_place: list[float]
    capped: int
    truncated: int


class SystemScores(SystemFacts, Curve):
    faults: list[Fault] | None = None  # that grow with length; None if the counts cannot tell
    faults_from: dict[Fault, int] = {}  # the length from which each was found
    faults_not_judged: list[Fault] = []  # those that the counts lack
    grows: bool | None = None  # whether what it keeps of the source still grows on the longest sentences
    most_readable: int | None = None  # the most that it kept of any sentence
    joined: list[JoinedScores] = []
    safe_length: float | None = None
    seeds: dict[str, Curve] = {}  # each seed's own, when there are several

    @property
    def covers_seeds(self) -> bool:
        """Whether its intervals cover the variance of seeds, beside that of test sentences."""
        return len(self.seeds) >= FEWEST_SEEDS


class Difference(Estimate):
    significant: bool
    withheld: str | None = None  # why it was not judged, if it was not
    seeds: int | None = None  # the fewest that either model has. Under FEWEST_SEEDS, it must hold in each.

    @model_serializer(mode="wrap")
    def _without_what_does_not_apply(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None or key in Estimate.model_fields}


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


class Repeating(BaseModel):
    """How a reader gets these numbers again."""

    start: Literal["clone", "folder"] = (
        "clone"  # where the commands are run: in a clone of onevector, or beside the page
    )
    commands: list[str]
    numbers: str  # how close they will be


class Background(BaseModel):
    """What the counts cannot say."""

    about: dict[str, str] = {}  # facts for the report's last table
    repeating: Repeating | None = None
    equal_buckets: bool = False  # the test set was held out to have as many long sentences as short ones
    report: ReportConfig = ReportConfig()
    warnings: list[str] = []  # about the data or the outputs
    caveats: list[str] = []  # those of the warnings without which a score could be misread


class Results(Background):
    format: int = formats.RESULTS.version
    signature: str
    chrf_signature: str
    unit: LengthUnit
    settings: ScoreConfig
    systems: dict[str, SystemScores]
    comparisons: list[Comparison]
    leaders: list[Lead | None] = []  # for each bucket, and then for all sentences
    leaders_without_attention: list[Lead | None] = []
    long_leads: list[Lead] = []  # on long sentences, for each two models whose states were counted
    left_out: int = 0  # test sentences that are not scored, since a model trained on them
    copied: int = 0  # test sentences whose reference is their source. They are left out of retention and faults.
    other_tests: dict[str, "Results"] = {}  # each scored whole
    # Of another test set: how many of its sentences a model trained on, and its scores without them.
    trained_on: int = 0
    unseen: "Results | None" = None
    is_outdated: bool = Field(default=False, exclude=True)  # its counts would be judged otherwise today

    @property
    def first(self) -> SystemScores:
        return next(iter(self.systems.values()))

    @property
    def has_seeds(self) -> bool:
        """Whether some system is a mean over several."""
        return any(system.seeds for system in self.systems.values())

    def with_systems(self, names: Sequence[str]) -> "Results":
        """For drawing some of them. The comparisons are left as they are."""
        return self.model_copy(update={"systems": {name: self.systems[name] for name in names}})

    def to_bytes(self) -> bytes:
        content = self.model_dump(mode="json")
        return json_bytes({"format": content.pop("format")} | content)

    @classmethod
    def load(cls, folder: Path) -> "Results":
        remedy = "Name the --out folder of a finished `run`, `evaluate` or `score`."
        return formats.RESULTS.read_record(cls, folder / RESULTS, remedy)
