"""Training batches by token budget, as one resumable stream for the whole run."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lowres.console import warn
from lowres.data.corpus import Pair
from lowres.data.packing import Packed, Tokens, send
from lowres.data.subwords import END, PAD, START, Subwords
from lowres.errors import InputError
from lowres.recipe import Recipe
from lowres.recipe_sections import MAX_TOKENS

POOL_PAIRS = 20_000  # pairs sorted together: enough for even batches, few enough to segment anew in seconds
PADDED_BUDGETS = 4  # a batch's padded grid may hold this many budgets, which bounds memory when sources are long
ENCODE_LINES = 10_000  # encoded at a time, since lists of Python integers are ten times the size of an array

Example = tuple[Tokens, Tokens]


@dataclass(frozen=True)
class Batch:
    source: Packed  # each sentence ends in END
    target: Packed  # each sentence begins with START
    labels: Tensor  # [target rows]: the next token, or PAD where there is no loss
    update_tokens: int  # real target tokens of the whole update, over all its batches and processes
    seed: int = 0

    @classmethod
    def of(cls, examples: Sequence[Example], multiple: int = 1) -> "Batch":
        """`examples` hold no markers."""
        source = Packed.of([[*source, END] for source, _ in examples], multiple)
        target = Packed.of([[START, *target] for _, target in examples], multiple)
        labels = torch.full_like(target.tokens, PAD)
        labels[: target.real] = target.tokens[: target.real].roll(-1)
        return cls(source, target, labels.masked_fill_(labels == START, END), target.real)

    def to(self, device: torch.device | str) -> "Batch":
        return replace(
            self, source=self.source.to(device), target=self.target.to(device), labels=send(self.labels, device)
        )


class _Side:
    """One language's sentences in a single array."""

    def __init__(self, subwords: Subwords, lines: Sequence[str]) -> None:
        arrays = []
        lengths: list[int] = []
        for start in range(0, len(lines), ENCODE_LINES):
            encoded = subwords.encode(lines[start : start + ENCODE_LINES])
            arrays.append(np.fromiter(chain.from_iterable(encoded), dtype=np.int32))
            lengths.extend(map(len, encoded))
        self.tokens = np.concatenate(arrays)
        self.lengths = np.array(lengths)
        self.ends = np.cumsum(self.lengths)

    def __getitem__(self, row: int) -> NDArray[np.int32]:
        return self.tokens[self.ends[row] - self.lengths[row] : self.ends[row]]


class TrainingPairs:
    """The encoded training set, cut into batches one shuffled pool at a time."""

    def __init__(self, pairs: Sequence[Pair], subwords: Subwords, recipe: Recipe, seed: int) -> None:
        self.pairs, self.subwords, self.recipe, self.seed = pairs, subwords, recipe, seed
        self.source, self.target = (_Side(subwords, [pair[side] for pair in pairs]) for side in (0, 1))
        limit = recipe.train.max_length
        self.rows = np.flatnonzero(np.maximum(self.source.lengths, self.target.lengths) < limit)
        if not len(self.rows):
            raise InputError(f"every training pair is longer than train.max_length ({limit} subwords); raise it")
        if left_out := len(pairs) - len(self.rows):
            warn(f"{left_out:,} training pairs are longer than train.max_length ({limit} subwords) and are left out")
        self.pools_per_epoch = -(-len(self.rows) // POOL_PAIRS)

    def pool(self, number: int) -> list[list[Example]]:
        """The batches of one pool. They depend on the seed and `number` alone."""
        epoch, part = divmod(number, self.pools_per_epoch)
        shuffled = np.random.default_rng([self.seed, 0, epoch]).permutation(self.rows)
        examples = self._examples(np.array_split(shuffled, self.pools_per_epoch)[part].tolist(), number)
        batches = cut_by_budget(examples, self.recipe.train.batch_tokens)
        return [batches[index] for index in np.random.default_rng([self.seed, 1, number]).permutation(len(batches))]

    def _examples(self, rows: list[int], pool: int) -> list[Example]:
        rate = self.recipe.regularization.subword_dropout
        if not rate:
            return [(self.source[row], self.target[row]) for row in rows]
        generator = random.Random(f"{self.seed}:{pool}")

        def sample(line: str, plain: Tokens) -> Tokens:
            sampled = self.subwords.sample(line, rate, generator)
            return sampled if len(sampled) < MAX_TOKENS else plain

        pairs = self.pairs
        return [(sample(pairs[row][0], self.source[row]), sample(pairs[row][1], self.target[row])) for row in rows]


def cut_by_budget(examples: Sequence[Example], budget: int) -> list[list[Example]]:
    """Batches of like length with at most `budget` target tokens each, end markers included."""
    batches: list[list[Example]] = [[]]
    tokens = 0
    for example in sorted(examples, key=lambda example: max(map(len, example))):
        padded = (len(batches[-1]) + 1) * (max(map(len, example)) + 1)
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
            self.cursor["update"] += 1
            parts = [self._next_examples() for _ in range(train.accumulation)]
            tokens = sum(len(target) + 1 for part in parts for _, target in part)
            seeds = np.random.SeedSequence([self.pairs.seed, 2, self.cursor["update"]]).generate_state(len(parts))
            for part, seed in zip(parts, seeds, strict=True):
                yield replace(self._share(part), update_tokens=tokens, seed=int(seed))

    def state_dict(self) -> dict[str, int]:
        """Valid between updates."""
        return dict(self.cursor)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self.cursor = dict(state)

    def _next_examples(self) -> list[Example]:
        number, offset = self.cursor["pool"], self.cursor["offset"]
        if self._pool[0] != number:
            self._pool = (number, self.pairs.pool(number))
        batches = self._pool[1]
        self.cursor |= {"offset": offset + 1} if offset + 1 < len(batches) else {"pool": number + 1, "offset": 0}
        return batches[offset]

    def _share(self, examples: list[Example]) -> Batch:
        mine = examples[self.rank :: self.processes]
        batch = Batch.of(mine or examples[:1], self.multiple)
        # A process with no sentence of its own must still take the step, or the others would wait forever.
        return batch if mine else replace(batch, labels=torch.full_like(batch.labels, PAD))
