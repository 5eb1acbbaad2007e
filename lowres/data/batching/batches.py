"""Training batches by token budget, as one resumable stream for the whole run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from lowres.data.batching.examples import Example
from lowres.data.batching.guides import Guide
from lowres.data.batching.packing import Packed, Tokens, send
from lowres.data.batching.subwords import END, PAD, START
from lowres.data.batching.training_pairs import TrainingPairs

PADDED_BUDGETS = 4  # a batch's padded grid may hold this many budgets, which bounds memory when sources are long

ExampleT = TypeVar("ExampleT", bound=Example | tuple[Tokens, Tokens])


@dataclass(frozen=True)
class Batch:
    source: Packed  # each sentence ends in END
    target: Packed  # each sentence begins with START
    labels: Tensor  # [target rows]: the next token, or PAD where there is no loss
    update_tokens: int  # real target tokens of the whole update, over all its batches and processes
    seed: int = 0
    guide: Tensor | None = None  # [target rows, longest source]: where guided alignment wants each row to look
    update: int = 0  # counted from 1

    @classmethod
    def of(cls, examples: Sequence[Example | tuple[Tokens, Tokens]], multiple: int = 1) -> "Batch":
        """`examples` hold no markers."""
        source = Packed.of([[*example[0], END] for example in examples], multiple)
        target = Packed.of([[START, *example[1]] for example in examples], multiple)
        labels = torch.full_like(target.tokens, PAD)
        labels[: target.real] = target.tokens[: target.real].roll(-1)
        guides = [one.guide for one in examples if isinstance(one, Example) and one.guide is not None]
        guide = _stack_guides(guides, source, target) if guides else None
        return cls(source, target, labels.masked_fill_(labels == START, END), target.real, guide=guide)

    def to(self, device: torch.device | str) -> "Batch":
        source, target, labels = self.source.to(device), self.target.to(device), send(self.labels, device)
        guide = None if self.guide is None else send(self.guide, device)
        return replace(self, source=source, target=target, labels=labels, guide=guide)

    def without_loss(self) -> "Batch":
        guide = None if self.guide is None else torch.zeros_like(self.guide)
        return replace(self, labels=torch.full_like(self.labels, PAD), guide=guide)


def _stack_guides(guides: Sequence[Guide], source: Packed, target: Packed) -> Tensor:
    """END looks at END, nothing looks at a tag, and no row sums to more than 1."""
    stacked, row = np.zeros((len(target.tokens), source.longest), np.float32), 0
    for guide, length in zip(guides, source.lengths.tolist(), strict=True):
        height, width = guide.shape
        stacked[row : row + height, length - 1 - width : length - 1] = guide
        stacked[row + height, length - 1] = 1
        row += height + 1
    return torch.from_numpy(stacked / np.maximum(stacked.sum(1, keepdims=True), 1))


def cut_by_budget(examples: Sequence[ExampleT], budget: int) -> list[list[ExampleT]]:
    """Batches of like length with at most `budget` target tokens each, end markers included."""

    def length(example: ExampleT) -> int:
        return max(len(example[0]), len(example[1]))

    batches: list[list[ExampleT]] = [[]]
    tokens = 0
    for example in sorted(examples, key=length):
        padded = (len(batches[-1]) + 1) * (length(example) + 1)
        if batches[-1] and (tokens + len(example[1]) + 1 > budget or padded > PADDED_BUDGETS * budget):
            batches.append([])
            tokens = 0
        batches[-1].append(example)
        tokens += len(example[1]) + 1
    return batches


class BatchStream:
    """Every batch of a run, as one epoch for Lightning. Under DDP each process takes its share of each batch.

    It has a length because Lightning reads ahead in loaders without one, which loses a batch on resume.
    """

    def __init__(self, pairs: TrainingPairs, multiple: int = 1, rank: int = 0, processes: int = 1) -> None:
        self.pairs, self.multiple, self.rank, self.processes = pairs, multiple, rank, processes
        self.cursor = {"update": 0, "pool": 0, "offset": 0}
        self._pool: tuple[int, list[list[Example]]] = (-1, [])

    def __len__(self) -> int:
        train = self.pairs.recipe.train
        return train.max_updates * train.accumulation

    def __iter__(self) -> Iterator[Batch]:
        train = self.pairs.recipe.train
        while self.cursor["update"] < train.max_updates:
            if self.cursor["update"] == train.both_directions_updates and self.cursor["offset"]:
                self.cursor |= {"pool": self.cursor["pool"] + 1, "offset": 0}  # the rest of this pool is two-way too
            self.cursor["update"] += 1
            parts = [self._next_examples() for _ in range(train.accumulation)]
            tokens = sum(len(example.target) + 1 for part in parts for example in part)
            seeds = np.random.SeedSequence([self.pairs.seed, 2, self.cursor["update"]]).generate_state(len(parts))
            for part, seed in zip(parts, seeds, strict=True):
                yield replace(self._share(part), update_tokens=tokens, seed=int(seed), update=self.cursor["update"])

    def state_dict(self) -> dict[str, int]:
        """Valid between updates."""
        return dict(self.cursor)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self.cursor = dict(state)

    def _next_examples(self) -> list[Example]:
        number, offset = self.cursor["pool"], self.cursor["offset"]
        if self._pool[0] != number:
            self._pool = (number, self._batches(number))
        batches = self._pool[1]
        self.cursor |= {"offset": offset + 1} if offset + 1 < len(batches) else {"pool": number + 1, "offset": 0}
        return batches[offset]

    def _batches(self, pool: int) -> list[list[Example]]:
        train = self.pairs.recipe.train
        examples = self.pairs.pool(pool, both_directions=self.cursor["update"] <= train.both_directions_updates)
        batches = cut_by_budget(examples, train.batch_tokens)
        return [batches[index] for index in np.random.default_rng([self.pairs.seed, 1, pool]).permutation(len(batches))]

    def _share(self, examples: list[Example]) -> Batch:
        mine = examples[self.rank :: self.processes]
        batch = Batch.of(mine or examples[:1], self.multiple)
        # A process with no sentence of its own must still take the step, or the others would wait forever.
        return batch if mine else batch.without_loss()
