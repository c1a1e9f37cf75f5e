"""Measure onevector beside its peers, and print a Markdown table. docs/hardware.md gives the method."""

import argparse
import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import batching
import commands
import interfaces
import optimizations
import sacrebleu
import scans
import torch
import visitors
from commands import Row
from eole_side import MODELS, Eole
from our_side import PLAIN, RECIPE, Ours, matmul_rate

from onevector.config.schema import DataConfig
from onevector.data.prepare import prepare
from onevector.data.prepared import PreparedCorpus
from onevector.runtime.devices import computing, device_name
from onevector.runtime.workers import tune_memory

WORK = Path(__file__).resolve().parent / "work"
PARTS = ["training", "quality", "search", "optimizations", "scans", "batching"]
PARTS += ["startup", "scoring", "interfaces", "visitors", "scale"]
PIECES = {"byte_fallback": False}  # as Eole is given them
TIMED_STEPS, ROUNDS = 100, 3
OUR_PRECISIONS = {"cpu": ["auto", "32-true"], "cuda": ["auto"]}
EOLE_PRECISIONS = {"cpu": ["fp32", "bf16"], "cuda": ["bf16", "fp16"]}
EOLE_SECONDS, EOLE_RATES = 600, (0.0015, 0.003, 0.006, 0.009, 0.012)
OUR_STEPS = [round(500 * 1.15**rung) for rung in range(25)]


def _best_rates(runs: dict[str, list[dict]]) -> dict[str, float]:
    return {precision: max(run["tokens_a_second"] for run in own) for precision, own in runs.items() if own}


def _listed(rates: dict[str, float]) -> str:
    return ", ".join(f"{rate:,.0f} ({precision})" for precision, rate in rates.items())


class Contest:
    def __init__(self, eole: Eole, ours: Ours):
        self.eole, self.ours = eole, ours
        self.sources, self.references = map(list, zip(*ours.prepared.sentences("validation"), strict=True))

    def training(self) -> Iterator[Row]:
        """Our default precision against Eole's best, and on a CPU also float32 against float32."""
        device = self.ours.device
        for model in MODELS:
            ours = {precision: [] for precision in OUR_PRECISIONS[device]}
            theirs = {precision: [] for precision in EOLE_PRECISIONS[device]}
            for _ in range(ROUNDS):  # in turns, and the best of each: a machine's speed drifts
                for precision, runs in ours.items():
                    runs.append(self.ours.train("speed", TIMED_STEPS, PLAIN, model, precision))
                for precision, runs in theirs.items():
                    with suppress(subprocess.CalledProcessError):  # it cannot train every model in every precision
                        runs.append(self.eole.train("speed", TIMED_STEPS, 0.001, model, precision))
            our_rates, their_rates = _best_rates(ours), _best_rates(theirs)
            ratios = f"{our_rates['auto'] / max(their_rates.values()):.2f} times Eole's best"
            if device == "cpu":
                ratios += f", and {our_rates['32-true'] / their_rates['fp32']:.2f} in float32"
            yield [f"Target tokens a second, {model}", _listed(our_rates), _listed(their_rates), ratios]
            losses = ", ".join(f"{runs[0]['loss']:.3f} ({precision})" for precision, runs in ours.items())
            yield [f"Validation loss after {TIMED_STEPS} steps, {model}", losses, "", ""]
            if model != "Transformer":
                peak = matmul_rate(device, ours["auto"][0]["precision"])
                share = max(run["operations_a_second"] for run in ours["auto"]) / peak
                yield [
                    f"Share of the matrix-product rate, {model}",
                    f"{share:.0%}",
                    "",
                    f"of {peak / 1e9:,.0f} GFLOP/s",
                ]

    def _bleu(self, outputs: list[str]) -> float:
        return sacrebleu.corpus_bleu(outputs, [self.references]).score

    def _eole_trial(self) -> dict:
        """A short run in its fastest precision."""
        trials = []
        for precision in EOLE_PRECISIONS[self.eole.device]:
            with suppress(subprocess.CalledProcessError):
                trials.append(self.eole.train("speed", TIMED_STEPS, 0.003, "LSTM", precision))
        return min(trials, key=lambda trial: trial["seconds"])

    def _eole_run(self, rate: float, pace: dict) -> dict:
        """As many steps as fit ten minutes at the pace of an earlier run: its schedule needs their number."""
        steps = round(EOLE_SECONDS * pace["steps"] / pace["seconds"])
        name = f"rate-{rate}-steps-{steps}"
        run = self.eole.train(name, steps, rate, "LSTM", pace["precision"])
        outputs, _ = self.eole.translate(name, self.sources, 32, pace["precision"])
        return run | {"rate": rate, "name": name, "bleu": self._bleu(outputs)}

    def _eole_runs(self) -> list[dict]:
        """Ten minutes at each rate, two at a time on a CPU. These alone are kept between calls."""
        kept = self.eole.folder / "runs.json"
        if kept.exists():
            runs = json.loads(kept.read_text())
        else:
            trial = self._eole_trial()
            with ThreadPoolExecutor(2 if self.eole.device == "cpu" else 1) as pool:
                runs = list(pool.map(self._eole_run, EOLE_RATES, [trial] * len(EOLE_RATES)))
        # A short trial can misjudge the pace, and Eole must have its full time.
        if len(runs) == len(EOLE_RATES) and (best := max(runs, key=lambda run: run["bleu"]))["seconds"] < EOLE_SECONDS:
            runs.append(self._eole_run(best["rate"], best))
        kept.write_text(json.dumps(runs))
        return runs

    def quality(self) -> Iterator[Row]:
        runs = self._eole_runs()
        for run in runs:
            what = f"Eole's validation BLEU after {run['steps']:,} steps at rate {run['rate']}, in {run['precision']}"
            yield [what, "", f"{run['bleu']:.1f} in {run['seconds']:.0f} s", ""]
        goal = max(runs, key=lambda run: run["bleu"])
        for steps in OUR_STEPS:
            seconds = self.ours.train("quality", steps, RECIPE)["seconds"]
            bleu = self._bleu(self.ours.translate("quality", self.sources, 32)[0])
            if bleu >= goal["bleu"]:
                break
        # Where sharing the machine made Eole's run longer, it is still charged only its ten minutes.
        theirs = min(EOLE_SECONDS, goal["seconds"])
        verdict = f"{seconds / theirs:.2f} of the time" if bleu >= goal["bleu"] else "not reached"
        ours = f"{seconds:.0f} s ({steps:,} steps, {bleu:.1f} BLEU)"
        yield ["Training time to the best of those", ours, f"{theirs:.0f} s", verdict]

    def search(self) -> Iterator[Row]:
        """With the models of `quality`, each at the better of two batch sizes."""
        best = max(self._eole_runs(), key=lambda run: run["bleu"])
        if not (self.ours.folder / "models" / "quality").exists():
            yield from self.quality()
        theirs = {
            f"Eole in {precision}": partial(self.eole.translate, best["name"], precision=precision)
            for precision in EOLE_PRECISIONS[self.eole.device]
        }
        searches = theirs | {
            "exact": partial(self.ours.translate, "quality"),
            "approximate": partial(self.ours.translate, "quality", approximate=True),
        }
        # In turns, and the best of each.
        found = [{name: search(self.sources, size) for name, search in searches.items()} for size in (32, 64) * 2]
        rates, shown = {}, {}
        for name in searches:
            outputs, seconds = min((each[name] for each in found), key=lambda result: result[1])
            pieces = sum(map(len, self.ours.prepared.tokenizer.target.encode(outputs))) / len(outputs)
            rates[name], bleu = len(outputs) / seconds, self._bleu(outputs)
            shown[name] = f"{rates[name]:.0f} ({bleu:.2f} BLEU, outputs of {pieces:.0f} pieces)"
        fastest = max(theirs, key=rates.get)
        for name in ("exact", "approximate"):
            yield [
                f"Sentences a second, beam 5, {name}",
                shown[name],
                "; ".join(f"{other}: {shown[other]}" for other in theirs),
                f"{rates[name] / rates[fastest]:.2f} times Eole's best",
            ]


def unsorted_sources(prepared: PreparedCorpus) -> list[str]:
    """In the corpus's own order and mix of lengths, which a held-out set does not have."""
    return [prepared.training_pair(row)[0] for row in range(1000)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", default="Helsinki-NLP/europarl", help="Europarl en-fr: a Hub id or a folder")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    tune_memory()
    WORK.mkdir(exist_ok=True)
    data = DataConfig(path=arguments.data, max_pairs=600_000, held_out={"validation": 100}, tokenizer=PIECES)
    prepared = prepare(data, lambda *progress: None)
    alone = {
        "optimizations": lambda: optimizations.gains(arguments.data),
        "startup": commands.startup,
        "scoring": lambda: commands.scoring(WORK, prepared),
        "interfaces": lambda: interfaces.all_of_them(WORK, prepared),
        "scans": lambda: scans.against_transformers(arguments.device),
        "batching": lambda: batching.against_a_plain_loop(unsorted_sources(prepared), arguments.device),
        "visitors": visitors.classroom,
        "scale": lambda: commands.scale(WORK, prepared, arguments.device),
    }
    with computing(threads=1):
        print(
            f"On {device_name(torch.device(arguments.device))}, {torch.backends.cpu.get_cpu_capability()}, torch "
            f"{torch.__version__}\n"
        )
        print("| Measure | onevector | The other | |\n|---|---|---|---|")
        for part in arguments.parts or PARTS:
            if part in alone:
                rows = alone[part]()
            else:
                sides = (side(WORK, prepared, arguments.device) for side in (Eole, Ours))
                rows = getattr(Contest(*sides), part)()
            for row in rows:
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
