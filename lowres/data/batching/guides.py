"""Soft alignments for guided alignment: computed once for the plain segmentation, and carried over to any other."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from lowres.data.batching.aligner import Aligner
from lowres.data.batching.packing import Tokens
from lowres.store.cache import NO_CACHE, Cache

PAIRS_AT_ONCE = 2000

Guide = NDArray[np.floating]  # [target tokens, source tokens], without markers


def fit_guides(pairs: Sequence[tuple[Tokens, Tokens]], cache: Cache = NO_CACHE) -> list[Guide]:
    """The geometric mean of both directions' posteriors, so that a guide's transpose guides the other direction.

    A row sums to about 1 where the aligner is sure, and to about 0 for a token that translates nothing.
    `cache` must depend on `pairs`.
    """
    cells = cache.get("alignments", lambda: {"cells": _cells(pairs)})["cells"]
    cells.flags.writeable = False  # hooks get them in every epoch
    shapes = [(len(target), len(source)) for source, target in pairs]
    ends = accumulate(map(math.prod, shapes))
    return [cells[end - math.prod(shape) : end].reshape(shape) for shape, end in zip(shapes, ends, strict=True)]


def _cells(pairs: Sequence[tuple[Tokens, Tokens]]) -> NDArray[np.float16]:
    """All guides, end to end."""
    if not any(len(source) and len(target) for source, target in pairs):
        return np.zeros(0, np.float16)
    aligner = Aligner.fit(pairs)
    return np.concatenate(
        [
            np.sqrt(onward * backward).astype(np.float16).ravel()
            for start in range(0, len(pairs), PAIRS_AT_ONCE)
            for onward, backward in aligner.links(pairs[start : start + PAIRS_AT_ONCE])
        ]
    )


def resegment(
    guide: Guide, plain: tuple[Tokens, Tokens], sampled: tuple[Tokens, Tokens], widths: NDArray[np.int64]
) -> Guide:
    """A new target piece gets the mean of the old rows under it; an old source piece shares its column out."""
    sources, targets = (_shared_bytes(widths[new], widths[old]) for new, old in zip(sampled, plain, strict=True))
    return (targets / targets.sum(1, keepdims=True)) @ guide.astype(np.float32) @ (sources / sources.sum(0)).T


def _shared_bytes(new: NDArray[np.int64], old: NDArray[np.int64]) -> NDArray[np.float32]:
    """[new pieces, old pieces], from the widths of two segmentations of one text."""
    new_ends, old_ends = new.cumsum()[:, None], old.cumsum()
    shared = np.minimum(new_ends, old_ends) - np.maximum(new_ends - new[:, None], old_ends - old)
    return np.maximum(shared, 0).astype(np.float32)
