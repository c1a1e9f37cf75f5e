"""Installed fonts for the characters that Matplotlib's own lacks, such as CJK and Devanagari."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from onevector.runtime.progress import log


def fallback_fonts(text: str) -> list[str]:
    usual = FT2Font(font_manager.findfont(font_manager.FontProperties()))
    missing = {char for char in text if char.isprintable() and not usual.get_char_index(ord(char))}
    families, left = _covering("".join(sorted(missing))) if missing else ([], "")
    if left:
        log.warning(
            f"No installed font has {left[:20]}, so figures show boxes there. Install one that does, such as Noto."
        )
    return families


@cache
def _covering(missing: str) -> tuple[list[str], str]:
    families = []
    # Not Matplotlib's own list, which it made once and which lacks fonts installed since.
    for path in sorted(
        font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, "Sans" not in path, path)
    ):
        with suppress(RuntimeError, OSError):  # a bitmap or damaged font
            font = FT2Font(path)
            if missing and (covered := {char for char in missing if font.get_char_index(ord(char))}):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing = "".join(char for char in missing if char not in covered)
    return families, missing
