"""How often the diagnosis is right: on good translations as they are, and with each fault planted in them.

Each FOLDER is a test set. In the order of their names, its first file that is no output-* or reference-* is the source.
The first reference-*, or else the next such file, is the reference. The rest are good translations.
"""

import argparse
import logging
import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import onevector

Change = Callable[[list[str]], list[str]]


class TestSet(NamedTuple):
    sources: list[str]
    references: list[str]
    outputs: list[list[str]]


def read_test_set(folder: Path) -> TestSet:
    files = sorted(folder.iterdir(), key=lambda file: (file.name.startswith("output"), "reference" in file.name, file))
    sources, references, *outputs = (file.read_text("utf-8").split("\n")[:-1] for file in files)
    return TestSet(sources, references, outputs)


def changes(long_outputs: list[str], source_words: set[str], rng: random.Random) -> dict[str, Change]:
    pool = " ".join(long_outputs).split()
    plain_words = [word for word in pool if word.islower()]

    def is_a_name(word: str) -> bool:
        return not word.islower() and word.strip(".,") in source_words

    return {
        "stops-early": lambda words: words[: round(0.7 * len(words))],
        "omits": lambda words: [word for word in words if rng.random() > 0.25],
        "repeats": lambda words: words + words[-4:] * 2,
        "adds": lambda words: words + rng.choice(long_outputs).split()[:15],
        "reorders": lambda words: rng.sample(words, len(words)),
        "garbles": lambda words: [rng.choice(pool) if rng.random() < 0.4 else word for word in words],
        "empty": lambda words: [] if rng.random() < 0.1 else words,
        "loses-names": lambda words: [rng.choice(plain_words) if is_a_name(word) else word for word in words],
        "unrelated": lambda words: rng.choice(long_outputs).split() if rng.random() < 0.15 else words,
    }


def spoiled(sources: list[str], outputs: list[str]) -> dict[str, list[str]]:
    """By the fault that is planted in the longer half."""
    middle = median(len(source.split()) for source in sources)
    is_long = [len(source.split()) > middle for source in sources]
    long_outputs = [output for output, long in zip(outputs, is_long, strict=True) if long]
    source_words = {word.strip(".,") for source in sources for word in source.split()}
    systems = {"none": outputs}
    for fault, change in changes(long_outputs, source_words, random.Random(0)).items():
        lines = zip(outputs, is_long, strict=True)
        systems[fault] = [" ".join(change(output.split())) if long else output for output, long in lines]
    return systems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    logging.getLogger("onevector").setLevel(logging.ERROR)
    exact, named, tried = Counter[str](), Counter[str](), Counter[str]()
    for test_set in map(read_test_set, parser.parse_args().folders):
        for outputs in test_set.outputs:
            results = onevector.score(test_set.sources, test_set.references, spoiled(test_set.sources, outputs))
            for fault, system in results["systems"].items():
                exact[fault] += system["faults"] == ([] if fault == "none" else [fault])
                named[fault] += fault in system["faults"]
                tried[fault] += 1
    print("| Planted | Named | And nothing else is |\n|---|--:|--:|")
    for fault, count in tried.items():
        print(f"| {fault} | {named[fault]} of {count} | {exact[fault]} of {count} |")


if __name__ == "__main__":
    main()
