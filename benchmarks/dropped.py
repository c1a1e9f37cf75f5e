"""How often `score --join` is wrong about a dropped sentence, on real outputs.

One system's outputs are the control. Another's, joined, stand for a paragraph's translation that loses nothing; and
then, with some of them left out, for one that does. Each FOLDER is as for faults.py.
"""

import argparse
import random
from collections import Counter
from itertools import permutations
from pathlib import Path

from faults import read_test_set

from onevector.evaluation.dropped import DropFinder
from onevector.evaluation.joining import consecutive_runs

SIZES = 2, 4, 8, 16
LEFT_OUT = 0.25


def count(control: list[str], other: list[str], size: int, rng: random.Random) -> Counter[str]:
    finder = DropFinder(control)
    tally = Counter[str]()
    for run in consecutive_runs([bool(ours and theirs) for ours, theirs in zip(control, other, strict=True)], size):
        tally["whole"] += size
        tally["false alarms"] += sum(finder.dropped(run, " ".join(other[line] for line in run)))
        is_left_out = [rng.random() < LEFT_OUT for _ in run]
        rest = " ".join(other[line] for line, is_gone in zip(run, is_left_out, strict=True) if not is_gone)
        for is_gone, is_marked in zip(is_left_out, finder.dropped(run, rest), strict=True):
            tally["left out" if is_gone else "kept"] += 1
            tally["found" if is_gone else "kept but marked"] += is_marked
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    test_sets = [read_test_set(folder) for folder in parser.parse_args().folders]
    print(
        "| Sentences at once | False alarms where none is left out | Of those left out, found | Of the rest, marked |"
    )
    print("|--:|--:|--:|--:|")
    rng = random.Random(0)
    for size in SIZES:
        pairs = [pair for test_set in test_sets for pair in permutations(test_set.outputs, 2)]
        tally = sum((count(control, other, size, rng) for control, other in pairs), Counter[str]())
        shares = [("false alarms", "whole"), ("found", "left out"), ("kept but marked", "kept")]
        print(f"| {size} |", " | ".join(f"{tally[part] / tally[whole]:.1%}" for part, whole in shares), "|")


if __name__ == "__main__":
    main()
