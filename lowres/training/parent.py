"""Starting a network from another run's weights (Zoph et al. 2016)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from lowres.core.errors import InputError
from lowres.core.settings.recipe import Recipe
from lowres.data.batching.subwords import Subwords
from lowres.models.network import Network
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder
from lowres.training.trained import load_trained


@dataclass(frozen=True)
class Parent:
    """The child has a vocabulary of its own. A piece that both have keeps its embedding, and the others are new."""

    weights: Mapping[str, Tensor]
    shared_pieces: Tensor  # [2, pieces]: their ids in the child and in the parent

    @classmethod
    def read(cls, run: RunFolder, recipe: Recipe, subwords: Subwords) -> Self:
        result = RunResult.read(run.result)
        theirs, ours = result.spec.recipe.model.model_dump(), recipe.model.model_dump()
        for name in ("kind", *ours):
            if theirs[name] != ours[name]:
                raise InputError(
                    f"parent {result.id} has model.{name} = {theirs[name]} but this recipe has {ours[name]}; "
                    "a child needs the model settings of its parent"
                )
        _, known, network = load_trained(run)
        ids = {piece: token for token, piece in enumerate(known.vocabulary)}
        shared = [(token, ids[piece]) for token, piece in enumerate(subwords.vocabulary) if piece in ids]
        return cls(network.state_dict(), torch.tensor(shared).T)

    @torch.no_grad()
    def hand_down(self, network: Network) -> None:
        ours, theirs = self.shared_pieces
        for name, parameter in network.named_parameters():
            inherited = self.weights[name]
            if name.startswith("embeddings."):
                # New rows start at the size of the trained ones, which under FixNorm is far from the initial size.
                parameter.mul_(inherited.std() / parameter.std())
                parameter[ours] = inherited[theirs].to(parameter)
            else:
                parameter.copy_(inherited)
