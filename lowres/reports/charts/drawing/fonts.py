"""Finding installed fonts for labels in any script."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib import font_manager

PLAIN_FONT = "DejaVu Sans"  # ships with matplotlib


def fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Installed font families that together can write `text`, and the characters that none of them has."""
    characters = {character for character in text if character.isprintable() and not character.isspace()}
    families: list[str] = []
    if any(map(is_mark, characters)):  # DejaVu sinks a tone mark into a capital, as in Yoruba; Noto stacks it
        letters = {character for character in characters if character.isalpha() or is_mark(character)}
        families, _ = _cover(letters, (font for font in _upright_fonts() if font.name.startswith("Noto Sans")))
    families.append(PLAIN_FONT)
    for family in families:
        characters -= _covered(_path(family), characters)
    others, missing = _cover(characters, _upright_fonts() if characters else [])
    return families + others, missing


def is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def are_truetype(families: Iterable[str]) -> bool:
    return all(_path(family).lower().endswith(".ttf") for family in families)


def _cover(characters: set[str], fonts: Iterable[font_manager.FontEntry]) -> tuple[list[str], set[str]]:
    families = []
    for font in fonts:
        if not characters:
            break
        if covered := _covered(font.fname, characters):
            characters = characters - covered
            families.append(font.name)
    return families, characters


def _path(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _covered(path: str, characters: set[str]) -> set[str]:
    face = font_manager.get_font(path)
    return {character for character in characters if face.get_char_index(ord(character))}


@cache
def _upright_fonts() -> list[font_manager.FontEntry]:
    """Plain sans-serif families first."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts on its first use and never again, so it would miss those that our warning asks for.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
            manager.addfont(path)
    upright = [font for font in manager.ttflist if font.style == "normal" and font.weight == 400]
    usable = [font for font in upright if not font.name.startswith("Last Resort")]  # it has a box for every character
    return sorted(usable, key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name))
