"""The first thing to run on a GPU: its speed, a short Europarl pair and its tests. Writes a Markdown table as it goes.

It runs from a source tree, with any Python that has the kit's libraries. Given a prepared folder, it is offline.
"""

import argparse
import gc
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = str(ROOT / "src"), str(ROOT / "tests")

import torch
from eole_side import REPORT_EVERY
from our_side import timed_training

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.runtime.devices import computing, core_count, device_name, now, pick_device, pick_precision
from onevector.runtime.progress import log, no_progress
from onevector.runtime.workers import tune_memory
from onevector.storage.files import discard_folder
from onevector.training import cuda_graphs

TIME_LIMIT = 570  # seconds; the tests come last, and get what is left
TRAINING_SECONDS = 40  # for each model of the pair
SMALLER = ["data.max_pairs=300000", "data.held_out.test=100", "data.held_out.validation=25"]
SMALLER += ["studies=[]", "evaluate.other_tests={}"]
# The same steps at sizes that a CPU can manage.
REHEARSAL = {"model.width": 64, "model.embedding": 64, "train.batch_tokens": 500, "train.precision": "32-true"}
# The sizes at which docs/hardware.md gives Eole's speed.
COMPARED = {"model.width": 512, "model.embedding": 512, "model.encoder.layers": 1, "train.batch_tokens": 8000}
_LAYERS = "{name: transformer, layers: 3, heads: 8, expansion: 4}"
DESIGNS = {
    "europarl-gpu's attention model": {},
    "LSTM with attention": COMPARED,
    "LSTM with input feeding": COMPARED | {"model.input_feeding": True},
    "Transformer, 3 + 3 layers": COMPARED | {"model.encoder": _LAYERS, "model.decoder": _LAYERS},
}
GPU_TESTS = ["tests/runtime/test_gpu.py", "tests/training/test_cuda_graphs.py"]


def gpu_tests(file: Path, seconds: float) -> str:
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "-m", "gpu", *GPU_TESTS]
    with file.open("w") as output:
        try:
            status = subprocess.run(
                command,
                cwd=ROOT,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=max(1, seconds),
            ).returncode
        except subprocess.TimeoutExpired:
            return f"FAILED: out of time. {file.name} has those that ran"
    summary = file.read_text().strip().splitlines()[-1].strip("= ")
    return f"FAILED: {summary}. See {file.name}" if status else summary


class Clock:
    """It stands still while graphs are recorded, since a long run pays for that only once."""

    def __init__(self, recorder: type[cuda_graphs.Recorder]):
        self.recording, self.shapes, clock = 0.0, 0, self

        class Timed(recorder):
            def record(self, passes):
                start = now()
                replays = super().record(passes)
                clock.recording, clock.shapes = clock.recording + now() - start, clock.shapes + 1
                return replays

        self.recorder = Timed

    def __call__(self) -> float:
        return now() - self.recording


def measurements(settings: list[str], device: str, work: Path, seconds: float) -> Iterator[list[str]]:
    recorder, smaller = cuda_graphs.Recorder, {}
    if device == "cpu":
        from support.graphs import Rerun

        recorder, smaller = Rerun, REHEARSAL

    def overrides(design: dict) -> list[str]:
        return [*settings, *(f"{key}={value}" for key, value in (design | smaller).items())]

    def speed(design: dict, graphs: bool) -> tuple[float, str]:
        steps = (10 if device == "cuda" else 2) * REPORT_EVERY
        # Without dropout, the two paths should reach the same loss.
        plain = {"train.steps": steps, "train.curriculum": "null", "model.dropout": 0, "train.fast_path": graphs}
        system = loading.load(loading.find("europarl-gpu"), overrides(design | plain)).models["attention"]
        clock = Clock(recorder)
        cuda_graphs.Recorder = clock.recorder
        if device == "cuda":
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        with computing(core_count()):
            run = timed_training(system, prepared, work, "speed", clock)
        facts = [f"{run['tokens_a_second']:,.0f} target tokens a second", f"validation loss {run['loss']:.4f}"]
        facts.append(
            f"peak memory {torch.cuda.max_memory_reserved() / 1e9:.1f} GB" if device == "cuda" else "no GPU memory"
        )
        if graphs:
            facts.append(f"{clock.recording:.1f} s to record {clock.shapes} shapes")
            # The check alone records two.
            facts += ["FAILED: it trained without graphs, and the log says why"] * (clock.shapes <= 2)
        return run["tokens_a_second"], ", ".join(facts)

    experiment = loading.load(loading.find("europarl-gpu"), overrides({}))
    prepared, rates = prepare(experiment.data, no_progress), []
    for name, design in DESIGNS.items():
        for graphs in (False, True):
            rate, facts = speed(design, graphs)
            rates.append(rate)
            yield [f"{name}, {'with' if graphs else 'without'} graphs", facts]

    cuda_graphs.Recorder = recorder
    steps = max(2, round(seconds * rates[0] / experiment.train.batch_tokens))
    schedule = [f"train.steps={steps}", f"train.validate_every={steps}", f"train.warmup_steps={steps // 10}"]
    discard_folder(work / "pair")
    results = onevector.run("europarl-gpu", [*overrides({}), *schedule], out=work / "pair")
    for name, system in results["systems"].items():
        retention, took = system["retention"]["value"] or 0, system["training"][0]["seconds"]
        yield [
            f"{name}, {steps:,} steps beside the other model",
            f"{took:.0f} s, {system['bleu']:.1f} BLEU, retention {retention:.2f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", default="Helsinki-NLP/europarl", help="Europarl en-fr: a Hub id, its files or a prepared folder"
    )
    parser.add_argument(
        "--device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="cpu rehearses it at small sizes, with a stand-in for the graphs",
    )
    parser.add_argument(
        "--seconds", type=float, default=TRAINING_SECONDS, help="of training for each model, were it alone"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/work/gpu-check")
    arguments, start = parser.parse_args(), time.monotonic()
    tune_memory()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    log.setLevel(logging.INFO)
    settings = [*SMALLER, f"data.path={arguments.data}", f"train.accelerator={arguments.device}"]
    arguments.out.mkdir(parents=True, exist_ok=True)
    table = arguments.out / "table.md"
    table.write_text("| Measure | Result |\n|---|---|\n")

    def record(measure: str, result: str) -> None:
        with table.open("a") as file:
            print(f"| {measure} | {result} |", file=file)
        print(f"{measure}: {result}", flush=True)

    try:
        device = pick_device(arguments.device, "--device")
    except onevector.OnevectorError as error:
        sys.exit(f"Error: {error}")
    record("Device", f"{device_name(device)}, {pick_precision('auto', device)}, torch {torch.__version__}")
    try:
        for row in measurements(settings, arguments.device, arguments.out, arguments.seconds):
            record(*row)
    except (onevector.OnevectorError, RuntimeError) as error:  # the tests may still say why
        record("Training", f"FAILED: {' '.join(str(error).split())}")
    record("GPU tests", gpu_tests(arguments.out / "tests.log", TIME_LIMIT - (time.monotonic() - start)))
    record("This check", f"{(time.monotonic() - start) / 60:.1f} min")
    print(f"Written to {table}.")
    sys.exit("FAILED" in table.read_text())


if __name__ == "__main__":
    main()
