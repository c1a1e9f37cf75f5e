"""The sentences of one range of lengths, scored for every system and seed, as they are and resampled."""

from typing import Any

import numpy as np

from onevector.evaluation import faults
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.counts import NUMBERS, SLOTS, TOKENS, Counts
from onevector.evaluation.intervals import Seeds, estimate, ratio, summed_samples
from onevector.evaluation.results import THIN, Bucket, BucketScores


class Subset:
    def __init__(self, counts: Counts, bucket: Bucket, among: np.ndarray, resamples: int):
        """`among` says which sentences may be in it, whatever their length."""
        self.counts = counts
        self.bucket = bucket
        self.inside = bucket.holds(counts.lengths) & among
        self.size = int(self.inside.sum())
        self.mean_length = counts.lengths[self.inside].sum() / max(1, self.size)
        self._bleu = {
            name: np.full((1 + resamples, len(system.rows)), np.nan) for name, system in counts.systems.items()
        }
        self.fault_sums: dict[str, np.ndarray] = {}  # [1 + resamples, columns], over all of a system's seeds
        if self.size:
            self._resample(resamples)

    def _resample(self, resamples: int) -> None:
        """All systems get the same draws, so that their differences are paired."""
        tables = {}  # each [sentences, columns]
        for name, system in self.counts.systems.items():
            tables[name, "bleu"] = np.hstack(list(system.rows[:, self.inside, stats.BLEU_COLUMNS]))
            if system.faults is not None:
                by_seed = system.faults[:, self.inside]
                tables[name, "faults"] = np.where(by_seed.min(0) < 0, -1, by_seed.sum(0))  # lacking in one, in all
        sums = summed_samples(np.hstack(list(tables.values())), resamples, [self.bucket.lo, self.bucket.hi or 0])
        ends = np.cumsum([table.shape[1] for table in tables.values()])
        for (name, kind), own_sums in zip(tables, np.split(sums, ends[:-1], axis=1), strict=True):
            if kind == "bleu":
                self._bleu[name] = stats.bleu(own_sums.reshape(*self._bleu[name].shape, -1))
            else:
                self.fault_sums[name] = own_sums

    @property
    def is_thin(self) -> bool:
        return self.size < THIN

    def bleu(self, seeds: Seeds) -> np.ndarray:
        """[1 + resamples]: the mean over those seeds."""
        return self._bleu[seeds.system][:, seeds.places].mean(1)

    def bleu_difference(self, first: Seeds, second: Seeds) -> np.ndarray:
        return self.bleu(first) - self.bleu(second)

    def bleu_ratio(self, first: Seeds, second: Seeds) -> np.ndarray:
        return ratio(self.bleu(first), self.bleu(second))

    def scores(self, seeds: Seeds, control: Seeds | None = None) -> dict[str, Any]:
        """The fields of `Scores`."""
        if not self.size:
            return {"n": 0}
        system = self.counts.systems[seeds.system]

        def own(array: np.ndarray) -> np.ndarray:
            return array[list(seeds.places)][:, self.inside]

        sums = own(system.rows).sum(1)  # [seeds, columns]
        bleu = estimate(self.bleu, seeds, lowest=0, highest=100)
        scores = {
            "n": self.size,
            "mean_length": self.mean_length,
            "bleu": bleu.value,
            "ci": bleu.ci,
            "chrf": np.mean([stats.chrf(row) for row in sums]),
            "length_ratio": stats.length_ratio(sums).mean(),
            "capped": sums[:, stats.CAPPED].mean(),
        }
        if control and control.system != seeds.system:
            scores["of_control"] = estimate(self.bleu_ratio, seeds, control, lowest=0)
        if system.cut is not None:
            scores["truncated"] = own(system.cut)[0].sum()
        if system.floor is not None:
            scores["floor"] = stats.bleu(own(system.floor).sum(1)).mean()
        if system.faults is not None:
            rows = own(system.faults)
            scores["diagnosis"] = faults.diagnosis(np.where(rows.min((0, 1)) < 0, -1, rows.sum((0, 1))))
        if system.sizes is not None:
            means = own(system.sizes).mean((0, 1))
            scores |= {"tokens": means[TOKENS], "slots": means[SLOTS], "readable": means[NUMBERS]}
        return scores

    def bucket_scores(self, seeds: Seeds, control: Seeds | None = None) -> BucketScores:
        return BucketScores(lo=self.bucket.lo, hi=self.bucket.hi, thin=self.is_thin, **self.scores(seeds, control))
