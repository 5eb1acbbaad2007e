"""The encoded training set, and the examples that each shuffled pool of it holds."""

import random
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from lowres.core.errors import InputError
from lowres.core.messages import counted, note
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.examples import EncodedCorpus, Example, Rewrite, Rewriter
from lowres.data.batching.gender_tags import Annotator, annotators
from lowres.data.batching.guides import fit_guides, resegment
from lowres.data.batching.packing import Tokens
from lowres.data.batching.subwords import START, Subwords
from lowres.store.cache import NO_CACHE, Arrays, Cache, code_of
from lowres.store.corpora import Bitext
from lowres.store.identity import digest_of
from lowres.store.lengths import MAX_TRAINED_CHARACTERS

POOL_PAIRS = 20_000  # pairs sorted together: enough for even batches, few enough to segment anew in seconds
SYNTHETIC_TAG = START  # no other source holds it, no dropout touches it, and no search writes it
ENCODE_LINES = 10_000  # encoded at a time, since lists of Python integers are ten times the size of an array
CODE = (code_of(*sorted(Path(__file__).parent.glob("[a-z]*.py"))), np.__version__, sentencepiece.__version__)


def sampling_shares(sizes: Sequence[int], temperature: float) -> NDArray[np.float64]:
    """Arivazhagan et al. (2019): 1 follows the data, and a high temperature is nearly uniform."""
    weights = (np.array(sizes) / max(sizes)) ** (1 / temperature)
    return weights / weights.sum()


def learn_subwords(bitexts: Sequence[Bitext], recipe: Recipe, cache: Cache = NO_CACHE) -> Subwords:
    """On the main pair, which comes first, and its helpers. A small corpus is repeated up to its share of training."""
    bitexts = [bitext for bitext in bitexts if not bitext.is_synthetic]  # so that all seeds share one vocabulary
    sizes = [len(bitext.pairs) for bitext in bitexts]
    shares = sampling_shares(sizes, recipe.transfer.temperature)
    counts = [max(size, round(share * sum(sizes))) for size, share in zip(sizes, shares, strict=True)]
    lines = [
        pairs[row % len(pairs)][side]
        for (pairs, *_), count in zip(bitexts, counts, strict=True)
        for side in (0, 1)
        for row in range(count)
    ]
    sides = (1, 0) if recipe.train.both_directions_share else (1,)
    targets = dict.fromkeys(bitext.languages[side] for side in sides for bitext in bitexts)
    tagged = list(targets) if len(bitexts) > 1 else []

    def learn() -> Arrays:
        return {"model": np.frombuffer(Subwords.learn(lines, recipe.subwords, tagged).model, np.uint8)}

    cache = cache.depending_on(*CODE, digest_of([lines, recipe.subwords.model_dump(), tagged]))
    return Subwords(cache.get("subwords", learn)["model"].tobytes())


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


class _Encoded:
    """One corpus, without the pairs that are too long."""

    def __init__(
        self, bitext: Bitext, subwords: Subwords, recipe: Recipe, hooks: Rewriter | None, cache: Cache
    ) -> None:
        self.bitext, self.subwords = bitext, subwords
        self.subword_dropout = recipe.regularization.subword_dropout
        self.source, self.target = (_Side(subwords, [pair[side] for pair in bitext.pairs]) for side in (0, 1))
        self.rows = self._short_enough(recipe.train.max_length)
        self.may_break_words = bool(hooks and not hooks.keeps_words_whole)
        self.guided = bool(hooks and hooks.keeps_guides)
        self.annotator: Annotator | None = None
        self.corpus = self._for_hooks(hooks.fits_guides, cache) if hooks and (hooks.rewrites or self.guided) else None

    def _for_hooks(self, with_guides: bool, cache: Cache) -> EncodedCorpus:
        pairs = [(self.source[row], self.target[row]) for row in self.rows.tolist()]
        self._index = {row: index for index, row in enumerate(self.rows.tolist())}
        tokens = (array for side in (self.source, self.target) for array in (side.tokens, side.lengths))
        cache = cache.depending_on(*CODE, *tokens, self.rows)
        guides = fit_guides(pairs, cache) if with_guides else [None] * len(pairs)
        examples = [Example(*pair, guide) for pair, guide in zip(pairs, guides, strict=True)]
        return EncodedCorpus(examples, self.subwords, cache)

    def _short_enough(self, max_length: int) -> NDArray[np.intp]:
        tokens = np.maximum(self.source.lengths, self.target.lengths) + len(self.subwords.tag())
        fits = tokens < (max_length or MAX_TOKENS)
        limit, way_out = f"train.max_length ({max_length} subwords)", "raise it"
        if not max_length:
            fits &= [max(map(len, pair)) <= MAX_TRAINED_CHARACTERS for pair in self.bitext.pairs]
            limit, way_out = f"{MAX_TRAINED_CHARACTERS:,} characters", "cut the text into sentences"
        if not fits.any():
            raise InputError(f"every training pair is longer than {limit}; {way_out}")
        if left_out := int((~fits).sum()):
            note(f"left out {counted(left_out, 'training pair')} longer than {limit}")
        return np.flatnonzero(fits)

    def example(self, row: int, is_reversed: bool, generator: random.Random, rewrite: Rewrite | None) -> Example:
        source, target, guide = self._plain(row, rewrite)
        if self.subword_dropout:
            plain = source, target
            lines = map(self.subwords.decode, plain) if rewrite else self.bitext.pairs[row]
            source, target = (self._sample(*side, generator) for side in zip(lines, plain, strict=True))
            if self.may_break_words and not all(map(self._same_text, plain, (source, target))):
                source, target = plain  # a hook's tokens need not spell a text that can be cut anew
            elif guide is not None:
                guide = resegment(guide, plain, (source, target), self.subwords.widths)
        is_reversed &= not self.bitext.is_synthetic  # no model learns to write another's output
        if is_reversed:
            source, target, guide = target, source, None if guide is None else guide.T
        elif self.annotator and guide is not None:
            source = self.annotator.tagged(source, target, guide, generator)
        if self.bitext.is_synthetic and len(source) + len(self.subwords.tag()) + 1 < MAX_TOKENS:
            source = [SYNTHETIC_TAG, *source]
        if self.subwords.tags:
            source = [*self.subwords.tag(self.bitext.languages[not is_reversed]), *source]
        return Example(source, target, guide)

    def _plain(self, row: int, rewrite: Rewrite | None) -> Example:
        if self.corpus is None:
            return Example(self.source[row], self.target[row])
        example = rewrite(self.corpus, self._index[row]) if rewrite else self.corpus[self._index[row]]
        return example if self.guided else Example(example.source, example.target)

    def _same_text(self, plain: Tokens, sampled: Tokens) -> bool:
        widths = self._widths
        return sum(map(widths.__getitem__, plain)) == sum(map(widths.__getitem__, sampled))

    @cached_property
    def _widths(self) -> list[int]:
        return self.subwords.widths.tolist()

    def _sample(self, line: str, plain: Tokens, generator: random.Random) -> Tokens:
        sampled = self.subwords.sample(line, self.subword_dropout, generator)
        return sampled if len(sampled) + len(self.subwords.tag()) < MAX_TOKENS else plain


class TrainingPairs:
    """The main pair's corpus, then those of its helpers, then its back-translations."""

    def __init__(
        self,
        bitexts: Sequence[Bitext],
        subwords: Subwords,
        recipe: Recipe,
        seed: int,
        hooks: Rewriter | None = None,
        cache: Cache = NO_CACHE,
    ) -> None:
        self.recipe, self.seed, self._hooks = recipe, seed, hooks
        self._corpora = [_Encoded(bitext, subwords, recipe, hooks, cache) for bitext in bitexts]
        if hooks and recipe.model.gender_tags:  # the hooks bring the alignments
            for corpus, annotator in zip(self._corpora, annotators(bitexts, subwords), strict=True):
                corpus.annotator = annotator
        self.left_out = len(bitexts[0].pairs) - len(self._corpora[0].rows)
        """Of the main pair's corpus, for their length."""

    def pool(self, number: int, both_directions: bool = False) -> list[Example]:
        """The examples of one pool. They depend on the seed and the arguments alone."""
        drawn = self._part_of_epoch(number) if len(self._corpora) == 1 else self._mixture(number)
        reversals = (np.random.default_rng([self.seed, 3, number]).random(len(drawn)) < 0.5) & both_directions
        generator = random.Random(f"{self.seed}:{number}")
        hooks = self._hooks
        with hooks.rewriting(self.seed, number, generator) if hooks and hooks.rewrites else nullcontext() as rewrite:
            return [
                one.example(row, is_reversed, generator, rewrite)
                for (one, row), is_reversed in zip(drawn, reversals, strict=True)
            ]

    def _part_of_epoch(self, number: int) -> list[tuple[_Encoded, int]]:
        (corpus,) = self._corpora
        pools = -(-len(corpus.rows) // POOL_PAIRS)
        epoch, part = divmod(number, pools)
        shuffled = np.random.default_rng([self.seed, 0, epoch]).permutation(corpus.rows)
        return [(corpus, row) for row in np.array_split(shuffled, pools)[part].tolist()]

    def _mixture(self, number: int) -> list[tuple[_Encoded, int]]:
        """Each corpus runs through shuffled epochs of its own, at the pace of its share."""
        sizes = [len(corpus.rows) for corpus in self._corpora]
        quotas = sampling_shares(sizes, self.recipe.transfer.temperature) * min(sum(sizes), POOL_PAIRS)
        drawn = []
        for index, (corpus, size, quota) in enumerate(zip(self._corpora, sizes, quotas, strict=True)):
            start, end = round(number * quota), round((number + 1) * quota)
            for epoch in range(start // size, -(-end // size)):
                shuffled = np.random.default_rng([self.seed, 4, index, epoch]).permutation(corpus.rows)
                drawn += [(corpus, row) for row in shuffled[max(0, start - epoch * size) : end - epoch * size].tolist()]
        # Batches are cut after a stable sort by length, so without this each would hold one corpus.
        return [drawn[place] for place in np.random.default_rng([self.seed, 5, number]).permutation(len(drawn))]
