"""Languages: their codes and names, telling them from their text, and how their scripts are measured."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import langcodes
import regex

from onevector.config.schema import LengthUnit

_WITHOUT_SPACES = ("Jpan", "Hani", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
# The letters of scripts that Unicode knows by other names.
_LETTERS = {"Jpan": r"[\p{Hira}\p{Kana}]", "Kore": r"\p{Hang}", "Hans": r"\p{Hani}", "Hant": r"\p{Hani}"}
_NO_EVIDENCE = ("zxx", "eo", "vo")  # no language, and two that any invented one is taken for
_SEVERAL_SCRIPTS = {"az", "bs", "ha", "hi", "kk", "ks", "ku", "mn", "mni", "ms", "pa", "sd", "sr", "tt", "ug", "uz"}
_FAR_LIKELIER = 10  # in py3langid's log-probability
_SENTENCE = regex.compile(r"\p{Terminal_Punctuation}|(\S+\s+){3}\S")  # punctuation, or four words
_WIDELY_SPOKEN = 1_000_000  # most words of three letters are also the code of some small language


@cache
def _language(text: str) -> langcodes.Language | None:
    """From a code such as `fra`, `pt_BR` or `khm_Khmr`, or a name in any language."""
    with suppress(langcodes.LanguageTagError):
        language = langcodes.Language.get(text).prefer_macrolanguage()
        if language.language and langcodes.tag_is_valid(language.language):
            return language
    with suppress(LookupError):
        return langcodes.find(text).prefer_macrolanguage() if len(text) > 3 or not text.isascii() else None
    return None


def _base(text: str) -> str | None:
    language = _language(text.strip().lower())
    return {"nb": "no", "tl": "fil"}.get(str(language.language), language.language) if language else None


def is_language(text: str) -> bool:
    """Whether a word of a file's name or of a header is likely to stand for a language."""
    if _SENTENCE.search(text):  # langcodes finds a language in any text that begins with its name
        return False
    code = None if text == "src" else _base(text)  # which is also a code for Sardinian
    return code is not None and (len(code) == 2 or langcodes.get(code).speaking_population() > _WIDELY_SPOKEN)


def display_name(language: str) -> str:
    """In English. An invented code is only quoted."""
    return langcodes.get(str(_base(language))).display_name() if is_language(language) else f"“{language}”"


def names_language(text: str, language: str) -> bool:
    code = _base(language)
    if code is None:
        return text.replace("_", "-") == language.replace("_", "-")
    return _base(text) == code or _unaccented(text) == _unaccented(langcodes.get(code).autonym())


def _unaccented(text: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text.casefold()))


def _share_of(script: str, lines: Sequence[str]) -> float:
    text = "".join(lines[:1000])
    letters = _LETTERS.get(script, rf"\p{{{script}}}")
    return len(regex.findall(letters, text)) / max(1, len(regex.findall(r"[\p{L}\p{M}]", text)))


def special_script(lines: Sequence[str]) -> str | None:
    """Japanese is written mostly in Han, so a few kana decide."""
    shares = {script: _share_of(script, lines) for script in (*_WITHOUT_SPACES, "Kore")}
    return "Jpan" if shares["Jpan"] > 0.1 else next((script for script in shares if shares[script] > 0.3), None)


def default_unit(lines: Sequence[str]) -> LengthUnit:
    return "characters" if special_script(lines) in _WITHOUT_SPACES else "words"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@lru_cache(10_000)
def _guess(text: str) -> str | None:
    return _base(_identifier().classify(text)[0])


def language_in(lines: Sequence[str]) -> str | None:
    """The code of the language that most lines clearly have, if there is one."""
    code, count = Counter(map(_guess, lines)).most_common(1)[0]
    return code if code not in _NO_EVIDENCE and count > max(3, 0.6 * len(lines)) else None


def other_language(lines: Sequence[str], declared: str) -> str | None:
    """What the text looks like, if it is clearly not in the declared language."""
    code, found, language = _base(declared), language_in(lines), _language(declared)
    with suppress(regex.error):  # a script that Unicode does not know
        if language and _share_of(str(language.maximize().script), lines) <= 0.1 and found != code:
            return None if code in _SEVERAL_SCRIPTS else display_name(found) if found else "another script"
    # Close languages are often confused, so the declared one must win almost no line.
    is_known = code in map(_base, _identifier().nb_classes)
    wins = list(map(_guess, lines)).count(code)
    return display_name(found) if found and is_known and wins < len(lines) / 20 else None


def fit(lines: Sequence[str], language: str) -> int:
    """1 if the text is clearly in that language, -1 if it clearly is not, and else 0."""
    if not is_language(language) or not (lines := [line[:1000] for line in lines if line.strip()]):
        return 0
    is_clear = len(text := "\n".join(lines)) > 30 and _guess(text) == _base(language)
    return -1 if other_language(lines, language) else int(is_clear)


def foreign_language(sentence: str, declared: str) -> str | None:
    """What one sentence looks like, if it is far likelier in another language."""
    words = " ".join(regex.findall(r"(?:^|\b(?!\p{Lu}))\p{L}{2,}", sentence))  # names and symbols say nothing
    (best, score), *_ = ranked = [each for each in _identifier().rank(words) if len(each[0]) == 2]
    own = max((score for code, score in ranked if _base(code) == _base(declared)), default=math.inf)
    return display_name(best) if score > own + _FAR_LIKELIER and words[8:] and best not in _NO_EVIDENCE else None


def length_of(sentence: str, unit: LengthUnit) -> int:
    words = sentence.split()
    return len(words) if unit == "words" else sum(map(len, words))
