"""The confidence penalty (Pereyra et al. 2017): each token's loss falls with the entropy of its prediction.

lowres train tiny --corpus generated --plugin examples/confidence_penalty.py confidence_penalty.weight=0.5
"""

import lowres


class ConfidencePenalty(lowres.Regularizer):
    weight: lowres.Amount = 0.0

    def penalty(self, forward):
        entropy = -(forward.log_probs.exp() * forward.log_probs).sum(1)
        return -self.weight * entropy
