"""How well `play` estimates which source words a translation has lost, on sentences with planted losses.

A run of words is deleted from each sentence, and a model translates the rest. The estimate sees that translation, and
the attention model's translation of the whole sentence. It should mark the deleted words.
"""

import argparse
import random
from pathlib import Path

import numpy as np

import onevector
from onevector.evaluation.words import probably_lost, words_of
from onevector.play.pictures import on_words
from onevector.storage.text import read_lines, tidy


def planted(sentences: list[str]) -> list[tuple[str, list[bool]]]:
    """Each sentence without a run of 3 to 6 words, and which words those are."""
    rng, cases = random.Random(0), []
    for words in map(words_of, sentences):
        size = rng.randint(3, 6)
        start = rng.randrange(len(words) - size)
        cases.append(
            ("".join(words[:start] + words[start + size :]), [0 <= i - start < size for i in range(len(words))])
        )
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="English sentences, one on each line")
    parser.add_argument("--count", type=int, default=300)
    arguments = parser.parse_args()
    sentences = [tidy(line) for line in read_lines(arguments.sources) if 12 <= len(line.split()) <= 30]
    sentences = random.Random(0).sample(sentences, arguments.count)
    cases, guide = planted(sentences), onevector.load("en-fr/attention")
    maps = [on_words(guide.attention(sentence), sentence) for sentence in sentences]
    deleted = np.concatenate([own for _, own in cases])
    is_long = np.array([len(word.strip()) > 3 for sentence in sentences for word in words_of(sentence)])
    print("| The rest is translated by | Deleted words marked | Of over three letters | Other words marked |")
    print("|---|--:|--:|--:|")
    for name in ("attention", "single-vector"):
        outputs = onevector.load(f"en-fr/{name}").translate([rest for rest, _ in cases])
        marked = np.concatenate(
            [
                probably_lost("".join(own.target), np.array(own.weights) / 100, text)
                for own, text in zip(maps, outputs, strict=True)
            ]
        )
        shares = marked[deleted].mean(), marked[deleted & is_long].mean(), marked[~deleted].mean()
        print("|", " | ".join([name, *(f"{share:.0%}" for share in shares)]), "|")


if __name__ == "__main__":
    main()
