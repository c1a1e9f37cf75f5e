"""What each optimisation gains alone, on the config that it serves. Each measurement is a process of its own."""

import subprocess
import sys
import time
from collections.abc import Iterator

from onevector.runtime.devices import tune_memory

ROUNDS, STEPS, SENTENCES = 3, 10, 96
EXACT = ["projected step", "token table", "grouped top-k"]
# The optimisation, the work that it is timed on, and any other that it builds on.
CASES = [
    ("projected LSTM", "europarl", []),
    ("chunked loss", "europarl train.sampled_softmax=null", []),
    ("projected step", "europarl model.input_feeding=true", []),
    ("oneDNN products", "europarl", ["projected LSTM", "chunked loss"]),
    ("memory reuse", "europarl", []),
    ("flushed denormals", "europarl model.encoder.init=uniform train.curriculum=null", []),
    ("projected step", "search", []),
    ("token table", "search", ["projected step"]),
    ("grouped top-k", "search", []),
    ("int8", "search", EXACT),
    ("pooled normaliser", "search", [*EXACT, "int8"]),
]


def gains(data: str) -> Iterator[list[str]]:
    def seconds(work: str, use: list[str]) -> float:
        return float(subprocess.check_output([sys.executable, __file__, data, work, *use]))

    for name, work, base in CASES:
        rounds = [(seconds(work, base), seconds(work, [*base, name])) for _ in range(ROUNDS)]  # in turns
        without, with_it = (min(side) for side in zip(*rounds, strict=True))
        yield [f"{name}, on {work}", f"{with_it:.2f} s", f"{without:.2f} s without", f"{without / with_it:.2f} times"]


def _measure(data: str, work: str, use: list[str]) -> float:
    if "memory reuse" in use:
        tune_memory()
    import torch

    from onevector.acceleration import products
    from onevector.config import loading
    from onevector.data.prepare import prepare
    from onevector.runtime.progress import no_progress

    torch.set_num_threads(1)
    torch.set_flush_denormal("flushed denormals" in use)
    products.USE_ONEDNN &= "oneDNN products" in use
    name, *overrides = work.replace("search", "europarl").split()
    experiment = loading.load(loading.find(name), [f"data.path={data}", *overrides])
    prepared = prepare(experiment.data, no_progress)
    return _search(prepared, use) if work == "search" else _training(experiment.models["attention"], prepared, use)


def _training(system, prepared, use: list[str]) -> float:
    """Whole steps, spread over the run."""
    from onevector import acceleration
    from onevector.registry.build import build_model
    from onevector.training.datamodule import TranslationDataModule, as_tensors
    from onevector.training.module import make_optimizer

    model, data = build_model(system, {}, *prepared.tokenizer.sizes), TranslationDataModule(prepared, system.train, 1)
    optimizer, stride = make_optimizer(model, system.train), system.train.steps // STEPS
    steps = list(enumerate(data.sampler.planned()))[stride // 2 :: stride]
    times = []
    for batch in [as_tensors(data.training_batch(*step)) for step in steps[-2:] + steps]:
        optimizer.zero_grad()
        (acceleration.for_training(model, use).loss(batch) / batch.step_tokens).backward()
        optimizer.step()
        times.append(time.perf_counter())
    return times[-1] - times[1]


def _search(prepared, use: list[str]) -> float:
    """With the shipped attention model, on validation sentences of every length."""
    from functools import partial

    import onevector
    from onevector import acceleration

    acceleration.for_search = partial(acceleration.for_search, use=use)
    sources = [source for source, _ in prepared.sentences("validation")]
    translator, start = onevector.load("en-fr/attention", device="cpu"), time.perf_counter()
    # With none of its parts in use, approximate search is exact.
    translator.search(sources[:: len(sources) // SENTENCES], 5, batch_size=32, approximate=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(_measure(sys.argv[1], sys.argv[2], sys.argv[3:]))
