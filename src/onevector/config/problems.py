"""From pydantic's errors to a message that names the key and the remedy."""

import re
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from onevector.errors import suggest

# pydantic names the branch of a union in an error's location, though it is no key of the config.
_UNION_BRANCH = re.compile(r"\[key\]|constrained-|(literal|tuple)\[")


class Problem(NamedTuple):
    keys: list[str]  # the nested keys that lead to it
    message: str


def first_problem(error: ValidationError, schema: type[BaseModel]) -> Problem:
    details = error.errors()[0]
    keys = [str(key) for key in details["loc"] if not _UNION_BRANCH.match(str(key))]
    dotted = ".".join(keys)
    if details["type"] == "extra_forbidden":
        known = _keys_at(schema, keys[:-1])
        return Problem(keys, f"unknown key {dotted}. {suggest(keys[-1], known)}")
    advice = _advice(details, keys)
    if not keys:
        return Problem(keys, advice)
    if isinstance(details["input"], dict):
        return Problem(keys, f"{dotted}. {advice}")
    return Problem(keys, f"{dotted} is {details['input']!r:.60}. {advice}")


def _advice(details: ErrorDetails, keys: list[str]) -> str:
    if details["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", details["ctx"]["expected"])
        return suggest(str(details["input"]), choices)
    if keys[:2] == ["data", "files"] and len(keys) > 2:
        return "List its parts, each a table or a pair of files, as in [pairs.tsv, [train.en, train.fr]]."
    if details["type"] == "model_type":
        return "It should be a mapping of keys to values."
    is_ours = details["type"] == "value_error"
    advice = str(details["ctx"]["error"]) if is_ours else details["msg"]
    return f"{advice[0].upper()}{advice[1:].rstrip('.')}."


def _keys_at(schema: Any, keys: list[str]) -> list[str]:
    """The keys that the section at these nested keys may have."""
    for key in keys:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema = schema.model_fields[key].annotation
            if type(None) in get_args(schema):  # an optional section
                schema = get_args(schema)[0]
        else:
            schema = get_args(schema)[-1]  # the values of a mapping, or the items of a list
    return list(schema.model_fields)
