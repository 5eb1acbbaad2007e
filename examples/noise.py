"""Gaussian noise on the embeddings.

lowres train tiny --corpus generated --plugin examples/noise.py noise.deviation=0.3
"""

import torch

import lowres


class Noise(lowres.Regularizer):
    deviation: float = 0.0

    def embeddings(self, embedded, side):
        return embedded + self.deviation * torch.randn_like(embedded)
