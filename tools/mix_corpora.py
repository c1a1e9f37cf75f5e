"""Write the text that the shipped models learn from: Europarl, Tatoeba, and variations on them as people type.

python tools/mix_corpora.py EUROPARL_FOLDER fra.txt.gz data/mixed

EUROPARL_FOLDER holds Parquet shards with a `translation` column, and fra.txt is manythings.org's selection of Tatoeba.
Each of the folders `en-fr` and `echo` gets a training, a validation and a test split. The test split is Europarl's
alone, so that a curve does not confound length with the domain. Tatoeba's held-out sentences are in `tatoeba`.
"""

import random
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from onevector.config.schema import HeldOutConfig
from onevector.data.splits import HeldOutSelector, source_key
from onevector.data.tokenizer import LATIN
from onevector.storage.text import Pair, read_lines, tidy

# The first gives the very test set of `europarl-reference`.
HELD_OUT = HeldOutConfig(test=400, validation=100)
ECHO_HELD_OUT = HeldOutConfig(buckets=[5, 10, 15, 20, 30, 40, 50, 60], test=400, validation=50)
TATOEBA_HELD_OUT = HeldOutConfig(buckets=[1000], test=3000, validation=1000)
ECHO_EUROPARL = 300_000

USUAL_NAMES = re.compile(r"\b(Tom|Mary|John|Boston)\b")  # nearly all of Tatoeba's names are these
NUMBER = re.compile(r"\b(\d+|two|three|four|five|six|seven|eight|nine|ten|thirty|many|some)\b")


def read_europarl(folder: Path) -> list[Pair]:
    rows = pyarrow.parquet.read_table(sorted(folder.glob("*.parquet")))["translation"].to_pylist()
    return [pair for row in rows if all(pair := (tidy(row["en"]), tidy(row["fr"])))]


def read_tatoeba(file: Path) -> list[Pair]:
    return [(tidy(cells[0]), tidy(cells[1])) for cells in (line.split("\t") for line in read_lines(file))]


def hold_out(pairs: list[Pair], config: HeldOutConfig) -> dict[str, list[Pair]]:
    selector = HeldOutSelector(config, ["test", "validation"])
    for pair in pairs:
        selector.offer(pair, len(pair[0].split()))
    return selector.select()


def without(pairs: Iterable[Pair], *held_out: dict[str, list[Pair]]) -> list[Pair]:
    """Drop every pair whose English is held out, in any case and with any punctuation."""

    def key(pair: Pair) -> int:
        return source_key(re.sub(r"\W", "", pair[0]))

    removed = {key(pair) for splits in held_out for split in splits.values() for pair in split}
    return [pair for pair in pairs if key(pair) not in removed]


class Variations:
    def __init__(self, europarl: list[Pair]):
        self.rng = random.Random(0)
        english = " ".join(source for source, _ in europarl)
        # Members' names, and the words that both languages spell alike with a capital.
        names = set(re.findall(r"\bMrs? ([^\W\d]{3,12})\b", english))
        for source, target in europarl:
            names |= set(re.findall(r"(?<= )[A-Z][^\W\dA-Z]{2,11}\b", source)) & set(re.findall(r"\w+", target))
        self.names = sorted(name for name in names if name.istitle() and set(name) <= set(LATIN))
        self.words = sorted(set(re.findall(r"\b[A-Za-z]{2,14}\b", english)))

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def name(self) -> str:
        """Half are cut and joined, so that a model must copy the letters and cannot learn the list."""
        name, other = self.rng.choices(self.names, k=2)
        if self.chance(0.5):
            name = name[: self.rng.randint(2, 4)] + other[-self.rng.randint(1, 3) :].lower()
        if self.chance(0.1):
            place = self.rng.randrange(len(name))
            letter = self.rng.choice([letter for letter in LATIN if letter.isalpha() and letter.islower()])
            name = (name[:place] + letter + name[place + 1 :]).capitalize()
        return name

    def number(self) -> str:
        rng = self.rng
        whole = rng.randrange(10 ** rng.choice([1, 2, 2, 2, 3, 3, 4, 5]))
        decimal, time = f"{rng.randrange(100)}.{rng.randrange(100)}", f"{rng.randint(1, 23)}:{rng.randrange(60):02}"
        sign = rng.choice([f"${whole}", f"€{whole}", f"£{whole}", f"{whole % 100}%", f"{whole:,}"])
        return rng.choice([str(whole)] * 5 + [str(rng.randint(1900, 2040)), decimal, time, sign])

    def as_typed(self, text: str) -> str:
        if self.chance(0.3):
            text = re.sub(r'"([^"]*)"', r"“\1”", text).replace("'", "’")
        if self.chance(0.2):
            text = text.lower()
        return text.rstrip(".") or text if self.chance(0.2) else text

    def of_pair(self, pair: Pair) -> Pair:
        source, target = pair
        for usual in sorted(set(USUAL_NAMES.findall(source))):
            name, french = self.name(), "Mar(y|ie)" if usual == "Mary" else usual
            if re.search(rf"\b{french}\b", target):
                source, target = re.sub(rf"\b{usual}\b", name, source), re.sub(rf"\b{french}\b", name, target)
        return self.as_typed(source), target

    def of_sentence(self, text: str) -> str:
        rng = self.rng
        text = USUAL_NAMES.sub(lambda _: self.name(), text)
        words = NUMBER.sub(lambda found: self.number() if self.chance(0.6) else found[0], text).split()
        place = rng.randrange(len(words))
        if self.chance(0.25):
            words.insert(place, rng.choice([self.name(), self.name(), self.number(), rng.choice(self.words)]))
        if self.chance(0.1):
            opening, closing = rng.choice(['""', "“”", "“”", "‘’", "''", "()", "«»"])
            end = rng.randrange(place, len(words))
            words[place] = opening + words[place]
            words[end] += closing
        if self.chance(0.05):
            words[place] += rng.choice([letter for letter in LATIN if not letter.isalnum()] + ["!", "!!", "..."] * 5)
        if self.chance(0.03):
            words[place] = words[place].upper()
        text = self.as_typed(" ".join(words))
        if len(words) <= 12 and self.chance(0.08):
            return text.upper() if self.chance(0.75) else " ".join(word.capitalize() for word in text.split())
        return text

    def beginning(self, text: str) -> str:
        """The page to type into feeds a model the first words of a sentence."""
        words = text.split()
        return " ".join(words[: self.rng.randint(1, min(len(words), 25))])

    def in_a_row(self, pairs: list[Pair], count: int, most: int) -> Iterator[Pair]:
        for _ in range(count):
            sources, targets = zip(*self.rng.sample(pairs, self.rng.randint(2, most)), strict=True)
            yield " ".join(sources), " ".join(targets)


def write(folder: Path, splits: dict[str, list[Pair]], echo: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, pairs in splits.items():
        english, french = zip(*pairs, strict=True)
        if echo:
            (folder / f"{split}.txt").write_text("".join(f"{line}\n" for line in english), encoding="utf-8")
        else:
            pyarrow.parquet.write_table(pyarrow.table({"en": english, "fr": french}), folder / f"{split}.parquet")
        print(f"{folder.name}, {split}: {len(pairs):,}")


def main(europarl_folder: Path, tatoeba_file: Path, out: Path) -> None:
    europarl, tatoeba = read_europarl(europarl_folder), read_tatoeba(tatoeba_file)
    everyday = hold_out(tatoeba, TATOEBA_HELD_OUT)
    write(out / "tatoeba", everyday)
    tatoeba = without(tatoeba, everyday)

    held_out = hold_out(europarl, HELD_OUT)
    debate = without(europarl, held_out)
    vary = Variations(debate)
    varied = [vary.of_pair(pair) for pair in tatoeba]
    train = without([*debate, *tatoeba, *varied, *vary.in_a_row(tatoeba + varied, 25_000, 4)], held_out, everyday)
    vary.rng.shuffle(train)
    validation = held_out["validation"] + everyday["validation"]
    write(out / "en-fr", {"train": train, "validation": validation, "test": held_out["test"]})

    held_out = hold_out(europarl, ECHO_HELD_OUT)
    debate = without(europarl, held_out)
    vary = Variations(debate)
    plain = list(dict.fromkeys(source for source, _ in tatoeba))
    formal = [source for source, _ in debate[:ECHO_EUROPARL]]
    sentences = plain + [vary.of_sentence(text) for text in plain * 3]
    sentences += [text for text, _ in vary.in_a_row([(text, "") for text in sentences], 60_000, 7)]
    sentences += [vary.of_sentence(text) if vary.chance(0.4) else text for text in formal]
    sentences += [vary.of_sentence(vary.beginning(text)) for text, _ in debate[-ECHO_EUROPARL // 2 :]]
    train = without([(text, text) for text in sentences], held_out, everyday)
    vary.rng.shuffle(train)
    validation = held_out["validation"] + everyday["validation"]
    write(out / "echo", {"train": train, "validation": validation, "test": held_out["test"]}, echo=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
