"""YAML as plain values, within limits on size and depth, with errors that name the line."""

from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events, nodes

from onevector.errors import OnevectorError
from onevector.storage.text import read_lines

MAX_SIZE = 100_000  # characters
MAX_DEPTH = 20
MAX_VALUES = 50_000  # once aliases are expanded


def read_text(path: Path) -> str:
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_SIZE:
            raise OnevectorError(f"{path} is past the limit of {MAX_SIZE:,} characters. Is it really a config?")
    return "\n".join(lines)


def _yaml() -> YAML:
    # YAML 1.2, in which 1e-3 is a number and `no` is Norwegian.
    return YAML(typ="safe", pure=True)


def parse(text: str, name: str) -> Any:
    try:
        depth = 0
        for event in _yaml().parse(text):
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise OnevectorError(
                    f"{name}, line {event.start_mark.line + 1}: nested past the limit of {MAX_DEPTH} levels."
                )
        _count_values(_yaml().compose(text), name)
        return _plain(_yaml().load(text))
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error)).partition(" with value")[0]
        remedy = "Keep one of them." if "duplicate" in problem else "Fix the YAML: indent with spaces, quote text."
        raise OnevectorError(f"{name}{f', line {mark.line + 1}' if mark else ''}: {problem}. {remedy}") from error


def _count_values(root: nodes.Node | None, name: str) -> None:
    """Aliases can make a small file stand for a huge or endless one."""
    waiting = [(root, 0)]
    for seen in count():
        if not waiting:
            return
        node, depth = waiting.pop()
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise OnevectorError(
                f"{name}: its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Use fewer."
            )
        if isinstance(node, nodes.SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]
        elif isinstance(node, nodes.MappingNode):
            waiting += [(child, depth + 1) for pair in node.value for child in pair]


def _plain(value: Any) -> Any:
    """A copy that shares nothing through aliases, with only what JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_plain(child) for child in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def line_of(keys: list[str], text: str) -> int | None:
    """The line of the deepest of these nested keys that the text has."""
    node, line = _yaml().compose(text), None
    for key in keys:
        children = node.value if isinstance(node, nodes.MappingNode) else []
        name, node = next(((name, child) for name, child in children if name.value == key), (None, None))
        line = name.start_mark.line + 1 if name else line
    return line
