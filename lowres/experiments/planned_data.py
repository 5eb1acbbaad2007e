"""What a dry run knows of its data, without preparing any."""

from dataclasses import dataclass
from typing import Self

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.recipe import Recipe
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import Size, Subset, parse_size, select_subset
from lowres.data.corpora.transfer import missing_sources, warn_of_missing
from lowres.experiments.budget import known_pairs
from lowres.runs.budgets.statistics import Statistics
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class PlannedData:
    subset: Subset | None
    """None while its corpus, or one that it borrows from, is missing."""
    pairs: int | None
    valid_pairs: int | None

    @classmethod
    def of(cls, home: Workspace, name: str, size: Size, sample: int, recipe: Recipe) -> Self:
        warn_of_missing(home, name, [recipe.transfer])
        corpus = prepared_corpus(home, name)
        subset = select_subset(corpus, size, sample) if corpus else None
        known = known_pairs(name, corpus.info if corpus else None)
        is_whole = corpus and not missing_sources(recipe.transfer, corpus)
        return cls(subset if is_whole else None, parse_size(size) or known.get("train"), known.get("valid"))

    def statistics(self) -> Statistics:
        if self.subset:
            return Statistics.of_subset(self.subset)
        if not self.pairs:
            raise InputError("a recipe is fitted to its corpus; prepare that first, or give --size")
        warn("until its data is prepared, the recipe is fitted as if to TED talks")
        return Statistics(pairs=self.pairs)
