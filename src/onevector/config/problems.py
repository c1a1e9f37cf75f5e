"""The schema's errors, as one sentence with a remedy."""

import re
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from onevector.errors import suggest

_UNION_BRANCH = re.compile(r"\[key\]|constrained-|(literal|tuple)\[")  # in an error's place, but no key of the config


def first_problem(error: ValidationError, schema: type[BaseModel]) -> tuple[list[str], str]:
    """The keys that lead to the first error, and what to say about it."""
    problem = error.errors()[0]
    keys = [str(key) for key in problem["loc"] if not _UNION_BRANCH.match(str(key))]
    if problem["type"] == "extra_forbidden":
        return keys, f"unknown key {'.'.join(keys)}. {suggest(keys[-1], _keys_at(schema, keys[:-1]))}"
    advice = problem["msg"].removeprefix("Value error, ").rstrip(".")
    advice = advice[0].upper() + advice[1:] + "."
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        advice = suggest(str(problem["input"]), choices)
    elif keys[:2] == ["data", "files"] and keys[2:]:
        advice = "List its parts, each a table or a pair of files, as in [pairs.tsv, [train.en, train.fr]]."
    elif problem["type"] == "model_type":
        advice = "It should be a mapping of keys to values."
    value = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r:.60}"
    return keys, f"{'.'.join(keys)}{value}. {advice}".removeprefix(". ")


def _keys_at(schema: Any, keys: list[str]) -> list[str]:
    for key in keys:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema = schema.model_fields[key].annotation
            if type(None) in get_args(schema):
                schema = get_args(schema)[0]
        else:
            schema = get_args(schema)[1]  # a mapping of names
    return list(schema.model_fields)
