"""YAML to and from plain values, within limits on size and depth, with errors that name the line."""

import io
import re
import sys
import unicodedata
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, nodes
from ruamel.yaml.representer import SafeRepresenter

from onevector.errors import OnevectorError
from onevector.storage.text import MAX_SENTENCE, read_lines

MAX_SIZE = 100_000  # characters
MAX_DEPTH = 20
MAX_VALUES = 50_000  # once aliases are expanded
_MAX_STORED_SIZE = 20_000_000  # a run's own config.yaml spells out every model and file


@dataclass
class Document:
    values: Any
    root: nodes.Node | None

    def line_of(self, keys: list[str]) -> int | None:
        """The line of the deepest of these nested keys that the text has."""
        node, line = self.root, None
        for key in keys:
            children = node.value if isinstance(node, nodes.MappingNode) else []
            name, node = next(((name, child) for name, child in children if name.value == key), (None, None))
            line = name.start_mark.line + 1 if name else line
        return line


def read(path: Path) -> Document:
    lines, size = [], 0
    for line in read_lines(path, _MAX_STORED_SIZE):
        lines.append(line)
        if (size := size + len(line) + 1) > _MAX_STORED_SIZE:
            break
    if size <= _MAX_STORED_SIZE and "provenance:" in lines:
        return _parse_stored(lines, path)
    if size > MAX_SIZE or any(len(line) > MAX_SENTENCE for line in lines):
        raise OnevectorError(
            f"{path} is longer than the limit of {MAX_SIZE:,} characters, or {MAX_SENTENCE:,} on a line. "
            "Is it really a config?"
        )
    return parse("\n".join(lines), str(path))


def _parse_stored(lines: list[str], path: Path) -> Document:
    """Formats 1 and 2 could fold a key across lines, which YAML forbids. Such lines are joined again."""
    while True:
        try:
            return parse("\n".join(lines), str(path))
        except OnevectorError as error:
            if not re.match("expected ',' or '}', but got ':'", getattr(error.__cause__, "problem", None) or ""):
                raise
            number = error.__cause__.problem_mark.line  # type: ignore[union-attr]
            if not lines[number].startswith(" "):
                raise
            lines[number - 1 : number + 1] = [f"{lines[number - 1].rstrip(' ')} {lines[number].lstrip(' ')}"]


def parse(text: str, name: str) -> Document:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and `no` is Norwegian
    try:
        root = yaml.compose(text)
        _count_values(root, name, max(MAX_VALUES, len(text)))
        return Document(root and _plain(yaml.constructor.construct_document(root)), root)
    except RecursionError as error:
        raise OnevectorError(f"{name}: nested past the limit of {MAX_DEPTH} levels. Use fewer.") from error
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error)).partition(" with value")[0]
        remedy = "Keep one of them." if "duplicate" in problem else "Fix the YAML: indent with spaces, quote text."
        raise OnevectorError(f"{name}{f', line {mark.line + 1}' if mark else ''}: {problem}. {remedy}") from error


def _count_values(root: nodes.Node | None, name: str, most: int) -> None:
    """Aliases can make a small file stand for a huge or endless one."""
    waiting = [(root, 0)]
    for seen in count():
        if not waiting:
            return
        node, depth = waiting.pop()
        if seen > most or depth > MAX_DEPTH:
            raise OnevectorError(
                f"{name}: it is nested past {MAX_DEPTH} levels, or its aliases expand past {most:,} values. Use fewer."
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


class _Writer(SafeRepresenter):
    """A key on each line, and short lists in brackets."""


_Writer.add_representer(
    str,
    lambda writer, text: writer.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"'),
)
_Writer.add_representer(
    list,
    lambda writer, items: writer.represent_sequence(
        "tag:yaml.org,2002:seq", items, flow_style=not any(isinstance(item, str | dict) for item in items)
    ),
)


def as_yaml(values: Any, escaped: bool = False) -> str:
    """Text that `read` gives back unchanged. No line is folded."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = _Writer, False, False  # type: ignore[assignment]
    yaml.width, yaml.allow_unicode = sys.maxsize, not escaped
    yaml.dump(_plain(values), stream)
    # Reading composes accents, which would change a path that has them apart.
    return stream.getvalue() if unicodedata.is_normalized("NFC", stream.getvalue()) else as_yaml(values, escaped=True)
