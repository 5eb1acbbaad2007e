"""An uncommon word and its translation both become one made-up word, to teach a model to copy names and loans."""

from collections import Counter
from functools import cache

import numpy as np

import lowres
from lowres.regularizers.word_swap import COMMON_WORDS, Change, linked_words, replaced

PIECES = 2, 5


class WordCopy(lowres.Regularizer):
    rate: lowres.Rate = 0.0
    needs_guides = True

    def pair(self, example, corpus, rng):
        common, first, later = material(corpus)
        sources, targets, linked = linked_words(example, corpus.starts_word)
        changes = []
        for down, across in linked.items():
            if first and later and tuple(example.target[targets[down]]) not in common and rng.random() < self.rate:
                word = [rng.choice(first), *rng.choices(later, k=rng.randint(*PIECES) - 1)]
                changes.append(Change(sources[across], targets[down], lowres.Example(word, word, np.eye(len(word)))))
        return replaced(example, changes)


@cache
def material(corpus):
    """The target words that stay; then first and later pieces, each once and once more for each word that has it."""
    counts, spelled = Counter(), set()
    for pair in corpus:
        sources, targets, _ = linked_words(pair, corpus.starts_word)
        counts.update(tuple(pair.target[word]) for word in targets)
        spelled.update(tuple(pair.source[word]) for word in sources)
    tokens = [*corpus.ordinary_tokens, *(token for word in sorted(spelled) for token in word)]
    tokens = [token for token in tokens if corpus.pieces[token].lstrip("▁").isalnum()]
    first, later = ([token for token in tokens if corpus.starts_word[token] == starts] for starts in (True, False))
    return {word for word, _ in counts.most_common(COMMON_WORDS)}, first, later
