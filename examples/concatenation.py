"""Sentence concatenation: a share of the pairs is followed, on both sides, by another pair drawn at random.

lowres train tiny --corpus generated --plugin examples/concatenation.py concatenation.rate=0.5
"""

from scipy.linalg import block_diag

import lowres


class Concatenation(lowres.Regularizer):
    rate: lowres.Rate = 0.0

    def pair(self, example, corpus, rng):
        if rng.random() >= self.rate:
            return example
        other = rng.choice(corpus)
        guide = None if example.guide is None else block_diag(example.guide, other.guide)
        return lowres.Example(example.source + other.source, example.target + other.target, guide)
