"""A generated language pair, so that the whole experiment runs with no download. docs/data.md describes it."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from onevector.data.sources.corpus import Corpus, Notes, Stream
from onevector.storage.text import Pair

LONGEST = 60
DEFAULT_PAIRS = 100_000
_GRAMMAR_VERSION = 1  # part of the data's fingerprint


class _Word(NamedTuple):
    english: str
    invented: str


class _Phrase(NamedTuple):
    english: list[str]
    invented: list[str]


def _glossary(entries: str) -> list[_Word]:
    return [_Word(*entry.split(":")) for entry in entries.split()]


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


def _noun_phrase(rng: random.Random, plural: bool) -> _Phrase:
    """Adjectives follow the noun. They and the article agree with it."""
    article = rng.choice(_ARTICLES[plural])
    noun = rng.choice(_NOUNS)
    adjectives = rng.sample(_ADJECTIVES, rng.choice([0, 0, 1, 1, 2]))
    number = "s" if plural else ""
    ending = noun.invented[-1] + number
    english = [article.english, *(adjective.english for adjective in adjectives), noun.english + number]
    invented = [article.invented + ending, noun.invented + number, *(each.invented + ending for each in adjectives)]
    return _Phrase(english, invented)


def _clause(rng: random.Random) -> _Phrase:
    """The verb comes last, and an adverb first."""
    plural = rng.random() < 0.5
    subject = _noun_phrase(rng, plural)
    thing = _noun_phrase(rng, plural=rng.random() < 0.5)
    verb = rng.choice(_VERBS)
    english = [*subject.english, verb.english + ("" if plural else "s"), *thing.english]
    invented = [*subject.invented, *thing.invented, verb.invented + ("un" if plural else "et")]
    if rng.random() < 0.3:
        adverb = rng.choice(_ADVERBS)
        return _Phrase([*english, adverb.english], [adverb.invented, *invented])
    return _Phrase(english, invented)


def generate(count: int) -> Iterator[Pair]:
    """The same `count` pairs every time, with lengths spread evenly up to `LONGEST` words."""
    rng = random.Random(0)
    for _ in range(count):
        limit = min(rng.randint(5, LONGEST + 3), LONGEST)  # few end right at their limit, so the longest get extra
        english, invented = _clause(rng)
        while True:
            conjunction = rng.choice(_CONJUNCTIONS)
            clause = _clause(rng)
            if len(english) + 1 + len(clause.english) > limit:
                break
            english += [conjunction.english, *clause.english]
            invented += [conjunction.invented, *clause.invented]
        yield " ".join(english), " ".join(invented)


def open_generated(count: int | None) -> Corpus:
    pairs = generate(count or DEFAULT_PAIRS)
    return Corpus(_GRAMMAR_VERSION, lambda: {"train": Stream("the generated language", pairs, Notes())})
