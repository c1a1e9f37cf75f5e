"""What each optimisation gains alone, on the config that it serves.

A process with it and one without take turns, step by step, because a machine's speed drifts by more than some gains.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from onevector.runtime.devices import tune_memory

STEPS, SEARCHES, SENTENCES = 60, 12, 96
EXACT = ["projected step", "token table", "grouped top-k"]
# The optimisation, the work that it is timed on, and any other that it builds on.
CASES = [
    ("projected LSTM", "europarl", []),
    ("chunked loss", "europarl train.sampled_softmax=null", []),
    ("projected step", "europarl model.input_feeding=true", []),
    ("memory reuse", "europarl train.sampled_softmax=null", ["projected LSTM", "chunked loss", "oneDNN products"]),
    ("projected step", "search", []),
    ("token table", "search", ["projected step"]),
    ("grouped top-k", "search", ["projected step", "token table", "int8", "pooled normaliser"]),
    ("oneDNN products", "search", EXACT),
    ("int8", "search", [*EXACT, "oneDNN products"]),
    ("pooled normaliser", "search", [*EXACT, "int8"]),
]


def gains(data: str) -> Iterator[list[str]]:
    def start(work: str, use: list[str]) -> subprocess.Popen:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, __file__, data, work, *use], **pipes)

    def turn(process: subprocess.Popen) -> float:
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    for name, work, base in CASES:
        with start(work, base) as off, start(work, [*base, name]) as on:
            turns = [(turn(off), turn(on)) for _ in range(SEARCHES if work == "search" else STEPS)][1:]
        without, with_it = (sum(side) / len(turns) for side in zip(*turns, strict=True))
        yield [f"{name}, on {work}", f"{with_it:.3f} s", f"{without:.3f} s without", f"{without / with_it:.2f} times"]


def _set_up(data: str, work: str, use: list[str]) -> Callable[[], object]:
    if "memory reuse" in use:
        tune_memory()
    import torch

    from onevector.config import loading
    from onevector.data.prepare import prepare
    from onevector.models.ops import products
    from onevector.runtime.progress import no_progress

    torch.manual_seed(1)
    torch.set_num_threads(1)
    products.USE_ONEDNN &= "oneDNN products" in use
    name, *overrides = work.replace("search", "europarl").split()
    experiment = loading.load(loading.find(name), [f"data.path={data}", *overrides])
    prepared = prepare(experiment.data, no_progress)
    return _search(prepared, use) if work == "search" else _training(experiment.models["attention"], prepared, use)


def _training(system, prepared, use: list[str]) -> Callable[[], None]:
    """Whole steps, spread over the run."""
    from onevector import acceleration
    from onevector.registry.build import build_model
    from onevector.training.datamodule import TranslationDataModule, as_tensors
    from onevector.training.module import make_optimizer

    model, data = build_model(system, {}, *prepared.tokenizer.sizes), TranslationDataModule(prepared, system.train, 1)
    optimizer, stride = make_optimizer(model, system.train), system.train.steps // STEPS
    steps = list(enumerate(data.sampler.planned()))[stride // 2 :: stride]
    batches = iter([as_tensors(data.training_batch(*step)) for step in steps])

    def step() -> None:
        batch = next(batches)
        optimizer.zero_grad()
        (acceleration.for_training(model, use).loss(batch) / batch.step_tokens).backward()
        optimizer.step()

    return step


def _search(prepared, use: list[str]) -> Callable[[], object]:
    """With the shipped attention model, on validation sentences of every length."""
    import onevector
    from onevector import acceleration

    acceleration.for_search = partial(acceleration.for_search, use=use)
    sources = [source for source, _ in prepared.sentences("validation")]
    translator = onevector.load("en-fr/attention", device="cpu")
    # With none of its parts in use, approximate search is exact.
    return partial(translator.search, sources[:: len(sources) // SENTENCES], 5, batch_size=32, approximate=True)


if __name__ == "__main__":
    work = _set_up(sys.argv[1], sys.argv[2], sys.argv[3:])
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start, flush=True)
