"""How often the diagnosis is right: on good translations as they are, and with each fault planted in them.

Each FOLDER is a test set. In the order of their names, its first file that is no output-* or reference-* is the source.
The first reference-*, or else the next such file, is the reference. The rest are good translations.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median

import onevector

Change = Callable[[list[str]], list[str]]


def changes(outputs: list[str], rng: random.Random) -> dict[str, Change]:
    pool = " ".join(outputs).split()
    return {
        "stops-early": lambda words: words[: round(0.7 * len(words))],
        "omits": lambda words: [word for word in words if rng.random() > 0.25],
        "repeats": lambda words: words + words[-4:] * 2,
        "adds": lambda words: words + rng.choice(outputs).split(),
        "reorders": lambda words: rng.sample(words, len(words)),
        "garbles": lambda words: [rng.choice(pool) if rng.random() < 0.4 else word for word in words],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    right, tried = Counter[str](), Counter[str]()
    for folder in parser.parse_args().folders:
        files = sorted(
            folder.iterdir(), key=lambda file: (file.name.startswith("output"), "reference" in file.name, file)
        )
        sources, references, *systems = (file.read_text("utf-8").split("\n")[:-1] for file in files)
        middle = median(len(source.split()) for source in sources)
        for outputs in systems:
            spoiled = {"none": outputs}
            for fault, change in changes(outputs, random.Random(0)).items():
                pairs = zip(sources, outputs, strict=True)
                spoiled[fault] = [" ".join(change(o.split())) if len(s.split()) > middle else o for s, o in pairs]
            for tokenize in ("13a", "intl", "char"):
                for fault, system in onevector.score(sources, references, spoiled, tokenize=tokenize)[
                    "systems"
                ].items():
                    right[fault] += system["faults"] == [fault][: fault != "none"]
                    tried[fault] += 1
    print("| Planted | Named exactly |\n|---|--:|")
    for fault in tried:
        print(f"| {fault} | {right[fault]} of {tried[fault]} |")


if __name__ == "__main__":
    main()
