"""The warning that a run made with `--only` has no line for some of its models."""

import re
from collections.abc import Container

_WARNING = re.compile(r"There is no line for (?P<names>.+?): (?P<reason>.+)\. To train \w+ here, .*")


def missing_lines_warning(names: list[str], reason: str) -> str:
    them = "them" if len(names) > 1 else "it"
    return f"There is no line for {', '.join(names)}: {reason}. To train {them} here, name {them} with --only too."


def without_lines_now_present(warnings: list[str], systems: Container[str]) -> list[str]:
    """When runs are joined, one may bring the lines that another lacked."""
    kept = []
    for warning in warnings:
        found = _WARNING.fullmatch(warning)
        if not found:
            kept.append(warning)
        elif still_missing := [name for name in found["names"].split(", ") if name not in systems]:
            kept.append(missing_lines_warning(still_missing, found["reason"]))
    return list(dict.fromkeys(kept))
