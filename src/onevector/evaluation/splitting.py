"""A line as the words, and the names, that the diagnosis counts. BLEU has a tokenizer of its own."""

import re
import unicodedata

import regex

# Without spaces, a Han character or a run of kana stands for a word, and in Thai and its like a syllable or so does.
_WORD = regex.compile(
    r"\p{Han}|\p{Hira}+|[\p{Kana}ー]+|\p{Line_Break=SA}+|[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hira}\p{Kana}\p{lb=SA}]]+",
    regex.VERSION1,
)
_UNSPACED = regex.compile(r"\p{Line_Break=SA}")
# Latin, Greek and Cyrillic without combining marks need none of that, and Python's own pattern is several times faster.
_NEEDS_CARE = re.compile("[^\0-\u02ff\u0370-\u0482\u048a-\u052f\u2000-\u20cf]")
_PLAIN_WORD = re.compile(r"[^\W_]+")
_NAME_OR_NUMBER = regex.compile(r"\d+|\p{Lu}[\p{Lu}\p{Ll}\p{M}]+")
# After the line's start or a tag there, a sentence's end, a colon or an opening quotation mark.
_FIRST_WORD = regex.compile(r"""(?:^\W*(?:\(\w+\)\W*)?|[.!?…:]\W*\s\W*|(?<!\S)["'“‘«„]\s*)\p{Lu}[\p{L}\p{M}]*""")
_STEM = 5  # letters. Two translations often differ only in a word's ending.

Words = list[str]


def words_in(line: str) -> Words:
    """In lower case, and without punctuation."""
    line = unicodedata.normalize("NFC", line).casefold()
    if not _NEEDS_CARE.search(line):
        return _PLAIN_WORD.findall(line)
    words: Words = []
    for word in _WORD.findall(line):
        words += _runs_of_four(word) if _UNSPACED.match(word) else [word]
    return words


def _runs_of_four(letters: str) -> Words:
    return [letters[start : start + 4] for start in range(max(1, len(letters) - 3))]


def stems(words: Words) -> Words:
    return [word[:_STEM] for word in words]


def capitalised(line: str) -> set[str]:
    """Its numbers, and its words that have a capital, wherever they stand."""
    return set(_NAME_OR_NUMBER.findall(unicodedata.normalize("NFC", line)))


def names_in(line: str) -> set[str]:
    """Its numbers and names. A sentence's first word has a capital whatever it is, so it does not count."""
    return capitalised(_FIRST_WORD.sub(" ", unicodedata.normalize("NFC", line)))
