"""The one error that users are meant to see, and help in wording it."""

import difflib
import sys
import traceback
from collections.abc import Iterable


class OnevectorError(Exception):
    """A problem that the user can fix. The message names the place and the remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choice, or lists them all."""
    choices = list(choices)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def describe(error: BaseException) -> str:
    """Someone else's exception, on one line."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def causes_of(error: BaseException) -> list[BaseException]:
    """The error, the one that led to it, and so on."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes


def users_line(error: BaseException) -> str | None:
    """The last line of a traceback that is neither ours, torch's nor Python's, if there is one."""
    libraries = {"torch", "onevector", *sys.stdlib_module_names}
    found = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in libraries:
            found = f"{frame.f_code.co_filename}, line {line}"
    return found


def explain(error: BaseException) -> str:
    """An exception from the user's code, with the line that it came from."""
    line = users_line(error)
    return f"{describe(error)} ({line})" if line else describe(error)
