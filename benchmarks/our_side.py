"""onevector's side of the benchmarks."""

import shutil
from pathlib import Path

import numpy as np
import torch
from eole_side import BATCH_TOKENS, EXPANSION, HEADS, LAYERS, MAX_LENGTH, REPORT_EVERY, SIZE

import onevector
from onevector.config.schema import DataConfig, ModelEntry
from onevector.data.prepared import PreparedCorpus
from onevector.runs.cpu_precision import prefers_bfloat16
from onevector.runs.folder import RunFolder
from onevector.runs.jobs import Job
from onevector.runs.specs import ModelSpec
from onevector.runtime.devices import now
from onevector.runtime.products import fast_products
from onevector.storage.model_folder import ModelMetadata
from onevector.training.sampler import BucketBatchSampler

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
_TRANSFORMER = {"name": "transformer", "layers": LAYERS, "heads": HEADS, "expansion": EXPANSION}
MODELS = {
    "LSTM": {},
    "LSTM with input feeding": {"input_feeding": True},
    "Transformer": {"encoder": _TRANSFORMER, "decoder": _TRANSFORMER},
}
_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def matmul_rate(device: str, precision: str) -> float:
    """The best operations a second on large square matrices, in the precision that training used."""
    size = 8192 if device == "cuda" else 2048
    layer = torch.nn.Linear(size, size, bias=False, device=device, dtype=_DTYPES[precision]).requires_grad_(False)
    seconds = []
    with fast_products(layer):
        for _ in range(10):
            start = now()
            layer(layer.weight)
            seconds.append(now() - start)
    return 2 * size**3 / min(seconds)


def timed_training(
    system: ModelEntry, prepared: PreparedCorpus, folder: Path, name: str, clock=now
) -> dict[str, float]:
    """Train through Lightning, as `onevector train` does. As for Eole, speed leaves out the first steps."""
    spec = ModelSpec(system)
    steps = system.train.steps
    metadata = spec.metadata(1, prepared, DataConfig())
    job = Job(name, RunFolder(folder).model_dir(name, 1), spec, metadata, prepared, prefers_bfloat16([system]))
    shutil.rmtree(job.folder, ignore_errors=True)
    job.lay_out(DataConfig())
    times = {}
    job.train(lambda step, *_: times.update({step: clock()} if step in (REPORT_EVERY, steps) else {}))

    index = prepared.split("train").index
    batches = [index[rows] for rows in BucketBatchSampler(index, system.train, job.seed).planned()]
    pairs, seconds = np.concatenate(batches[REPORT_EVERY:]), times[steps] - times[REPORT_EVERY]
    outcome = ModelMetadata.read(job.folder).outcome
    return {
        "tokens_a_second": (int(pairs["target"].sum()) + len(pairs)) / seconds,
        "operations_a_second": _operations(pairs, system, len(prepared.tokenizer.target)) / seconds,
        "precision": outcome.precision,
        "steps": steps,
        "seconds": outcome.seconds,
        "loss": outcome.history[-1]["validation_loss"],
    }


def _operations(pairs: np.ndarray, system: ModelEntry, vocabulary: int) -> float:
    """What an ordinary LSTM translator with attention and a full softmax needs: 6 for each weight and real token."""
    source, target, width, embedding = pairs["source"] + 1.0, pairs["target"] + 1.0, system.width, system.embedding
    encoder = 4 * width * (embedding + width // 2)
    recurrence = 4 * width * (width + embedding * (1 + system.input_feeding))
    decoder = recurrence + width * width + 2 * width * embedding + embedding * vocabulary
    return 6 * (encoder * source.sum() + decoder * target.sum() + 2 * width * (source * target).sum())


class Ours:
    """At the sizes that Eole gets."""

    def __init__(self, work: Path, prepared: PreparedCorpus, device: str):
        self.prepared, self.device, self.folder = prepared, device, work / f"onevector-{device}"

    def train(self, name: str, steps: int, how: dict, model: str = "LSTM", precision: str = "auto") -> dict[str, float]:
        train = {"steps": steps, "validate_every": steps, "batch_tokens": BATCH_TOKENS, "max_length": MAX_LENGTH}
        settings = {"width": SIZE, "embedding": SIZE, "attention": "dot"} | MODELS[model]
        system = ModelEntry(
            **settings | how["model"], train=train | how["train"] | {"accelerator": self.device, "precision": precision}
        )
        return timed_training(system, self.prepared, self.folder, name)

    def translate(
        self, name: str, sources: list[str], batch_size: int, approximate: bool = False
    ) -> tuple[list[str], float]:
        translator = onevector.load(self.folder / "models" / name / "seed-1", device=self.device)
        start = now()
        return translator.texts(translator.search(sources, 5, batch_size, approximate=approximate)), now() - start
