"""Adversarial embedding noise (Miyato et al. 2017): the loss again, after a step of the embeddings up its gradient.

lowres train tiny --corpus generated --plugin examples/adversarial.py adversarial.radius=1
"""

import lowres


class Adversarial(lowres.Regularizer):
    radius: lowres.Amount = 0.0  # the length of the step, for each sentence and side

    def penalty(self, forward):
        source = self.step(forward.gradient("source"), forward.source)
        target = self.step(forward.gradient("target"), forward.target)
        # The loss has the clean cross-entropy already; this makes it the mean of both.
        return (forward.again(source=source, target=target).cross_entropy - forward.cross_entropy) / 2

    def step(self, gradient, rows):
        squares = gradient.new_zeros(len(rows.lengths)).index_add(0, rows.sentence, gradient.square().sum(1))
        return self.radius * gradient / (squares.sqrt()[rows.sentence, None] + 1e-12)
