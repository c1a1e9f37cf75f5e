"""Languages by their codes and names."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache

import langcodes
import regex

_SENTENCE = regex.compile(r"\p{Terminal_Punctuation}|(\S+\s+){3}\S")  # punctuation, or four words
_WIDELY_SPOKEN = 1_000_000  # most words of three letters are also the code of some small language
_SAME_IN_PRACTICE = {"nb": "no", "tl": "fil"}


@lru_cache(10_000)
def parse(text: str) -> langcodes.Language | None:
    """From a code such as `fra`, `pt_BR` or `khm_Khmr`, or a name in any language."""
    with suppress(langcodes.LanguageTagError):
        language = langcodes.Language.get(text).prefer_macrolanguage()
        if language.language and langcodes.tag_is_valid(language.language):
            return language
    if len(text) <= 3 and text.isascii():  # too short for a name, and langcodes would find some
        return None
    with suppress(LookupError, UnicodeError):
        return langcodes.find(text).prefer_macrolanguage()
    return None


def code_of(text: str) -> str | None:
    """The one code for all of a language's codes and names, without a script or region."""
    language = parse(text.strip().lower())
    if language is None or language.language is None:
        return None
    return _SAME_IN_PRACTICE.get(language.language, language.language)


@lru_cache(10_000)
def is_language(text: str) -> bool:
    """Whether a word of a file's name or of a header is likely to stand for a language."""
    if _SENTENCE.search(text):  # langcodes finds a language in any text that begins with its name
        return False
    code = code_of(text)
    if code is None or text == "src":  # which is also a code for Sardinian
        return False
    return len(code) == 2 or langcodes.get(code).speaking_population() > _WIDELY_SPOKEN


def display_name(language: str) -> str:
    """In English. An invented code is only quoted."""
    if not is_language(language):
        return f"“{language}”"
    return langcodes.get(str(code_of(language))).display_name()


@lru_cache(10_000)
def names_language(text: str, language: str) -> bool:
    code = code_of(language)
    if code is None:  # an invented one
        return text.replace("_", "-") == language.replace("_", "-")
    return code_of(text) == code or _unaccented(text) == _own_name(code)


@cache
def _own_name(code: str) -> str:
    return _unaccented(langcodes.get(code).autonym())


def _unaccented(text: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text.casefold()))
