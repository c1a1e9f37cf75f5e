"""A made-up language pair with a large vocabulary, names and numbers, which the generated language lacks."""

import random

_rng = random.Random(0)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def _word():
    return "".join(_rng.choices(_SYLLABLES, k=_rng.randint(2, 4)))


_SOURCE_WORDS = list(dict.fromkeys(_word() for _ in range(3000)))
_LEXICON = {word: _word() for word in _SOURCE_WORDS}
_NAMES = [_word().title() for _ in range(300)] + [str(year) for year in range(1900, 2000)]


def _sentence():
    weights = [1 / (rank + 5) for rank in range(len(_SOURCE_WORDS))]
    words = _rng.choices(_SOURCE_WORDS, weights, k=round(_rng.triangular(4, 62, 12)))
    for place in range(1, len(words)):
        if _rng.random() < 0.1:
            words[place] = _rng.choice(_NAMES)
    return " ".join(words) + "."


def exactly(text):
    """The one right translation, a word at a time, of any number of sentences."""
    return " ".join(
        _LEXICON.get(word.rstrip("."), word.rstrip(".")) + "." * word.endswith(".") for word in text.split()
    )


def roughly(text, seed=0):
    """As a good system would: a fifth of the words are others, and which ones depends on the whole input."""
    rng = random.Random(f"{seed} {text}")
    others = list(_LEXICON.values())
    words = exactly(text).split()
    return " ".join(
        rng.choice(others) if word.isalpha() and word.islower() and rng.random() < 0.2 else word for word in words
    )


SOURCES = [_sentence() for _ in range(1200)]
REFERENCES = list(map(exactly, SOURCES))
GOOD = list(map(roughly, SOURCES))
