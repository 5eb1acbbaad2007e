"""Soft alignments for guided alignment: computed once for the plain segmentation, and carried over to any other."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lowres.data.batching.aligner import Aligner
from lowres.data.batching.packing import Tokens

PAIRS_AT_ONCE = 2000

Guide = NDArray[np.floating]  # [target tokens, source tokens], without markers


def fit_guides(pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Guide]:
    """The geometric mean of both directions' posteriors, so that a guide's transpose guides the other direction.

    A row sums to about 1 where the aligner is sure, and to about 0 for a token that translates nothing.
    """
    if not any(len(source) and len(target) for source, target in pairs):
        return [np.zeros((len(target), len(source)), np.float16) for source, target in pairs]
    aligner = Aligner.fit(pairs)
    guides: list[Guide] = [
        np.sqrt(onward * backward).astype(np.float16)
        for start in range(0, len(pairs), PAIRS_AT_ONCE)
        for onward, backward in aligner.links(pairs[start : start + PAIRS_AT_ONCE])
    ]
    for guide in guides:
        guide.flags.writeable = False  # hooks get them in every epoch
    return guides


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
