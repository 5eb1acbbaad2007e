"""How far a study's winner is ahead of the base recipe and of the runner-up, and whether chance could explain that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lowres.metrics.noise import Floats, Noise
from lowres.metrics.significance import LEVEL
from lowres.store.studies import Objective, objective_name


@dataclass(frozen=True)
class Margin:
    over: str
    lead: float | None
    """Positive where the winner is the better. None if the other has no score."""
    interval: tuple[float, float] | None = None
    """Of 95%. It needs two reruns."""

    @property
    def within_noise(self) -> bool | None:
        return None if self.interval is None else self.interval[0] <= 0 <= self.interval[1]

    def sentence(self, objective: Objective) -> str:
        if self.lead is None:
            return f"no margin over {self.over}, which has no score to hold against the winner's"
        form = f"+z,.{objective.decimals + 1}f"
        lead = f"margin over {self.over}: {self.lead:{form}} {objective_name(objective)}"
        if self.interval is None:
            return f"{lead}, from one run each, so it may be noise; `lowres verdict` can tell"
        judged = "within noise; `lowres verdict` can tell more" if self.within_noise else "beyond noise"
        behind = ", and the winner is the worse" * (self.interval[1] < 0)
        return f"{lead} [{self.interval[0]:{form}}, {self.interval[1]:{form}}] in reruns, {judged}{behind}"


def margin_between(
    objective: Objective, values: Mapping[str, Sequence[float]], winner: str, rival: str, over: str
) -> Margin:
    """`values` has the paired scores of all that competed, since the winner was picked from among them."""
    if winner not in values or rival not in values:
        return Margin(over, None)
    names, scores = list(values), np.array(list(values.values()))
    lead = objective.oriented(float(np.mean(values[winner]) - np.mean(values[rival])))
    if scores.shape[1] < 2:
        return Margin(over, lead)
    reach = _reach(scores, names.index(winner), names.index(rival))
    return Margin(over, lead, (lead - reach, lead + reach))


def _reach(scores: Floats, winner: int, rival: int) -> float:
    """Half an interval that holds for every pair at once. scores: [recipes, reruns].

    Two reruns say next to nothing of one pair's noise, so it is that of all the recipes, unless its own is larger.
    """
    recipes, reruns = scores.shape
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    freedom = (recipes - 1) * (reruns - 1)
    variance = max(2 * np.square(residuals).sum() / freedom, np.var(scores[winner] - scores[rival], ddof=1))
    noise = Noise(np.array(variance / reruns), np.array(freedom), np.zeros(()))
    return float(noise.half_width(LEVEL / (recipes * (recipes - 1) / 2)))
