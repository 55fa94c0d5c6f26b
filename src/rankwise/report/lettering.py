"""Text for Matplotlib: in fonts that have its letters, and broken into lines that fit."""

import textwrap
from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.textpath import text_to_path

FONT = "DejaVu Sans"
"""Matplotlib brings it, and it has Latin, Greek and Cyrillic letters."""


@cache
def _family_with(letter: str) -> str | None:
    """The name of an installed font that has this letter, TrueType if possible, or else None."""
    # Matplotlib's own mathematical fonts and its Last Resort have other shapes under a letter.
    fonts = {
        (font.name != FONT, font.fname.lower().endswith(".otf"), font.name)
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style) == (400, "normal")
        if font.name == FONT or "mpl-data" not in font.fname
    }
    for *_, name in sorted(fonts):
        path = font_manager.findfont(font_manager.FontProperties(family=[name]))
        if font_manager.get_font(path).get_char_index(ord(letter)):
            return name
    return None


def drawable(text: str) -> str:
    """Return `text` with the number of each letter that no font has, as in "(U+5E74)".

    The fonts that it needs are added to Matplotlib's current settings.
    """
    letters = []
    for letter in " ".join(text.split()):
        family = _family_with(letter) if letter.isprintable() else None
        if family and family not in rcParams["font.family"]:
            rcParams["font.family"] = [*rcParams["font.family"], family]
        letters.append(letter if family else f"(U+{ord(letter):04X})")
    return "".join(letters)


def text_width(text: str, size: float) -> float:
    """The width in points of the longest line of a drawable text, at this font size."""
    font = font_manager.FontProperties(size=size)
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] if line else 0 for line in text.split("\n"))


def fitted(text: str, width: float, size: float) -> str:
    """Return `text` drawable, and in lines of at most `width` points at this font size."""
    lines = text = drawable(text)
    letters = len(text)
    while letters > 1 and (taken := text_width(lines, size)) > width:
        letters = max(min(letters - 1, int(letters * width / taken)), 1)
        lines = textwrap.fill(text, letters)
    return lines
