"""Languages, through langcodes: their codes and names, and how their scripts are measured and scored."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import langcodes
import regex

from onevector.config.schema import LengthUnit

_BLEU_TOKENIZERS = {"Jpan": "ja-mecab", "Kore": "ko-mecab"} | dict.fromkeys(("Hani", "Hans", "Hant"), "zh")
_WITHOUT_SPACES = {"Jpan", "Hani", "Hans", "Hant", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}
# A script's letters, and the share of a text that marks it. Japanese also uses Han, so it comes first.
_LETTERS = {"Jpan": (r"[\p{Hira}\p{Kana}]", 0.1), "Kore": (r"\p{Hang}", 0.3)} | {
    script: (rf"\p{{{script}}}", 0.3) for script in ("Hani", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
}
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
    code = _base(text)
    return code is not None and (len(code) == 2 or langcodes.get(code).speaking_population() > _WIDELY_SPOKEN)


def display_name(language: str) -> str:
    """The English name for a two-letter code. Others are only quoted: `src` is also a code for Sardinian."""
    return langcodes.get(language).display_name() if len(language) == 2 and is_language(language) else f"“{language}”"


def names_language(text: str, language: str) -> bool:
    code = _base(language)
    if code is None:
        return text.replace("_", "-") == language.replace("_", "-")
    return _base(text) == code or _unaccented(text) == _unaccented(langcodes.get(code).autonym())


def _unaccented(text: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text.casefold()))


def script_of(language: str) -> str | None:
    found = _language(language)
    return found.maximize().script if found else None


def script_in(lines: Sequence[str]) -> str | None:
    """The text's script, if it is one that calls for special treatment."""
    text = "".join(lines[:1000])
    found = (
        script for script, (letters, share) in _LETTERS.items() if len(regex.findall(letters, text)) > share * len(text)
    )
    return next(found, None)


def default_unit(script: str | None) -> LengthUnit:
    return "characters" if script in _WITHOUT_SPACES else "words"


def default_bleu_tokenizer(script: str | None) -> str:
    return _BLEU_TOKENIZERS.get(script or "", "char" if script in _WITHOUT_SPACES else "13a")


def length_of(sentence: str, unit: LengthUnit) -> int:
    words = sentence.split()
    return len(words) if unit == "words" else sum(map(len, words))
