"""Print the tables of the shipped models' card, from the held-out text that mix_corpora.py writes.

python tools/score_shipped.py data/mixed en-en
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet
import sacrebleu

import onevector
from onevector.storage.text import read_lines

NAMES = ["single-vector", "attention"]
NEGATION = re.compile(r"\b(ne|pas|jamais|rien|aucune?|personne|guère|sans|non|ni)\b|\bn['’]", re.IGNORECASE)


def read_pairs(file: Path) -> tuple[list[str], list[str]]:
    table = pyarrow.parquet.read_table(file)
    return table["en"].to_pylist(), table["fr"].to_pylist()


def print_table(header: list[str], pair: str, cells_of: Callable[..., list[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * len(header[1:])}")
    for name in NAMES:
        print(f"| `{pair}/{name}` | {' | '.join(cells_of(onevector.load(f'{pair}/{name}').translate))} |")


def of_length(sentences: list[str], least: int, most: int) -> list[str]:
    return [sentence for sentence in dict.fromkeys(sentences) if least <= len(sentence.split()) <= most]


def bleu(outputs: list[str], references: list[str]) -> str:
    return f"{sacrebleu.corpus_bleu(outputs, [references]).score:.1f}"


def score_echo(folder: Path) -> None:
    everyday, debate = read_pairs(folder / "tatoeba/test.parquet")[0], list(read_lines(folder / "echo/test.txt"))
    groups = {f"Tatoeba, {low}-{high}": of_length(everyday, low, high) for low, high in [(1, 6), (7, 10)]}
    for low, high in [(1, 6), (7, 10), (11, 20), (21, 30), (31, 50)]:
        groups[f"Europarl, {low}-{high}"] = of_length(debate, low, high)

    def exact_shares(translate: Callable[..., list[str]]) -> list[str]:
        return [f"{sum(map(str.__eq__, group, translate(group))) / len(group):.1%}" for group in groups.values()]

    print_table(["Exact repeats, by words", *groups], "en-en", exact_shares)
    print(f"| Sentences | {' | '.join(f'{len(group):,}' for group in groups.values())} |")


def score_translation(folder: Path) -> None:
    debate, everyday = read_pairs(folder / "en-fr/test.parquet"), read_pairs(folder / "tatoeba/test.parquet")
    # "Isn't it?" can be "Hein ?", so a sentence counts only if its reference has a negation too.
    negated = [i for i, (en, fr) in enumerate(zip(*everyday, strict=True)) if "n't" in en and NEGATION.search(fr)]

    groups = {
        name: [i for i, source in enumerate(debate[0]) if least <= len(source.split()) <= most]
        for name, least, most in [("BLEU on Europarl", 1, 80), ("1-20 words", 1, 20), ("51-80 words", 51, 80)]
    }

    def scores(translate: Callable[..., list[str]]) -> list[str]:
        formal, spoken = translate(debate[0]), translate(everyday[0])
        return [
            *(bleu([formal[i] for i in rows], [debate[1][i] for i in rows]) for rows in groups.values()),
            bleu(spoken, everyday[1]),
            f"{sum(bool(NEGATION.search(spoken[i])) for i in negated) / len(negated):.1%}",
        ]

    print_table(["Model", *groups, "BLEU on Tatoeba", "Negations kept"], "en-fr", scores)
    print(f"| Sentences | {' | '.join(f'{len(rows):,}' for rows in [*groups.values(), everyday[0], negated])} |")


if __name__ == "__main__":
    {"en-en": score_echo, "en-fr": score_translation}[sys.argv[2]](Path(sys.argv[1]))
