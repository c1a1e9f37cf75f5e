"""The first thing to run on a GPU: its tests, its speed, and a short Europarl pair. Writes a Markdown table."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from eole_side import REPORT_EVERY
from our_side import matmul_rate, timed_training

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.runtime.devices import computing, core_count, device_name, pick_device, pick_precision, tune_memory
from onevector.runtime.progress import no_progress
from onevector.storage.files import discard_folder

ROOT = Path(__file__).resolve().parents[1]
TRAINING_SECONDS = 60  # for each model of the pair
SMALLER = ["data.max_pairs=300000", "data.held_out.test=100", "data.held_out.validation=25", "studies=[]"]
# The same steps at sizes that a CPU can manage.
REHEARSAL = ["model.width=256", "model.embedding=128", "train.batch_tokens=1000", "data.tokenizer.size=4000"]


def gpu_tests() -> list[str]:
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    print(done.stdout)
    return ["GPU tests", f"{'FAILED: ' * bool(done.returncode)}{done.stdout.strip().splitlines()[-1]}"]


def measurements(settings: list[str], device: str, work: Path, seconds: float) -> Iterator[list[str]]:
    def speed(*more: str) -> dict[str, float]:
        steps = f"train.steps={3 * REPORT_EVERY}", "train.curriculum=null"
        system = loading.load(loading.find("europarl-gpu"), [*settings, *steps, *more]).models["attention"]
        with computing(core_count()):
            return timed_training(system, prepared, work, "speed")

    experiment = loading.load(loading.find("europarl-gpu"), settings)
    prepared = prepare(experiment.data, no_progress)
    # In turns, and the best of each: the first run in a process pays for warming up.
    rounds, peak = [(speed(), speed("train.fast_path=false")) for _ in range(2)], matmul_rate(device)
    fast, plain = (max(side, key=lambda run: run["tokens_a_second"]) for side in zip(*rounds, strict=True))
    yield ["Target tokens a second, with attention", f"{fast['tokens_a_second']:,.0f}"]
    yield ["The same without the fast path", f"{plain['tokens_a_second']:,.0f}"]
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
    settings = [*SMALLER, *REHEARSAL * (arguments.device == "cpu")]
    settings += [f"data.path={arguments.data}", f"train.accelerator={arguments.device}"]
    try:
        device = pick_device(arguments.device)
        rows = [
            ["Device", f"{device_name(device)}, {pick_precision('auto', device)}, torch {torch.__version__}"],
            gpu_tests(),
        ]
        rows += measurements(settings, arguments.device, arguments.out, arguments.seconds)
    except onevector.OnevectorError as error:
        sys.exit(f"Error: {error}")
    rows.append(["This check", f"{(time.monotonic() - start) / 60:.1f} min"])
    table = "| Measure | Result |\n|---|---|\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (arguments.out / "table.md").write_text(table)
    print(f"{table}\nWritten to {arguments.out / 'table.md'}, for docs/performance.md.")
    sys.exit("FAILED" in table)


if __name__ == "__main__":
    main()
