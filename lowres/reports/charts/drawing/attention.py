"""The heat map of one translation's attention."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lowres.reports.charts.drawing.fonts import is_mark

INCHES_PER_TOKEN = 0.3
DOTTED_CIRCLE = "\N{DOTTED CIRCLE}"


def draw_attention(
    figure: Figure,
    source: Sequence[str],
    target: Sequence[str],
    weights: ArrayLike,
    title: str = "",
    languages: tuple[str, str] | None = None,
) -> None:
    """weights: [target, source]. The languages choose between the Chinese and Japanese shapes of a character."""
    width, height = (INCHES_PER_TOKEN * len(side) for side in (source, target))
    figure.set_size_inches(width, height)
    axes = figure.add_axes((0, 0, 1, 1))
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=11)
    axes.spines[:].set_visible(True)
    source_language, target_language = languages or (None, None)
    axes.set_xticks(range(len(source)), [*map(_legible, source)], language=source_language)
    axes.set_yticks(range(len(target)), [*map(_legible, target)], language=target_language)
    for label in axes.get_xticklabels():
        label.set(rotation=55, ha="left", rotation_mode="anchor")
    axes.set_xlabel(title)
    bar = axes.inset_axes((1 + 0.15 / width, 0, 0.12 / width, min(1, 2.4 / height)))
    figure.colorbar(image, bar, label="attention")


def _legible(piece: str) -> str:
    """A piece may begin with a tone mark or a vowel sign. Dictionaries set a lone mark on a dotted circle."""
    return DOTTED_CIRCLE + piece if piece and is_mark(piece[0]) else piece
