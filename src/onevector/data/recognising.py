"""Telling a language from its text, with py3langid. It errs often on little text, so every answer here is cautious."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import regex

from onevector.data.languages import code_of, display_name, is_language, parse
from onevector.data.scripts import share_of

_NO_EVIDENCE = (None, "zxx", "eo", "vo")  # no language, and two that any invented one is taken for
_SEVERAL_SCRIPTS = {"az", "bs", "ha", "hi", "kk", "ks", "ku", "mn", "mni", "ms", "pa", "sd", "sr", "tt", "ug", "uz"}
# One sentence cannot tell these apart.
_CLOSE = [{"bs", "hr", "sr", "sl"}, {"id", "ms", "jv"}, {"da", "no", "nn"}, {"gl", "pt"}, {"hi", "mr", "ne"}]
_CLOSE += [{"xh", "zu"}, {"zh", "yue", "wuu", "ja"}, {"af", "nl"}, {"bg", "mk"}, {"fa", "ps", "ur"}, {"an", "es"}]
_FAR_LIKELIER = 10  # in py3langid's log-probability
_FEWEST_LETTERS = 20  # to judge one sentence by. A few words of any language can look like another.
_MOST_CHARACTERS = 200  # of a line. More only takes longer.


class Fit(IntEnum):
    """Of some text to a language. They add up as points."""

    OTHER = -1
    UNCLEAR = 0
    CLEAR = 1


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def is_recognisable(language: str) -> bool:
    return is_language(language) and code_of(language) in map(code_of, _identifier().nb_classes)


@lru_cache(10_000)
def _best_guess(text: str) -> str | None:
    return code_of(_identifier().classify(text)[0])


def guess(line: str) -> str | None:
    """The code of the likeliest language, however slight the evidence."""
    return _best_guess(line[:_MOST_CHARACTERS])


def language_in(lines: Sequence[str]) -> str | None:
    """The code of the language that most lines clearly have, if there is one."""
    code, count = Counter(map(guess, lines)).most_common(1)[0]
    is_clear = count > max(3, 0.6 * len(lines))
    return code if is_clear and code not in _NO_EVIDENCE else None


def other_language(lines: Sequence[str], declared: str) -> str | None:
    """What the text looks like, in words, if it is clearly not in the declared language."""
    code = code_of(declared)
    found = language_in(lines)
    if found == code:
        return None
    if _lacks_its_script(lines, declared):
        if code in _SEVERAL_SCRIPTS:
            return None
        return display_name(found) if found else "another script"
    # Close languages are often confused, so the declared one must win almost no line.
    wins = sum(guess(line) == code for line in lines)
    if found and is_recognisable(declared) and wins < len(lines) / 20:
        return display_name(found)
    return None


def _lacks_its_script(lines: Sequence[str], declared: str) -> bool:
    language = parse(declared)
    with suppress(regex.error):
        return language is not None and share_of(str(language.maximize().script), lines) <= 0.1
    return False


def fit(lines: Sequence[str], language: str) -> Fit:
    lines = [line[:1000] for line in lines if line.strip()]
    if not lines or not is_language(language):
        return Fit.UNCLEAR
    if other_language(lines, language):
        return Fit.OTHER
    text = "\n".join(lines)[: 20 * _MOST_CHARACTERS]
    is_clear = len(text) > 30 and _best_guess(text) == code_of(language)
    return Fit.CLEAR if is_clear else Fit.UNCLEAR


def foreign_language(sentence: str, declared: str) -> str | None:
    """The code of a language in which one sentence is far likelier than in the declared one, if there is one."""
    code = code_of(declared)
    if not is_recognisable(declared) or guess(sentence) == code:
        return None
    # Names and symbols say nothing.
    words = " ".join(regex.findall(r"(?:^|\b(?!\p{Lu}))\p{L}{2,}", sentence[:_MOST_CHARACTERS]))
    if len(words.encode()) < _FEWEST_LETTERS:  # in bytes, since a Han character says as much as three letters
        return None
    scores: dict[str | None, float] = {}
    for name, score in _identifier().rank(words):
        if len(name) == 2 or code_of(name) == code:  # those with longer codes are small languages, and often wrong
            scores.setdefault(code_of(name), score)
    best = max(scores, key=scores.__getitem__)
    is_close = any({best, code} <= group for group in _CLOSE)
    if best in _NO_EVIDENCE or is_close or scores[best] <= scores[code] + _FAR_LIKELIER:
        return None
    return best
