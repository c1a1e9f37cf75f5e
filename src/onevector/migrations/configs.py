"""A run's config.yaml."""

import re
from typing import Any


def switch_off_what_is_missing(data: Any) -> None:
    """Data was prepared without these until the releases that added them, where they are on by default."""
    if not isinstance(data, dict):
        return
    data.setdefault("drop_overlap", False)
    data.setdefault("drop_suspects", False)
    tokenizer = data.setdefault("tokenizer", {})
    if isinstance(tokenizer, dict):
        tokenizer.setdefault("keep_latin", False)
        tokenizer.setdefault("byte_fallback", False)


def spell_out_switches(config: dict[str, Any]) -> None:
    switch_off_what_is_missing(config.get("data"))


def unfolded(text: str) -> str:
    """Formats 1 and 2 could fold a key across lines, inside braces, which YAML forbids."""
    if not re.search(r"(?m)^provenance:(\n +| \{)format: [12]\b", text):
        return text
    lines: list[str] = []
    for line in text.split("\n"):
        if lines and _is_open_mapping(lines[-1]) and line.startswith(" "):
            lines[-1] = f"{lines[-1].rstrip(' ')} {line.lstrip(' ')}"
        else:
            lines.append(line)
    return "\n".join(lines)


def _is_open_mapping(line: str) -> bool:
    return bool(re.match(r"[^{]*: \{", line)) and line.count("{") > line.count("}")
