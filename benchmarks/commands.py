"""Whole commands, timed from outside: start-up, scoring, and preparing ten times the data."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from onevector.data.prepared import PreparedCorpus

BIN = Path(sys.executable).parent
Row = list[str]  # what, ours, theirs, ratio or note


def timed(*command: object) -> tuple[float, float]:
    """Seconds and peak resident GB."""
    # Through a small process: a child's peak starts from that of the process that made it.
    meter = "import os, subprocess as s, sys; _, status, used = os.wait4(s.Popen(sys.argv[1:], stdout=-3).pid, 0)"
    meter += "; print(used.ru_maxrss); sys.exit(status != 0)"
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", meter, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, int(done.stdout) * (1 if os.uname().sysname == "Darwin" else 1024) / 1e9


def median_seconds(repeats: int, *command: object) -> float:
    return statistics.median(timed(*command)[0] for _ in range(repeats))


def startup() -> Iterator[Row]:
    yield ["`onevector --help`", f"{median_seconds(7, BIN / 'onevector', '--help'):.2f} s", "", ""]


def scoring(work: Path, prepared: PreparedCorpus) -> Iterator[Row]:
    """The three systems are the references with a share of their words dropped."""
    sources, references = zip(*prepared.sentences("test")[::-1][:3000], strict=True)
    rng, texts = random.Random(0), {"source": sources, "reference": references}
    for name, share in (("a", 0.1), ("b", 0.2), ("c", 0.3)):
        texts[name] = [" ".join(word for word in line.split() if rng.random() > share) for line in references]
    for name, lines in texts.items():
        (work / name).write_text("".join(f"{line}\n" for line in lines))
    files = ["--source", work / "source", "--reference", work / "reference", *(f"{n}={work / n}" for n in "abc")]
    ours = median_seconds(3, BIN / "onevector", "score", *files, "--out", work / "scores")
    paired = [work / "reference", "--input", *(work / name for name in "abc"), "--paired-bs", "--format", "text"]
    for label, metrics in (("BLEU and chrF", ["bleu", "chrf"]), ("BLEU alone", ["bleu"])):
        theirs = median_seconds(3, BIN / "sacrebleu", *paired, "--metrics", *metrics)
        what = f"`score` with its report, against sacreBLEU's paired bootstrap of {label}"
        yield [what, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.2f} times as fast"]


def scale(work: Path, prepared: PreparedCorpus, device: str) -> Iterator[Row]:
    """Distinct pairs of about Europarl's mean length, each two short pairs joined."""
    split, decode = prepared.split("train"), prepared.tokenizer.source.decode
    rows = split.index[split.index["length"] <= 20][:100_000].tolist()
    halves = {
        decode(split.tokens[start : start + size].tolist()): decode(split.tokens[start + size :][:target].tolist())
        for start, size, target, _ in rows
    }
    folder = work / "scale"
    for count in (600_000, 6_000_000):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "corpus").mkdir(parents=True)
        for language, lines in (("en", list(halves)), ("fr", list(halves.values()))):
            with (folder / f"corpus/train.{language}").open("w") as file:
                for i in range(count):
                    turn, first = divmod(i, len(lines))
                    file.write(f"{lines[first]} {lines[(first + 1 + turn) % len(lines)]}\n")
        settings = ["europarl", f"data.path={folder}/corpus", f"data.cache={folder}/cache", "--out", folder / "run"]
        settings += ["models={attention: {attention: dot}}", "train.steps=1", f"train.accelerator={device}"]
        for stage, what in (("prepare", "`prepare`"), ("train", "`train` for one step")):
            seconds, memory = timed(BIN / "onevector", stage, *settings)
            yield [f"{what}, {count:,} pairs", f"{seconds:.0f} s, {memory:.2f} GB", "", ""]
    shutil.rmtree(folder)
