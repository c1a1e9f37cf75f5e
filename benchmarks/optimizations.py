"""What each optimisation gains alone, on the config that it serves.

A process with it and one without take turns, step by step, because a machine's speed drifts by more than some gains.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from onevector.runtime.workers import tune_memory

STEPS, SEARCHES, SENTENCES = 60, 6, 96
FULL_SOFTMAX = "europarl train.sampled_softmax=null"
# The optimisation, and the work that it is timed on. All the others stay on.
CASES = [
    ("recurrence", "europarl"),
    ("recurrence", "europarl model.input_feeding=true"),
    ("recurrence", "search"),
    ("loss", FULL_SOFTMAX),
    ("oneDNN's products", "europarl"),
    ("oneDNN's products", "europarl model.input_feeding=true"),
    ("oneDNN's products", "search"),
    ("8-bit products", "approximate"),
]


def gains(data: str) -> Iterator[list[str]]:
    def start(work: str, without: str) -> subprocess.Popen:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, __file__, data, work, without], **pipes)

    def turn(process: subprocess.Popen) -> float:
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    for name, work in CASES:
        with start(work, name) as off, start(work, "") as on:
            turns = [(turn(off), turn(on)) for _ in range(STEPS if work.startswith("europarl") else SEARCHES)][1:]
        without, with_it = (sum(side) / len(turns) for side in zip(*turns, strict=True))
        yield [f"{name}, on {work}", f"{with_it:.3f} s", f"{without:.3f} s without", f"{without / with_it:.2f} times"]


def _set_up(data: str, work: str, without: str) -> Callable[[], object]:
    tune_memory()
    import torch

    import onevector
    from onevector.config import loading
    from onevector.data.prepare import prepare
    from onevector.runtime import products
    from onevector.runtime.progress import no_progress

    torch.manual_seed(1)
    torch.set_num_threads(1)
    experiment = loading.load(loading.find("europarl"), [f"data.path={data}", *work.split()[1:]])
    prepared = prepare(experiment.data, no_progress)
    if work.startswith("europarl"):
        model, work_once = _training(experiment.models["attention"], prepared)
    else:  # with the shipped attention model, on validation sentences of every length
        sources = [source for source, _ in prepared.sentences("validation")]
        translator, approximate = onevector.load("en-fr/attention", device="cpu"), work == "approximate" and not without
        sample = sources[:: len(sources) // SENTENCES]
        model, work_once = translator.model, partial(translator.search, sample, 5, 32, approximate=approximate)
    model.set_fast_path("cpu")
    model.fast_path = None if without == "loss" else "cpu"
    model.decoder.fast_path = None if without == "recurrence" else "cpu"
    if without == "oneDNN's products":
        products._is_worth_it_and_exact = lambda: False
    return products.fast_products(model)(work_once)


def _training(system, prepared):
    """The model, and a function that takes a whole step. The steps are spread over the run."""
    from onevector.training.datamodule import TranslationDataModule, as_tensors
    from onevector.training.module import TranslationModule

    module = TranslationModule(system.model.model_dump(), system.train.model_dump(), 1, *prepared.tokenizer.sizes)
    data, optimizer = (
        TranslationDataModule(prepared, system.train, 1, module.model),
        module.configure_optimizers()["optimizer"],
    )
    stride = system.train.steps // STEPS
    chosen = iter([as_tensors(data.training_batch(step)) for step in range(stride // 2, system.train.steps, stride)])

    def step() -> None:
        batch = next(chosen)
        optimizer.zero_grad()
        (module.model.loss(batch) / batch.step_tokens).backward()
        optimizer.step()

    return module.model, step


if __name__ == "__main__":
    work = _set_up(*sys.argv[1:])
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start, flush=True)
