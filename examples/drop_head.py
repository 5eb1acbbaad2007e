"""DropHead (Zhou et al. 2020) at a fixed rate: each sentence loses whole attention heads, and the rest are scaled up.

lowres train tiny --corpus generated --plugin examples/drop_head.py drop_head.rate=0.2
"""

import torch

import lowres


class DropHead(lowres.Regularizer):
    rate: lowres.Rate = 0.0
    sites = ("encoder.self_attention.heads", "decoder.*.heads")

    def hidden(self, values, rows):  # values: [tokens, heads, size]
        heads = values.shape[1]
        kept = torch.rand(len(rows.lengths), heads, 1, device=values.device) >= self.rate
        scale = heads / kept.sum(1, keepdim=True).clamp(min=1)
        return values * (kept * scale)[rows.sentence]
