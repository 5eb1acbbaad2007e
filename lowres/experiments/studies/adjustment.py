"""One setting's effect on the score with the others adjusted for: partial residuals of an additive least-squares fit.

A search tries its settings in unequal combinations, so the plain mean at a value also holds the others' effects.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowres.experiments.studies.space import Point

MOST_LEVELS = 8
# For a number: an effect for each of its values, a parabola, or a line. The first that the trials can bear is used.
SHAPES = ("levels", "parabola", "line")

Matrix = NDArray[np.float64]


def adjusted_scores(
    points: Sequence[Point], scores: Sequence[float], key: str, logarithmic: Collection[str] = ()
) -> list[tuple[Any, float]] | None:
    """Each value of `key` with its trial's score, less the fitted effects of the trial's other settings.

    None when the trials cannot tell its effect from theirs.
    """
    keys = list(dict.fromkeys(name for point in points for name in point))
    within = [index for index, point in enumerate(points) if key in point]
    for shape in SHAPES:
        columns = {
            name: setting_columns([point.get(name) for point in points], shape, name in logarithmic) for name in keys
        }
        own = columns.pop(key)
        others = np.hstack([np.ones((len(points), 1)), *columns.values()])
        both = np.hstack([others, own])
        rank = _rank(both)
        if rank < _rank(others) + _rank(own):
            continue
        smooths = any(is_smoothed([point.get(name) for point in points], shape) for name in keys if name != key)
        if smooths and len(points) < (rank + 1 if shape == "line" else 2 * rank):
            continue  # a curve through too few trials follows their noise
        weights = np.linalg.lstsq(both, np.array(scores), rcond=None)[0]
        theirs = others[within] @ weights[: others.shape[1]]
        shifts = theirs - theirs.mean()
        return [(points[index][key], float(scores[index] - shift)) for index, shift in zip(within, shifts, strict=True)]
    return None


def _rank(matrix: Matrix) -> int:
    return int(np.linalg.matrix_rank(matrix)) if matrix.size else 0


def is_smoothed(values: Sequence[Any], shape: str) -> bool:
    levels = set(values) - {None}
    is_number = not any(isinstance(level, str | bool) for level in levels)
    return is_number and len(levels) > {"levels": MOST_LEVELS, "parabola": 3, "line": 2}[shape]


def setting_columns(values: Sequence[Any], shape: str, is_logarithmic: bool) -> Matrix:
    """[trials, terms], zero on average and where the setting does not apply: that effect belongs to its condition."""
    present = [value for value in values if value is not None]
    if is_smoothed(values, shape):
        numbers = np.log(present) if is_logarithmic else np.array(present, dtype=float)
        numbers = (numbers - numbers.mean()) / numbers.std()
        terms = np.stack([numbers] if shape == "line" else [numbers, numbers**2], axis=1)
    else:
        levels = list(dict.fromkeys(present))[1:]
        terms = np.array([[value == level for level in levels] for value in present], dtype=float)
    columns = np.zeros((len(values), terms.shape[1]))
    columns[[value is not None for value in values]] = terms - terms.mean(axis=0)
    return columns
