"""Filling batches up to one of a few shapes, since a recorded GPU pass fits one shape only.

The filling is whole sentences without a loss. A filled batch is thus an ordinary one, with the same loss and gradients.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch.nn.functional import pad

from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, PAD

ROW_STEPS = 16  # in a full batch, so filling adds about 3% to its rows
SHORTEST = 8


class Shape(NamedTuple):
    sentences: int
    longest: int
    source_rows: int
    target_rows: int

    @classmethod
    def around(cls, batch: Batch, budget: int) -> "Shape":
        """`budget` is the target tokens of a full batch."""
        step, count = -(-budget // ROW_STEPS), batch.source.count
        longest = _coarse(max(batch.source.longest, batch.target.longest, SHORTEST))
        # Each added sentence has from 1 to `longest` rows, and together they must be able to bridge a step.
        sentences = _coarse(count + -(-step // (longest - 1)))
        rows = (-(-(side.real + sentences - count) // step) * step for side in (batch.source, batch.target))
        return cls(sentences, longest, *rows)


def filled(batch: Batch, shape: Shape) -> Batch:
    source, target = _filled(batch.source, shape, shape.source_rows), _filled(batch.target, shape, shape.target_rows)
    real, added = batch.target.real, target.real - batch.target.real
    guide = batch.guide
    if guide is not None:
        guide = pad(guide[:real], (0, shape.longest - guide.shape[1], 0, added))
    labels = pad(batch.labels[:real], (0, added), value=PAD)
    return replace(batch, source=source, target=target, labels=labels, guide=guide)


def _filled(side: Packed, shape: Shape, rows: int) -> Packed:
    added, sentences = rows - side.real, shape.sentences - side.count
    lengths = np.concatenate([side.lengths.numpy(), (added + np.arange(sentences)) // sentences])
    tokens = np.concatenate([side.tokens[: side.real].numpy(), np.full(added, END)])
    return Packed.of_rows(tokens, lengths, shape.longest)


def _coarse(number: int) -> int:
    """Rounded up to three binary digits, which adds at most a quarter."""
    step = 1 << max(0, number.bit_length() - 3)
    return -(-number // step) * step
