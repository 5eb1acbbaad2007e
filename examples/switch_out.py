"""SwitchOut (Wang et al. 2018): some tokens of each side are replaced by random ones, and the labels with them.

lowres train tiny --corpus generated --plugin examples/switch_out.py switch_out.temperature=1
"""

import math

import lowres


class SwitchOut(lowres.Regularizer):
    temperature: lowres.Amount = 0.0

    def pair(self, example, corpus, rng):
        source, target = (self.switched(side, corpus.ordinary_tokens, rng) for side in (example.source, example.target))
        return example._replace(source=source, target=target)

    def switched(self, tokens, vocabulary, rng):
        """Draw n in proportion to exp(-n / temperature), then replace each token with probability n / length."""
        if not self.temperature:
            return tokens
        counts = range(len(tokens) + 1)
        (count,) = rng.choices(counts, [math.exp(-n / self.temperature) for n in counts])
        return [rng.choice(vocabulary) if rng.random() < count / len(tokens) else token for token in tokens]
