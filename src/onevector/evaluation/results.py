"""results.json: scores by length, retention and paired tests, all from sentence counts."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from onevector.config import LengthUnit, ScoreConfig
from onevector.evaluation.bootstrap import interval, resampled_bleu
from onevector.evaluation.buckets import THIN, Bucket, buckets_of, retention_ranges
from onevector.evaluation.counts import CAPPED, OUTPUT_LENGTH, REFERENCE_LENGTH, Counts, bleu, chrf
from onevector.storage import DamagedFile, read_json, write_json

FORMAT = 1
FILE = "results.json"

Interval = list[float] | None


class Scores(BaseModel):
    n: int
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
    def label(self) -> str:
        return str(Bucket(self.lo, self.hi))


class Retention(BaseModel):
    value: float | None  # BLEU on the long range over BLEU on the short one
    ci: Interval
    short: BucketScores
    long: BucketScores


class Curve(Scores):
    buckets: list[BucketScores]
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


class SystemScores(Curve):
    seeds: dict[str, Curve] = {}  # each seed's own, when there are several
    parameters: int | None = None
    known_words: Scores | None = None
    training: list[Training] = []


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

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "Results":
        remedy = "Name the --out folder of a finished `run`, `evaluate` or `score`."
        try:
            return cls(**read_json(folder / FILE, FORMAT, remedy))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise DamagedFile(f"{folder / FILE} is damaged at {place}. {remedy}") from error


class _Subset:
    """The sentences of one range, scored for every system and seed, as they are and resampled."""

    def __init__(self, counts: Counts, bucket: Bucket, resamples: int):
        self.bucket = bucket
        rows = np.stack(list(counts.systems.values()))[:, :, bucket.holds(counts.lengths)]
        self.size = rows.shape[2]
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
                **curve(i, slice(None)),
                seeds={seed: Curve(**curve(i, only)) for seed, only in each_seed.items()},
            )
            for i, name in enumerate(names)
        },
        comparisons=[comparison(system) for system in range(1, len(names))],
    )


def resummarise(results: Results, counts: Counts, settings: ScoreConfig) -> Results:
    """The same results in other buckets or ranges."""
    fresh = summarise(counts, settings)
    fresh.about, fresh.equal_buckets = results.about, results.equal_buckets
    for name, system in fresh.systems.items():
        old = results.systems[name]
        system.parameters, system.known_words, system.training = old.parameters, old.known_words, old.training
    return fresh
