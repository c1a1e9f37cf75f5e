"""The first thing to run on a GPU: its speed, a short Europarl pair and its tests. Writes a Markdown table as it goes.

It runs from a source tree, with any Python that has the kit's libraries. Given a prepared folder, it is offline.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src"))

import torch
from eole_side import REPORT_EVERY
from our_side import matmul_rate, timed_training

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.runtime.devices import computing, core_count, device_name, pick_device, pick_precision, tune_memory
from onevector.runtime.progress import no_progress
from onevector.storage.files import discard_folder

TIME_LIMIT = 570  # seconds; the tests come last, and get what is left
TRAINING_SECONDS = 40  # for each model of the pair
SMALLER = ["data.max_pairs=300000", "data.held_out.test=100", "data.held_out.validation=25", "studies=[]"]
# The same steps at sizes that a CPU can manage.
REHEARSAL = ["model.width=256", "model.embedding=128", "train.batch_tokens=1000", "data.tokenizer.size=4000"]
OTHER_DESIGNS = {
    "LSTM with input feeding": ["model.input_feeding=true"],
    "Transformer": ["model.encoder=transformer", "model.decoder=transformer", "model.width=512"],
}


def gpu_tests(log: Path, seconds: float) -> str:
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "tests/runtime/test_gpu.py"]
    with log.open("w") as output:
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
            return f"FAILED: out of time. {log.name} has those that ran"
    summary = log.read_text().strip().splitlines()[-1].strip("= ")
    return f"FAILED: {summary}. See {log.name}" if status else summary


def speed_row(name: str, run: dict[str, float]) -> list[str]:
    return [
        f"{name}, {run['parameters'] / 1e6:.1f}M parameters",
        f"{run['tokens_a_second']:,.0f} target tokens a second",
    ]


def measurements(settings: list[str], device: str, work: Path, seconds: float) -> Iterator[list[str]]:
    def speed(*design: str) -> dict[str, float]:
        """The better of two runs, since the first pays for warming up."""
        steps = f"train.steps={(6 if device == 'cuda' else 2) * REPORT_EVERY}", "train.curriculum=null"
        system = loading.load(loading.find("europarl-gpu"), [*settings, *steps, *design]).models["attention"]
        with computing(core_count()):
            runs = [timed_training(system, prepared, work, "speed") for _ in range(2)]
        return max(runs, key=lambda run: run["tokens_a_second"])

    experiment = loading.load(loading.find("europarl-gpu"), settings)
    prepared = prepare(experiment.data, no_progress)
    fast, peak = speed(), matmul_rate(device)
    yield speed_row("LSTM with attention", fast)
    yield [
        "Share of the matrix-product rate",
        f"{fast['operations_a_second'] / peak:.0%} of {peak / 1e12:,.2f} TFLOP/s",
    ]

    steps = max(2, round(seconds * fast["tokens_a_second"] / experiment.train.batch_tokens))
    schedule = [f"train.steps={steps}", f"train.validate_every={steps}", f"train.warmup_steps={steps // 10}"]
    discard_folder(work / "pair")
    results = onevector.run("europarl-gpu", [*settings, *schedule, "train.workers=2"], out=work / "pair")
    for name, system in results["systems"].items():
        retention, took = system["retention"]["value"] or 0, system["training"][0]["seconds"]
        yield [
            f"{name}, {steps:,} steps beside the other model",
            f"{took:.0f} s, {system['bleu']:.1f} BLEU, retention {retention:.2f}",
        ]
    for name, design in OTHER_DESIGNS.items():
        yield speed_row(name, speed(*design))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", default="Helsinki-NLP/europarl", help="Europarl en-fr: a Hub id, its files or a prepared folder"
    )
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the check at small sizes"
    )
    parser.add_argument(
        "--seconds", type=float, default=TRAINING_SECONDS, help="of training for each model, were it alone"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/work/gpu-check")
    arguments, start = parser.parse_args(), time.monotonic()
    tune_memory()
    settings = [*SMALLER, *(REHEARSAL if arguments.device == "cpu" else [])]
    settings += [f"data.path={arguments.data}", f"train.accelerator={arguments.device}"]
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
