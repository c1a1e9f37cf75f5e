"""YAML to and from plain values, within limits on size and depth, with errors that name the line."""

import io
import itertools
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, nodes
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.representer import SafeRepresenter

from onevector.errors import OnevectorError
from onevector.storage import formats
from onevector.storage.text import read_lines

# Far above any real config. They keep a wrong file from filling the memory.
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
        node = self.root
        line = None
        for key in keys:
            if not isinstance(node, nodes.MappingNode):
                break
            matches = [(name, child) for name, child in node.value if name.value == key]
            if not matches:
                break
            name, node = matches[0]
            line = name.start_mark.line + 1
        return line


def read(path: Path) -> Document:
    too_long = OnevectorError(f"{path} is longer than the limit of {MAX_SIZE:,} characters. Is it really a config?")
    if path.stat().st_size > _MAX_STORED_SIZE:
        raise too_long
    text = "\n".join(read_lines(path, _MAX_STORED_SIZE))
    if "\nprovenance:\n" in text:  # a run wrote it, so its names are already as the run had them
        return parse(formats.config_text(text), str(path))
    if len(text) > MAX_SIZE:
        raise too_long
    return parse(unicodedata.normalize("NFC", text), str(path))


def parse(text: str, name: str) -> Document:
    """`name` says where the text is from, for a message."""
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and `no` is Norwegian
    try:
        root = yaml.compose(text)
        if root is None:
            return Document(None, None)
        allowance = iter(range(max(MAX_VALUES, len(text))))
        return Document(_plain(yaml.constructor.construct_document(root), allowance), root)
    except RecursionError as error:
        limits = f"it is nested past {MAX_DEPTH} levels, or its aliases expand past {MAX_VALUES:,} values"
        raise OnevectorError(f"{name}: {limits}. Use fewer.") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise OnevectorError(_explained(error, name)) from error


def _explained(error: Exception, name: str) -> str:
    if mark := getattr(error, "problem_mark", None):
        name = f"{name}, line {mark.line + 1}"
    if isinstance(error, DuplicateKeyError):
        return f"{name}: found a duplicate key. Keep one of them."
    return f"{name}: {getattr(error, 'problem', error)}. Fix the YAML: indent with spaces, quote text."


def _plain(value: Any, allowance: Iterator[int], depth: int = 0) -> Any:
    """A copy that shares nothing, with only what JSON can hold.

    Aliases can make a small file stand for a huge one, so each value uses up one item of `allowance`.
    """
    if depth > MAX_DEPTH or next(allowance, None) is None:
        raise RecursionError
    if isinstance(value, dict):
        return {str(key): _plain(child, allowance, depth + 1) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(child, allowance, depth + 1) for child in value]
    if isinstance(value, str | int | float | None):
        return value
    return str(value)


class _Writer(SafeRepresenter):
    """A key on each line, and lists of numbers in brackets."""

    def represent_str(self, text: str) -> Any:
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_list(self, items: list[Any]) -> Any:
        is_short = not any(isinstance(item, str | dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)

    yaml_representers = SafeRepresenter.yaml_representers | {str: represent_str, list: represent_list}


def as_yaml(values: Any) -> str:
    """Text that `read` gives back unchanged."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Writer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = sys.maxsize  # no line is folded
    stream = io.StringIO()
    yaml.dump(_plain(values, allowance=itertools.count()), stream)
    return stream.getvalue()
