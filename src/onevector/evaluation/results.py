"""results.json: scores by length, retention and paired tests, all from sentence counts."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from onevector.config.schema import LengthUnit, ScoreConfig
from onevector.evaluation.bootstrap import interval, resampled_bleu
from onevector.evaluation.buckets import THIN, Bucket, buckets_of, retention_ranges
from onevector.evaluation.counts import CAPPED, OUTPUT_LENGTH, REFERENCE_LENGTH, Counts, bleu, chrf
from onevector.evaluation.measurements import Studies
from onevector.storage.files import read_record, write_json

FORMAT = 1
FILE = "results.json"

Interval = list[float] | None


class Scores(BaseModel):
    n: int
    mean_length: float | None = None
    bleu: float | None = None
    ci: Interval = None
    chrf: float | None = None
    length_ratio: float | None = None
    capped: float | None = None  # outputs cut off by the search's length cap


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


class TrainedHere(BaseModel):
    """What is known of a system beyond its outputs, when an experiment trained it."""

    encoder: str | None = None
    attention: str | None = None
    width: int | None = None
    max_length: int | None = None
    parameters: int | None = None
    known_words: Scores | None = None
    training: list[Training] = []
    studies: Studies = Studies()  # of the first seed's model


class SystemScores(TrainedHere, Curve):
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


class Results(BaseModel):
    format: int = FORMAT
    signature: str
    chrf_signature: str
    unit: LengthUnit
    settings: ScoreConfig
    about: dict[str, str] = {}  # facts for the report's last table
    equal_buckets: bool = False  # the test set was carved to have as many long sentences as short ones
    systems: dict[str, SystemScores]
    comparisons: list[Comparison]
    other_tests: dict[str, "Results"] = {}

    @property
    def seeds(self) -> list[str]:
        """Empty unless there are several."""
        return list(next(iter(self.systems.values())).seeds)

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Results":
        remedy = "Name the --out folder of a finished `run`, `evaluate` or `score`."
        return read_record(cls, folder / FILE, FORMAT, remedy)


class _Subset:
    """The sentences of one range, scored for every system and seed, as they are and resampled."""

    def __init__(self, counts: Counts, bucket: Bucket, resamples: int):
        self.bucket = bucket
        inside = bucket.holds(counts.lengths)
        rows = np.stack(list(counts.systems.values()))[:, :, inside]
        self.size = rows.shape[2]
        self.mean_length = counts.lengths[inside].sum() / max(1, self.size)
        self.sums = rows.sum(2)  # [systems, seeds, columns]
        # [1 + resamples, systems, seeds]: first the sentences as they are
        self.bleu = np.full((1 + resamples, *self.sums.shape[:2]), np.nan)
        if self.size:
            self.bleu[0] = bleu(self.sums)
            self.bleu[1:] = resampled_bleu(rows, resamples, [bucket.lo, bucket.hi or 0])

    def scores(self, system: int, seeds: slice) -> dict[str, Any]:
        if not self.size:
            return {"n": 0}
        sums = self.sums[system, seeds]
        value, ci = _estimate(self.bleu[:, system, seeds])
        return {
            "n": self.size,
            "mean_length": self.mean_length,
            "bleu": value,
            "ci": ci,
            "chrf": np.mean([chrf(row) for row in sums]),
            "length_ratio": np.mean(sums[:, OUTPUT_LENGTH] / np.maximum(sums[:, REFERENCE_LENGTH], 1)),
            "capped": sums[:, CAPPED].mean(),
        }

    def bucket_scores(self, system: int, seeds: slice) -> BucketScores:
        return BucketScores(**self.bucket._asdict(), thin=self.size < THIN, **self.scores(system, seeds))


def _estimate(samples: np.ndarray) -> tuple[float | None, Interval]:
    """[1 + resamples, seeds] -> the mean over seeds, and its interval."""
    means = samples.mean(1)
    return (float(means[0]), interval(means[1:])) if np.isfinite(means[0]) else (None, None)


def _halving(buckets: list[_Subset], system: int, seeds: slice) -> Halving:
    """Where the line between the buckets' mean lengths first falls to half of its first point."""
    buckets = [bucket for bucket in buckets if bucket.size >= THIN]
    if len(buckets) < 2:
        return Halving(value=None, ci=None)
    lengths = np.array([bucket.mean_length for bucket in buckets])
    scores = np.stack([bucket.bleu[:, system, seeds].mean(1) for bucket in buckets], 1)
    excess = scores - scores[:, :1] / 2  # [1 + resamples, buckets]
    after, rows = (excess <= 0).argmax(1), np.arange(len(excess))  # 0 where it never halves
    above, below = excess[rows, after - 1], excess[rows, after]
    share = above / np.where(after > 0, above - below, np.nan)
    value, ci = _estimate((lengths[after - 1] + share * (lengths[after] - lengths[after - 1]))[:, None])
    return Halving(value=value, ci=ci)


def _difference(samples: np.ndarray, sentences: int) -> Difference:
    value, ci = _estimate(samples)
    return Difference(value=value, ci=ci, significant=bool(ci and sentences >= THIN and ci[0] * ci[1] > 0))


def summarise(counts: Counts, settings: ScoreConfig) -> Results:
    """Every system is compared with the first."""
    whole, short, long, *buckets = (
        _Subset(counts, bucket, settings.resamples)
        for bucket in [
            Bucket(1, None),
            *retention_ranges(counts.lengths, settings.short, settings.long),
            *buckets_of(settings.buckets),
        ]
    )
    retention = long.bleu / np.where(short.bleu > 0, short.bleu, np.nan)
    each_seed = {str(seed): slice(i, i + 1) for i, seed in enumerate(counts.seeds) if len(counts.seeds) > 1}

    def curve(system: int, seeds: slice) -> dict[str, Any]:
        value, ci = _estimate(retention[:, system, seeds])
        ranges = {"short": short.bucket_scores(system, seeds), "long": long.bucket_scores(system, seeds)}
        return whole.scores(system, seeds) | {
            "buckets": [bucket.bucket_scores(system, seeds) for bucket in buckets],
            "halving": _halving(buckets, system, seeds),
            "retention": Retention(value=value, ci=ci, **ranges),
        }

    def comparison(system: int) -> Comparison:
        gain, fewest = retention[:, system] - retention[:, 0], min(short.size, long.size)
        return Comparison(
            system=names[system],
            baseline=names[0],
            bleu=_difference(whole.bleu[:, system] - whole.bleu[:, 0], whole.size),
            retention=_difference(gain, fewest),
            retention_by_seed={seed: _difference(gain[:, only], fewest) for seed, only in each_seed.items()},
        )

    names = list(counts.systems)
    return Results(
        signature=counts.signatures[0],
        chrf_signature=counts.signatures[1],
        unit=counts.unit,
        settings=ScoreConfig(**settings.model_dump(include=set(ScoreConfig.model_fields))),
        systems={
            name: SystemScores(
                **curve(i, slice(None)), seeds={seed: Curve(**curve(i, only)) for seed, only in each_seed.items()}
            )
            for i, name in enumerate(names)
        },
        comparisons=[comparison(system) for system in range(1, len(names))],
        other_tests={name: summarise(other, settings) for name, other in counts.other_tests.items()},
    )


def resummarise(results: Results, counts: Counts, settings: ScoreConfig) -> Results:
    """The same results in other buckets or ranges."""
    fresh = summarise(counts, settings)
    fresh.about, fresh.equal_buckets = results.about, results.equal_buckets
    for name, test in fresh.other_tests.items():
        test.about = results.other_tests[name].about
    for name, system in fresh.systems.items():
        for field in TrainedHere.model_fields:
            setattr(system, field, getattr(results.systems[name], field))
    return fresh
