"""What the kit knows about languages: their names in column headers, and how to measure a sentence."""

import re
from collections.abc import Sequence

from onevector.config.schema import LengthUnit

_NAMES = {
    "ar": "ara arabic",
    "cs": "ces cze czech",
    "da": "dan danish dansk",
    "de": "deu ger german deutsch",
    "en": "eng english anglais",
    "es": "spa spanish español",
    "fi": "fin finnish suomi",
    "fr": "fra fre french français",
    "hi": "hin hindi",
    "it": "ita italian italiano",
    "ja": "jpn japanese",
    "ko": "kor korean",
    "nl": "nld dut dutch nederlands",
    "no": "nor nob norwegian norsk",
    "pl": "pol polish polski",
    "pt": "por portuguese português",
    "ru": "rus russian",
    "sv": "swe swedish svenska",
    "th": "tha thai",
    "tr": "tur turkish",
    "zh": "zho chi cmn chinese",
}
_CODES = {name: code for code, names in _NAMES.items() for name in [code, *names.split()]}
_WITHOUT_SPACES = {"zh", "ja", "th", "lo", "km", "my", "bo", "yue"}
# Script, and the share of characters that marks the language. Japanese also uses Han, so it comes first.
_SCRIPTS = {
    "ja": ("[\u3040-\u30ff]", 0.1),
    "ko": ("[\uac00-\ud7af]", 0.3),
    "zh": ("[\u4e00-\u9fff]", 0.3),
    "th": ("[\u0e00-\u0e7f]", 0.3),
}


def code_of(name: str) -> str | None:
    """The two-letter code of a common language, from a code or name such as `fra`, `French` or `zh-CN`."""
    match = re.fullmatch(r"([^\W_]+)(?:[-_](?:[a-z]{2}|[a-z]{4}))?", name.strip().lower())
    return _CODES.get(match[1]) if match else None


def guess_language(lines: Sequence[str]) -> str:
    """The language, if its script calls for special treatment; else an empty string."""
    text = "".join(lines[:1000])
    found = (code for code, (script, share) in _SCRIPTS.items() if _count(script, text) > share * len(text))
    return next(found, "")


def _count(pattern: str, text: str) -> int:
    return len(re.findall(pattern, text))


def default_unit(language: str) -> LengthUnit:
    return "characters" if (code_of(language) or language) in _WITHOUT_SPACES else "words"


def length_of(sentence: str, unit: LengthUnit) -> int:
    words = sentence.split()
    return len(words) if unit == "words" else sum(map(len, words))
