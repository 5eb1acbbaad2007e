"""R-Drop (Liang et al. 2021), written out. The built-in `regularization.rdrop` has the same loss in less memory.

lowres train tiny --corpus generated --plugin examples/r_drop.py r_drop.alpha=5 regularization.dropout=0.3
"""

import lowres


class RDrop(lowres.Regularizer):
    alpha: lowres.Amount = 0.0

    def penalty(self, forward):
        second = forward.again()
        p, q = forward.log_probs, second.log_probs
        divergence = ((p.exp() - q.exp()) * (p - q)).sum(1) / 2  # the mean of KL(p || q) and KL(q || p)
        # The loss has the first pass's cross-entropy already; this makes it the mean of both.
        return (second.cross_entropy - forward.cross_entropy + self.alpha * divergence) / 2
