"""The batch layout: sentences end to end, so that token-wise layers see no padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lowres.data.batching.subwords import PAD

Tokens = Sequence[int] | NDArray[np.int32]
Derived = TypeVar("Derived")


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copy to a GPU without waiting for the work that it has queued."""
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@dataclass(frozen=True)
class Packed:
    """Sentences as rows of one flat tensor, with their places in a padded [sentences, longest] grid.

    Filler rows may follow the real ones. They hold PAD, reach no other row and carry no loss.
    """

    tokens: Tensor  # [rows]
    sentence: Tensor  # [rows]: the sentence of each row
    position: Tensor  # [rows]: its position in that sentence
    row_at: Tensor  # [sentences, longest]: the row in each slot of the grid; row 0 in the gaps
    gaps: Tensor  # the flat indices of the grid's empty slots
    lengths: Tensor  # [sentences]
    real: int
    _derived: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, sentences: Sequence[Tokens], multiple: int = 1) -> "Packed":
        """Pack non-empty sentences, adding filler up to a multiple of `multiple` rows."""
        lengths = np.array([len(sentence) for sentence in sentences])
        filled = np.arange(lengths.max()) < lengths[:, None]
        real = int(lengths.sum())
        flat = np.zeros((3, real + -real % multiple), dtype=np.int64)
        flat[0, real:] = PAD
        flat[:, :real] = np.concatenate(sentences), *np.nonzero(filled)
        row_at = np.zeros(filled.shape, dtype=np.int64)
        row_at[filled] = np.arange(real)
        tokens, sentence, position = torch.from_numpy(flat)
        gaps = torch.from_numpy(np.flatnonzero(~filled))
        return cls(tokens, sentence, position, torch.from_numpy(row_at), gaps, torch.from_numpy(lengths), real)

    @classmethod
    def one_each(cls, tokens: Tensor) -> "Packed":
        """One token per sentence, as in a decoding step."""
        rows = torch.arange(len(tokens), device=tokens.device)
        return cls(tokens, rows, torch.zeros_like(rows), rows[:, None], rows[:0], torch.ones_like(rows), len(tokens))

    @property
    def count(self) -> int:
        return self.row_at.shape[0]

    @property
    def longest(self) -> int:
        return self.row_at.shape[1]

    def twice(self) -> "Packed":
        """These sentences, then the same ones again, then the filler of both."""
        real = self.real

        def doubled(rows: Tensor, shift: int = 0) -> Tensor:
            return torch.cat([rows[:real], rows[:real] + shift, rows[real:], rows[real:]])

        gaps = torch.cat([self.gaps, self.gaps + self.row_at.numel()])
        row_at = torch.cat([self.row_at, self.row_at + real])
        row_at.view(-1).index_fill_(0, gaps, 0)
        rows = doubled(self.tokens), doubled(self.sentence, self.count), doubled(self.position)
        return Packed(*rows, row_at, gaps, self.lengths.repeat(2), 2 * real)

    def to(self, device: torch.device | str) -> "Packed":
        moved: dict[str, Any] = {
            entry.name: send(value, device)
            for entry in fields(self)
            if isinstance(value := getattr(self, entry.name), Tensor)
        }
        return Packed(**moved, real=self.real)

    def derive(self, key: object, compute: Callable[[], Derived]) -> Derived:
        """Compute an index once for all the layers that need it."""
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]
