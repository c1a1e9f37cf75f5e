"""A generated language pair, so that the whole experiment runs with no download. docs/data.md describes it."""

import random
from collections.abc import Iterator

from onevector.data.sources.corpus import Corpus, Notes, Stream
from onevector.storage.text import Pair

LONGEST = 60
DEFAULT_PAIRS = 100_000
_GRAMMAR_VERSION = 1  # part of the data's fingerprint


def _glossary(entries: str) -> list[list[str]]:
    return [entry.split(":") for entry in entries.split()]


# A noun's last letter is its gender.
_NOUNS = _glossary(
    "dog:kano cat:mira bird:pilo horse:tesa king:rego queen:dama farmer:bulo sailor:nava "
    "teacher:dozo doctor:kura poet:rimo baker:pana goat:zego lion:leva"
)
_VERBS = _glossary("see:vid follow:sek help:jud find:trov call:vok greet:sal paint:tin fear:tem")
_ADJECTIVES = _glossary("old:vel young:jun small:pik tall:alt red:rub quiet:kalm brave:fort wise:sab")
_ADVERBS = _glossary("today:hodi again:nove slowly:lente outside:fori")
_CONJUNCTIONS = _glossary("and:e but:sed because:kar while:dum")
_ARTICLES = {False: _glossary("the:l one:un this:kest"), True: _glossary("the:l two:du these:kest")}

Words = tuple[list[str], list[str]]  # source, target


def _noun_phrase(rng: random.Random, plural: bool) -> Words:
    article, noun = rng.choice(_ARTICLES[plural]), rng.choice(_NOUNS)
    adjectives = rng.sample(_ADJECTIVES, rng.choice([0, 0, 1, 1, 2]))
    number = "s" if plural else ""
    ending = noun[1][-1] + number
    source = [article[0], *(english for english, _ in adjectives), noun[0] + number]
    return source, [article[1] + ending, noun[1] + number, *(stem + ending for _, stem in adjectives)]


def _clause(rng: random.Random) -> Words:
    plural = rng.random() < 0.5
    subject, thing = _noun_phrase(rng, plural), _noun_phrase(rng, rng.random() < 0.5)
    verb = rng.choice(_VERBS)
    source = [*subject[0], verb[0] + ("" if plural else "s"), *thing[0]]
    target = [*subject[1], *thing[1], verb[1] + ("un" if plural else "et")]
    if rng.random() < 0.3:
        adverb = rng.choice(_ADVERBS)
        return [*source, adverb[0]], [adverb[1], *target]
    return source, target


def generate(count: int) -> Iterator[Pair]:
    """The same `count` pairs every time, with lengths spread evenly up to `LONGEST` words."""
    rng = random.Random(0)
    for _ in range(count):
        limit = rng.randint(5, LONGEST + 3)
        source, target = _clause(rng)
        while True:
            conjunction, (more_source, more_target) = rng.choice(_CONJUNCTIONS), _clause(rng)
            if len(source) + 1 + len(more_source) > min(limit, LONGEST):
                break
            source += [conjunction[0], *more_source]
            target += [conjunction[1], *more_target]
        yield " ".join(source), " ".join(target)


def open_generated(count: int | None) -> Corpus:
    pairs = generate(count or DEFAULT_PAIRS)
    return Corpus(_GRAMMAR_VERSION, lambda: {"train": Stream("the generated language", pairs, Notes())})
