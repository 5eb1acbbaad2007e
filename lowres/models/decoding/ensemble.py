"""Several models with one vocabulary, as one model that averages their probabilities at each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lowres.data.batching.packing import Packed
from lowres.models.interface import Model, State, Step, alignment


@dataclass(frozen=True)
class EnsembleState:
    members: list[State]

    def select(self, rows: Tensor) -> "EnsembleState":
        return EnsembleState([member.select(rows) for member in self.members])

    def join(self, other: "EnsembleState") -> "EnsembleState":
        return EnsembleState([own.join(theirs) for own, theirs in zip(self.members, other.members, strict=True)])


class Ensemble:
    def __init__(self, members: Sequence[Model]) -> None:
        self.members = members
        self.has_attention = any(member.has_attention for member in members)

    def encode(self, source: Packed) -> EnsembleState:
        return EnsembleState([member.encode(source) for member in self.members])

    def extend(self, state: EnsembleState, target: Packed, with_attention: bool = False) -> Step:
        steps = [
            member.extend(own, target, with_attention) for member, own in zip(self.members, state.members, strict=True)
        ]
        log_probs = torch.stack([step.log_probs for step in steps]).logsumexp(0) - math.log(len(steps))
        alignments = [alignment(step.attention) for step in steps if step.attention is not None]
        attention = torch.stack(alignments).mean(0)[:, None, None] if alignments else None
        return Step(log_probs, attention, EnsembleState([step.state for step in steps]))
