"""A finished study's winners, with all that a table needs of them. It holds no corpus text and no path."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from lowres.core.messages import counted
from lowres.core.settings.recipe import StoredRecipe
from lowres.store.studies import HOW_TO_MEND
from lowres.store.workspace import Stored


class Budget(BaseModel):
    """What was trained to choose a winner, whether or not another command had trained it before."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    trials: int
    """Pruned and failed ones included."""
    reruns: int
    updates: int

    @classmethod
    def total(cls, budgets: Iterable["Budget"]) -> Self:
        parts = list(budgets)
        return cls(**{name: sum(getattr(part, name) for part in parts) for name in cls.model_fields})

    def __str__(self) -> str:
        reruns = f" and {counted(self.reruns, 'rerun')}" if self.reruns else ""
        return f"{counted(self.trials, 'trial')}{reruns} ({counted(self.updates, 'update')})"


class Winner(BaseModel):
    """The best trial of one network."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    trial: int
    run: str
    params: dict[str, Any]
    recipe: StoredRecipe
    value: float | None
    """The mean of its reruns, or without finalists the trial's own score. None if a rerun failed."""

    @property
    def network(self) -> str:
        return self.recipe.model.kind


class StudyWinners(Stored):
    study: str
    corpus: str
    size: str
    base: StoredRecipe
    chosen_on: list[tuple[int, int]]
    """The sample and seed of the trials, and of each rerun."""
    winners: list[Winner] = Field(min_length=1)
    """One for each network with a complete trial, best first."""
    budgets: dict[str, Budget]
    """For each network that was tried."""

    def budget(self, network: str = "") -> Budget:
        """Without a network, that of the whole study."""
        return self.budgets[network] if network else Budget.total(self.budgets.values())

    def unused_numbers(self, count: int) -> list[int]:
        """The first samples or seeds that had no say in the choice. A winner is flattered on those that had."""
        used = {number for pair in self.chosen_on for number in pair}
        return [number for number in range(1, len(used) + count + 1) if number not in used][:count]

    @classmethod
    def remedy(cls, path: Path) -> str:
        return HOW_TO_MEND
