"""Scripts, and how the length of their text is measured."""

from collections.abc import Sequence

import regex

from onevector.config.schema import LengthUnit

_WITHOUT_SPACES = ("Jpan", "Hani", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
# The letters of scripts that Unicode knows by other names.
_LETTERS = {"Jpan": r"[\p{Hira}\p{Kana}]", "Kore": r"\p{Hang}", "Hans": r"\p{Hani}", "Hant": r"\p{Hani}"}
_SAMPLE = 50_000  # characters
_KANA_SHARE = 0.1  # Japanese is written mostly in Han, so a few kana decide
_SCRIPT_SHARE = 0.3  # under half, since names and numbers in Latin letters take many more characters


def _sample(lines: Sequence[str]) -> str:
    return "".join(line[:_SAMPLE] for line in lines[:1000])[:_SAMPLE]


def share_of(script: str, lines: Sequence[str]) -> float:
    """Of their letters. Raises regex.error for a script that Unicode does not know."""
    text = _sample(lines)
    in_script = regex.findall(_LETTERS.get(script, rf"\p{{{script}}}"), text)
    if not in_script:
        return 0
    return len(in_script) / max(1, len(regex.findall(r"[\p{L}\p{M}]", text)))


def special_script(lines: Sequence[str]) -> str | None:
    """The text's script, if its words need more than spaces to be told apart."""
    if share_of("Jpan", lines) > _KANA_SHARE:
        return "Jpan"
    return next((script for script in (*_WITHOUT_SPACES, "Kore") if share_of(script, lines) > _SCRIPT_SHARE), None)


def default_unit(lines: Sequence[str]) -> LengthUnit:
    return "characters" if special_script(lines) in _WITHOUT_SPACES else "words"


def length_of(sentence: str, unit: LengthUnit) -> int:
    words = sentence.split()
    return len(words) if unit == "words" else sum(map(len, words))
