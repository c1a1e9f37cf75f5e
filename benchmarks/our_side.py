"""onevector at the sizes that Eole gets."""

import shutil
from pathlib import Path

import torch
from eole_side import BATCH_TOKENS, MAX_LENGTH, REPORT_EVERY, SIZE

import onevector
from onevector.acceleration.products import matmul
from onevector.config.schema import Experiment, System
from onevector.data.prepared import Prepared
from onevector.data.sampler import BucketBatchSampler
from onevector.pipeline.jobs import jobs_of
from onevector.runtime.devices import now
from onevector.storage.model_folder import ModelMetadata

# For speed, the same work as Eole: a full softmax, and batches drawn evenly from the corpus.
PLAIN = {"model": {}, "train": {"curriculum": None}}
# For quality, what suits a short run. The curriculum is gentler than the one that a single vector needs.
RECIPE = {
    "model": {"position_prior": True},
    "train": {
        "sampled_softmax": {},
        "curriculum": {"start": 20, "until": 0.6, "short_bias": 0},
        "learning_rate": 2.5e-3,
        "warmup_steps": 60,
        "decay_share": 0.5,
    },
}


def matmul_rate(device: str) -> float:
    """The best operations a second on large square matrices, by either library, in the precision that training uses."""
    size, dtype = (8192, torch.bfloat16) if device == "cuda" else (2048, torch.float32)
    matrix, seconds = torch.randn(size, size, device=device, dtype=dtype), []
    for multiply in [torch.matmul, matmul] * 5:
        start = now()
        multiply(matrix, matrix)
        seconds.append(now() - start)
    return 2 * size**3 / min(seconds)


class Ours:
    def __init__(self, work: Path, prepared: Prepared, device: str):
        self.prepared, self.device, self.folder = prepared, device, work / f"onevector-{device}"

    def train(self, name: str, steps: int, how: dict, input_feeding: bool = False) -> dict[str, float]:
        """Train through Lightning, as `onevector train` does. As for Eole, speed leaves out the first steps."""
        train = {"steps": steps, "validate_every": steps, "batch_tokens": BATCH_TOKENS, "max_length": MAX_LENGTH}
        model = {"width": SIZE, "embedding": SIZE, "attention": "dot", "input_feeding": input_feeding}
        system = System(**model | how["model"], train=train | how["train"] | {"accelerator": self.device})
        experiment = Experiment(models={name: system}, train={"accelerator": self.device})
        (job,) = jobs_of(experiment, self.prepared, {}, self.folder)
        shutil.rmtree(job.folder, ignore_errors=True)
        job.lay_out()
        times = {}
        job.train(lambda step, *_: times.update({step: now()} if step in (REPORT_EVERY, steps) else {}))

        index = self.prepared.split("train").index
        batches = [index[rows] for rows in BucketBatchSampler(index, system.train, job.metadata.recipe.seed)][
            REPORT_EVERY:
        ]
        tokens = sum(int(batch["target"].sum()) + len(batch) for batch in batches)
        seconds = times[steps] - times[REPORT_EVERY]
        return {
            "tokens_a_second": tokens / seconds,
            "operations_a_second": sum(self._operations(batch, input_feeding) for batch in batches) / seconds,
            "steps": steps,
            "seconds": ModelMetadata.read(job.folder).outcome.seconds,
        }

    def _operations(self, batch, input_feeding: bool) -> float:
        """What a full-softmax step's matrix products need for real tokens: 6 for each weight and token."""
        source, target = batch["source"] + 1.0, batch["target"] + 1.0
        encoder = 4 * SIZE * (SIZE + SIZE // 2)
        recurrence, query_and_readout = 4 * SIZE * SIZE * (2 + input_feeding), 3 * SIZE * SIZE
        decoder = recurrence + query_and_readout + SIZE * len(self.prepared.tokenizer.target)
        return 6 * (encoder * source.sum() + decoder * target.sum() + 2 * SIZE * (source * target).sum())

    def translate(self, name: str, sources: list[str], batch_size: int) -> tuple[list[str], float]:
        translator = onevector.load(self.folder / "models" / name / "seed-1", device=self.device)
        start = now()
        return translator.translate(sources, beam=5, batch_size=batch_size), now() - start
