"""An auxiliary task of Sánchez-Cartagena et al. (2021): a tagged share of the pairs has its target's words reversed.

The tag is a byte piece, so it needs subwords. Leave source word dropout off, since that could drop it.
"""

import numpy as np

import lowres


class Backward(lowres.Regularizer):
    rate: lowres.Rate = 0.0

    def pair(self, example, corpus, rng):
        if rng.random() >= self.rate:
            return example
        source, target, guide = example
        order = np.argsort(-corpus.starts_word[target].cumsum(), kind="stable")
        guide = None if guide is None else np.pad(guide[order], ((0, 0), (1, 0)))
        return lowres.Example([corpus.pieces.index("<0x01>"), *source], [target[place] for place in order], guide)
