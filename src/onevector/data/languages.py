"""Languages: their codes and names, telling them from their text, and how their scripts are measured and scored."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import langcodes
import regex

from onevector.config.schema import LengthUnit

_BLEU_TOKENIZERS = {"Jpan": "ja-mecab", "Kore": "ko-mecab", "Hani": "zh"}
_WITHOUT_SPACES = ("Jpan", "Hani", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
# The letters of scripts that Unicode knows by other names.
_LETTERS = {"Jpan": r"[\p{Hira}\p{Kana}]", "Kore": r"\p{Hang}", "Hans": r"\p{Hani}", "Hant": r"\p{Hani}"}
_NO_EVIDENCE = ("zxx", "eo", "vo")  # no language, and two that any invented one is taken for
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
    return {"nb": "no"}.get(str(language.language), language.language) if language else None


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


def _special_script(lines: Sequence[str]) -> str | None:
    """Japanese is written mostly in Han, so a few kana decide."""
    shares = {script: _share_of(script, lines) for script in (*_WITHOUT_SPACES, "Kore")}
    return "Jpan" if shares["Jpan"] > 0.1 else next((script for script in shares if shares[script] > 0.3), None)


def default_unit(lines: Sequence[str]) -> LengthUnit:
    return "characters" if _special_script(lines) in _WITHOUT_SPACES else "words"


def default_bleu_tokenizer(lines: Sequence[str]) -> str:
    script = _special_script(lines)
    return _BLEU_TOKENIZERS.get(script or "", "char" if script else "13a")


def _is_in_script_of(language: str, lines: Sequence[str]) -> bool | None:
    """None for an invented language."""
    found = _language(language) if is_language(language) else None
    with suppress(regex.error):
        return _share_of(str(found.maximize().script), lines) > 0.1 if found else None
    return None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _chances(lines: Sequence[str]) -> dict[str | None, float]:
    """Of each language that py3langid knows, likeliest first."""
    return dict(_identifier().rank("\n".join(lines)))


def language_in(lines: Sequence[str]) -> str | None:
    """The code of the language that most lines clearly have, if there is one."""
    votes = Counter(_identifier().classify(line)[0] for line in lines)
    code, count = votes.most_common(1)[0]
    return code if code not in _NO_EVIDENCE and count > max(3, 0.6 * len(lines)) else None


def other_language(lines: Sequence[str], declared: str) -> str | None:
    """What the text looks like, if it is clearly not in the declared language."""
    code, found = _base(declared), language_in(lines)
    name = found and langcodes.get(found).display_name()
    if _is_in_script_of(declared, lines) is False:
        return name or "another script"
    # Close languages are often confused, so the declared one must win almost no line.
    if found and code in _identifier().nb_classes and _base(found) != code:
        return name if sum(_base(_identifier().classify(line)[0]) == code for line in lines) < len(lines) / 20 else None
    return None


def direction(sides: Sequence[Sequence[str]], declared: Sequence[str]) -> int:
    """1 if two texts are clearly in the two declared languages, -1 if clearly the other way round, and else 0."""

    def clearly(first: Sequence[str], second: Sequence[str]) -> bool:
        return _is_rather_in(first, *declared) and _is_rather_in(second, *declared[::-1])

    return clearly(*sides) - clearly(*sides[::-1])


def _is_rather_in(lines: Sequence[str], language: str, other: str) -> bool:
    fits = [_is_in_script_of(each, lines) for each in (language, other)]
    if None in fits or not all(fits):
        return fits == [True, False]
    chances, code = _chances(lines), _base(language)
    return code in list(chances)[:5] and chances[code] > 2 * chances.get(_base(other), math.inf)


def length_of(sentence: str, unit: LengthUnit) -> int:
    words = sentence.split()
    return len(words) if unit == "words" else sum(map(len, words))
