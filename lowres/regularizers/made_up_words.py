"""Words that look like a corpus's rare source words, and that a model can only copy."""

import random
from collections import Counter
from functools import cached_property

import numpy as np

from lowres.data.batching.examples import EncodedCorpus, Example


class MadeUpWords:
    def __init__(self, corpus: EncodedCorpus) -> None:
        self._corpus = corpus

    def copied(self, generator: random.Random) -> Example:
        """The first half of one word and the second of another, as both sides of a pair."""
        first, second = generator.choices(self._rarest, k=2)
        (word,) = self._corpus.subwords.encode([first[: (len(first) + 1) // 2] + second[len(second) // 2 :]])
        return Example(word, word, np.eye(len(word)))

    @cached_property
    def _rarest(self) -> list[str]:
        """Words that occur once are the best sample of those that never do."""
        counts = Counter(word for pair in self._corpus for word in self._corpus.subwords.decode(pair.source).split())
        fewest = min(counts.values())
        return [word for word, count in counts.items() if count == fewest]
