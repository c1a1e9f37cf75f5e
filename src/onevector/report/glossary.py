"""The page's terms, each explained after the passage in which it first appears."""

import re
import tomllib
from pathlib import Path

from markupsafe import Markup

_TERMS = tomllib.loads((Path(__file__).parent / "templates/glossary.toml").read_text("utf-8"))


class Glossary:
    def __init__(self) -> None:
        self._left = dict(_TERMS)

    def explain(self, passage: str, for_good: bool = True) -> Markup:
        """The passage's HTML, and then the terms that are new in it. A folded passage does not settle them for good."""
        text = re.sub(r"<[^>]*>", " ", passage)
        new = {name: term for name, term in self._left.items() if re.search(term.get("find", name), text, re.I)}
        self._left = {name: term for name, term in self._left.items() if name not in new or not for_good}
        entry = Markup("<p><dfn>{}.</dfn> {}</p>")
        entries = Markup().join(entry.format(name, term["means"]) for name, term in new.items())
        return Markup(passage) + (Markup('<aside class="terms">{}</aside>').format(entries) if new else "")
