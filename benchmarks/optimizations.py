"""What each optimisation gains alone, on the config that it serves.

A process with it and one without take turns, step by step, because a machine's speed drifts by more than some gains.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

from onevector.runtime.devices import tune_memory

STEPS, SEARCHES, SENTENCES = 60, 6, 96
FULL_SOFTMAX = "europarl train.sampled_softmax=null"
# The optimisation, and the work that it is timed on. All the others stay on.
CASES = [
    ("the whole fast path", "europarl"),
    ("recurrence", "europarl"),
    ("rows", "europarl"),
    ("loss", FULL_SOFTMAX),
    ("recurrence", "europarl model.input_feeding=true"),
    ("memory reuse", FULL_SOFTMAX),
    ("the whole fast path", "search"),
    ("recurrence", "search"),
    ("oneDNN products", "search"),
    ("top-k", "approximate"),
    ("int8", "approximate"),
    ("pooled normaliser", "approximate"),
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


def _switch_off(name: str) -> None:
    module, attribute, value = {
        "recurrence": ("recurrence", "is_fast", lambda _: False),
        "rows": ("rows", "is_fast", lambda _: False),
        "loss": ("loss", "is_fast", lambda _: False),
        "oneDNN products": ("linear", "USE_ONEDNN", False),
        "top-k": ("vocabulary", "is_fast", lambda _: False),
        "int8": ("linear", "is_approximate", lambda _: False),
        "pooled normaliser": ("vocabulary", "is_approximate", lambda _: False),
    }[name]
    setattr(import_module(f"onevector.model.ops.{module}"), attribute, value)


def _set_up(data: str, work: str, without: str) -> Callable[[], object]:
    if without != "memory reuse":
        tune_memory()
    import torch

    import onevector
    from onevector.config import loading
    from onevector.data.prepare import prepare
    from onevector.runtime.progress import no_progress

    torch.manual_seed(1)
    torch.set_num_threads(1)
    if without not in ("", "memory reuse", "the whole fast path"):
        _switch_off(without)
    experiment = loading.load(loading.find("europarl"), [f"data.path={data}", *work.split()[1:]])
    prepared, fast = prepare(experiment.data, no_progress), without != "the whole fast path"
    if work.startswith("europarl"):
        return _training(experiment.models["attention"], prepared, fast)
    # With the shipped attention model, on validation sentences of every length.
    sources = [source for source, _ in prepared.sentences("validation")]
    search = onevector.load("en-fr/attention", device="cpu", fast_path=fast).search
    return partial(search, sources[:: len(sources) // SENTENCES], 5, batch_size=32, approximate=work == "approximate")


def _training(system, prepared, fast: bool) -> Callable[[], None]:
    """Whole steps, spread over the run."""
    from onevector.model import ops
    from onevector.parts.build import build_model
    from onevector.training.datamodule import TranslationDataModule, as_tensors
    from onevector.training.module import make_optimizer

    model, data = build_model(system, {}, *prepared.tokenizer.sizes), TranslationDataModule(prepared, system.train, 1)
    optimizer, stride = make_optimizer(model, system.train), system.train.steps // STEPS
    steps = list(enumerate(data.sampler.planned()))[stride // 2 :: stride]
    batches = iter([as_tensors(data.training_batch(*step)) for step in steps])

    def step() -> None:
        batch = next(batches)
        optimizer.zero_grad()
        with ops.fast_path(fast):
            loss = model.loss(batch)
        (loss / batch.step_tokens).backward()
        optimizer.step()

    return step


if __name__ == "__main__":
    work = _set_up(*sys.argv[1:])
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start, flush=True)
