"""Which words of a sentence another sentence has kept, moved, lost or invented."""

from collections import Counter
from difflib import SequenceMatcher
from typing import Literal

import regex

from onevector.data.languages import default_unit

Mark = Literal["kept", "moved", "lost", "invented"]
Marked = list[tuple[str, Mark]]  # each word, with any space after it


def words_of(text: str) -> list[str]:
    """Each with the space after it. In a script without spaces, each character."""
    return regex.findall(r"\S+\s*" if default_unit([text]) == "words" else r"\S\s*", text)


def compare(wanted: str, written: str) -> tuple[Marked, Marked]:
    """The words of each. Case, and punctuation beside a word, do not count."""
    sides = words_of(wanted), words_of(written)
    keys = [[regex.sub(r"^\W+|\W+$", "", word).casefold() or word.strip() for word in side] for side in sides]
    blocks = SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_matching_blocks()
    in_order = [{block[side] + i for block in blocks for i in range(block.size)} for side in (0, 1)]
    spare = [Counter(key for i, key in enumerate(keys[side]) if i not in in_order[side]) for side in (0, 1)]

    def marked(side: int, otherwise: Mark) -> Marked:
        moved, words = spare[0] & spare[1], []
        for i, (word, key) in enumerate(zip(sides[side], keys[side], strict=True)):
            mark: Mark = "kept" if i in in_order[side] else "moved" if moved[key] > 0 else otherwise
            moved[key] -= mark == "moved"
            words.append((word, mark))
        return words

    return marked(0, "lost"), marked(1, "invented")
