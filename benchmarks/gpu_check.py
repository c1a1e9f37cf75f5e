"""The first thing to run on a GPU: its speed, a short Europarl pair and its tests. Writes a Markdown table as it goes.

It runs from a source tree, with any Python that has the kit's libraries. Given a prepared folder, it is offline.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = str(ROOT / "src"), str(ROOT / "tests")

import torch
from eole_side import REPORT_EVERY
from our_side import timed_training

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.runtime.cores import core_count
from onevector.runtime.devices import computing, device_name, now, pick_device, pick_precision, release_memory
from onevector.runtime.progress import log, no_progress
from onevector.runtime.workers import tune_memory
from onevector.storage.files import discard_folder
from onevector.training.graphs import recorder

TIME_LIMIT = 570  # seconds; the tests come last, and get what is left
SEARCH_BATCHES = 64, 256
TRAINING_SECONDS = 40  # for each model of the pair
SMALLER = ["data.max_pairs=300000", "data.held_out.test=100", "data.held_out.validation=25"]
SMALLER += ["studies=[]", "evaluate.other_tests={}"]
# The same steps at sizes that a CPU can manage.
REHEARSAL = {"model.width": 64, "model.embedding": 64, "train.batch_tokens": 200, "train.precision": "32-true"}
# The sizes at which docs/hardware.md gives Eole's speed.
COMPARED = {"model.width": 512, "model.embedding": 512, "model.encoder.layers": 1, "train.batch_tokens": 8000}
_LAYERS = "{name: transformer, layers: 3, heads: 8, expansion: 4}"
DESIGNS = {
    "europarl-gpu's attention model": {},
    "LSTM with attention": COMPARED,
    "LSTM with input feeding": COMPARED | {"model.input_feeding": True},
    "Transformer, 3 + 3 layers": COMPARED | {"model.encoder": _LAYERS, "model.decoder": _LAYERS},
    "A user's encoder, with a sampled softmax": COMPARED
    | {"model.encoder": f"'{ROOT}/examples/slots.py:Slots'", "train.sampled_softmax": "{negatives: 512}"},
    "Mamba-2 and the gated delta rule": COMPARED | {"models": "{attention: {mixers: [mamba2, gated-delta]}}"},
}
GPU_TESTS = ["tests/runtime/test_gpu.py", "tests/training/test_cuda_graphs.py"]


def _environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def gpu_tests(file: Path, seconds: float) -> str:
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "-m", "gpu", *GPU_TESTS]
    with file.open("w") as output:
        try:
            status = subprocess.run(
                command,
                cwd=ROOT,
                env=_environment(),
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

    def __init__(self, base: type[recorder.Recorder]):
        self.recording_seconds = 0.0
        self.shapes = 0
        clock = self

        class Timed(base):
            def record(self, passes):
                start = now()
                replays = super().record(passes)
                clock.recording_seconds += now() - start
                clock.shapes += 1
                return replays

        self.recorder = Timed

    def __call__(self) -> float:
        return now() - self.recording_seconds


class Check:
    def __init__(self, settings: list[str], device: str, work: Path):
        self.settings = settings
        self.device = device
        self.work = work
        if device == "cpu":
            from support.graphs import Rerun

            recorder.Recorder = Rerun
        self.experiment = loading.load(loading.find("europarl-gpu"), self.overrides({}))
        self.prepared = prepare(self.experiment.data, no_progress)
        self.rates: list[float] = []  # target tokens a second, as they are measured

    def overrides(self, design: dict) -> list[str]:
        sizes = design | (REHEARSAL if self.device == "cpu" else {})
        if "model.encoder" in sizes:
            sizes.pop("model.encoder.layers", None)
        return [*self.settings, *(f"{key}={value}" for key, value in sizes.items())]

    def training(self) -> Iterator[list[str]]:
        for name, design in DESIGNS.items():
            yield [f"{name}, without graphs", self._speed(design, graphs=False)]
            yield [f"{name}, with graphs", self._speed(design, graphs=True)]

    def _speed(self, design: dict, graphs: bool) -> str:
        steps = (10 if self.device == "cuda" else 2) * REPORT_EVERY
        # Without dropout, the two paths should reach the same loss.
        plain = {"train.steps": steps, "train.curriculum": "null", "model.dropout": 0, "train.fast_path": graphs}
        entry = loading.load(loading.find("europarl-gpu"), self.overrides(design | plain)).models["attention"]
        untimed = recorder.Recorder
        clock = Clock(untimed)
        recorder.Recorder = clock.recorder
        release_memory()
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        with computing(core_count()):
            run = timed_training(entry, self.prepared, self.work, "speed", clock)
        recorder.Recorder = untimed
        self.rates.append(run["tokens_a_second"])

        facts = [f"{run['tokens_a_second']:,.0f} target tokens a second", f"validation loss {run['loss']:.4f}"]
        if self.device == "cuda":
            facts.append(f"peak memory {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")
        if graphs:
            facts.append(f"{clock.recording_seconds:.1f} s to record {clock.shapes} shapes")
            if clock.shapes <= 2:  # which the self-check alone records
                facts.append("FAILED: it trained without graphs, and the log says why")
        return ", ".join(facts)

    def pair(self, seconds: float) -> Iterator[list[str]]:
        steps = max(2, round(seconds * self.rates[0] / self.experiment.train.batch_tokens))
        schedule = [f"train.steps={steps}", f"train.validate_every={steps}", f"train.warmup_steps={steps // 10}"]
        discard_folder(self.work / "pair")
        results = onevector.run("europarl-gpu", [*self.overrides({}), *schedule], out=self.work / "pair")
        for name, system in results["systems"].items():
            took = system["training"][0]["seconds"]
            scores = f"{system['bleu']:.1f} BLEU, retention {system['retention']['value'] or 0:.2f}"
            yield [f"{name}, {steps:,} steps beside the other model", f"{took:.0f} s, {scores}"]

    def search(self) -> Iterator[list[str]]:
        """With the pair's attention model."""
        model = self.work / "pair/models/attention/seed-1"
        sources = [source for source, _ in self.prepared.sentences("test")]
        translator = onevector.load(model, device=self.device)
        translator.translate(sources[:8])  # to warm up
        for batch_size in SEARCH_BATCHES:
            start = now()
            translator.translate(sources, batch_size=batch_size)
            yield [f"Beam 5, in batches of {batch_size}", f"{len(sources) / (now() - start):,.0f} sentences a second"]
        command = [sys.executable, "-m", "onevector", "translate", model, "--device", self.device]
        start = now()
        subprocess.run(command, input="\n".join(sources).encode(), env=_environment(), capture_output=True, check=True)
        yield [f"`translate` of {len(sources):,} sentences, with its start", f"{now() - start:.1f} s"]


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
    record(
        "Device",
        f"{device_name(device)}, {pick_precision('auto', device, with_graphs=True)}, torch {torch.__version__}",
    )
    try:
        check = Check(settings, arguments.device, arguments.out)
        for row in chain(check.training(), check.pair(arguments.seconds), check.search()):
            record(*row)
    except (
        onevector.OnevectorError,
        RuntimeError,
        subprocess.CalledProcessError,
    ) as error:  # the tests may still say why
        record("Training", f"FAILED: {' '.join(str(error).split())}")
    record("GPU tests", gpu_tests(arguments.out / "tests.log", TIME_LIMIT - (time.monotonic() - start)))
    record("This check", f"{(time.monotonic() - start) / 60:.1f} min")
    print(f"Written to {table}.")
    sys.exit("FAILED" in table.read_text())


if __name__ == "__main__":
    main()
