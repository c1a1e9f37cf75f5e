"""YAML to and from plain values, within limits on size and depth, with errors that name the line."""

import io
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, nodes
from ruamel.yaml.representer import SafeRepresenter

from onevector.errors import OnevectorError
from onevector.migrations import records
from onevector.storage.text import read_lines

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
    text = "\n".join(read_lines(path, _MAX_STORED_SIZE)) if path.stat().st_size <= _MAX_STORED_SIZE else None
    if text is None or (not (is_stored := "\nprovenance:\n" in text) and len(text) > MAX_SIZE):
        raise OnevectorError(f"{path} is longer than the limit of {MAX_SIZE:,} characters. Is it really a config?")
    return parse(records.unfolded(text) if is_stored else unicodedata.normalize("NFC", text), str(path))


def parse(text: str, name: str) -> Document:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and `no` is Norwegian
    try:
        root = yaml.compose(text)
        allowance = iter(range(max(MAX_VALUES, len(text))))
        return Document(root and _plain(yaml.constructor.construct_document(root), allowance), root)
    except RecursionError as error:
        limits = f"it is nested past {MAX_DEPTH} levels, or its aliases expand past {MAX_VALUES:,} values"
        raise OnevectorError(f"{name}: {limits}. Use fewer.") from error
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error)).partition(" with value")[0]
        remedy = "Keep one of them." if "duplicate" in problem else "Fix the YAML: indent with spaces, quote text."
        raise OnevectorError(f"{name}{f', line {mark.line + 1}' if mark else ''}: {problem}. {remedy}") from error


def _plain(value: Any, allowance: Iterator[int], depth: int = 0) -> Any:
    """A copy that shares nothing, with only what JSON can hold. Aliases can make a small file stand for a huge one."""
    if depth > MAX_DEPTH or next(allowance, None) is None:
        raise RecursionError
    if isinstance(value, dict):
        return {str(key): _plain(child, allowance, depth + 1) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(child, allowance, depth + 1) for child in value]
    return value if isinstance(value, str | int | float | None) else str(value)


class _Writer(SafeRepresenter):
    """A key on each line, and short lists in brackets."""

    def represent_str(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')

    def represent_list(self, items: list[Any]) -> Any:
        is_short = not any(isinstance(item, str | dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)

    yaml_representers = SafeRepresenter.yaml_representers | {str: represent_str, list: represent_list}


def as_yaml(values: Any) -> str:
    """Text that `read` gives back unchanged. No line is folded."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = _Writer, False, False  # type: ignore[assignment]
    yaml.width = sys.maxsize
    yaml.dump(_plain(values, count()), stream)
    return stream.getvalue()
