"""Guided alignment: the aligning heads follow a word aligner."""

from torch import Tensor

from lowres.regularizers.base import Regularizer
from lowres.regularizers.forward import Forward

LEAST_WEIGHT = 1e-8  # gaps and what lies outside a local window have none


class GuidedAlignment(Regularizer):
    weight: float = 0.0
    needs_guides = True

    def penalty(self, forward: Forward) -> Tensor:
        """The cross-entropy from the guide to each aligning head, averaged over those heads."""
        if not forward.aligning.shape[1]:  # LayerDrop has left none
            return forward.guide.new_zeros(len(forward.labels))
        return -self.weight * (forward.aligning.add(LEAST_WEIGHT).log().mean(1) * forward.guide).sum(1)
