"""The heat map of one translation's attention."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lowres.console import warn
from lowres.workspace import atomic_file

FIRST_FONT = "DejaVu Sans"  # ships with matplotlib
INCHES_PER_TOKEN = 0.3


def draw_attention(source: Sequence[str], target: Sequence[str], weights: ArrayLike, title: str, path: Path) -> None:
    """weights: [target, source]. The path's suffix picks the format."""
    fonts, missing = fonts_for("".join([*source, *target]))
    if missing:
        warn(f"no installed font has {' '.join(sorted(missing)[:10])}; install one that does, such as Noto")
    with matplotlib.rc_context({"font.family": fonts, "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        size = [max(1.5, INCHES_PER_TOKEN * len(side)) for side in (source, target)]
        figure = Figure(figsize=(size[0], size[1]))
        axes = figure.add_axes((0, 0, 1, 1))
        image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        axes.set_xticks(range(len(source)), source, rotation=55, ha="left", rotation_mode="anchor")
        axes.set_yticks(range(len(target)), target)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.set_xlabel(title)
        figure.colorbar(image, axes.inset_axes((1 + 0.15 / size[0], 0, 0.12 / size[0], 1)), label="attention")
        with atomic_file(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")


def fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Installed font families that together can write `text`, and the characters that none of them has."""
    missing = {character for character in text if character.isprintable() and not character.isspace()}
    families = [FIRST_FONT]
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    for font in sorted(upright, key=lambda font: (font.name != FIRST_FONT, "Sans" not in font.name, font.name)):
        if not missing:
            break
        if font.name.startswith("Last Resort"):  # it has a box for every character
            continue
        face = font_manager.get_font(font.fname)
        if covered := {character for character in missing if face.get_char_index(ord(character))}:
            missing -= covered
            families.append(font.name)
    return list(dict.fromkeys(families)), missing
