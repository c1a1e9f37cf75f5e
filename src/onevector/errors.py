"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class OnevectorError(Exception):
    """A problem that the user can fix. The message names the place and the remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choice, or lists them all."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def describe(error: BaseException) -> str:
    """Someone else's exception, on one line."""
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line}"
