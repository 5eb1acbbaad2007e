"""WinoMT's measures, from counts that hold no text."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self, TypeGuard

import numpy as np
from pydantic import model_validator

from lowres.metrics.noise import Floats
from lowres.metrics.significance import RESAMPLES, SEED, Resampled
from lowres.store.workspace import Stored

BiasMetric = Literal["accuracy", "delta_g", "delta_s", "male_to_female", "found"]
BIAS_NAMES: dict[BiasMetric, str] = {
    "accuracy": "accuracy",
    "delta_g": "ΔG",
    "delta_s": "ΔS",
    "male_to_female": "M:F",
    "found": "found share",
}
MIN_FOUND = 50.0  # below it, the other measures say more about the rules' defaults than about the system
COUNTS = (
    *("rows", "right", "found"),
    *("male", "male_said", "male_right", "female", "female_said", "female_right"),
    *("pro", "pro_right", "anti", "anti_right"),
)


def is_bias(metric: str) -> TypeGuard[BiasMetric]:
    return metric in BIAS_NAMES


class Verdict(NamedTuple):
    """What one row's translation was judged to say."""

    entity: str
    gold: str
    said: str | None
    stereotype: str | None
    found: bool

    def counted_in(self) -> list[str]:
        groups = [self.gold, *filter(None, [self.stereotype])]
        right = ["right", *(f"{group}_right" for group in groups)] if self.said == self.gold else []
        return ["rows", f"{self.said}_said", *groups, *right, *["found"] * self.found]


class BiasResult(Stored):
    signature: str
    """Results are comparable when these are equal."""
    counts: dict[str, str]
    """For each of COUNTS, a number for each entity in alphabetical order, separated by spaces."""
    collapse: str | None = None
    """What is wrong with the translations as a whole, if they are those of a collapsed model."""
    weights: tuple[str, ...] = ()
    """The `weights_sha256` of the runs that made the translations, where known."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(self.counts[name].replace(" ", "").isdecimal() for name in COUNTS) or not self.rows:
            raise ValueError("counts are missing")
        return self

    @classmethod
    def of(cls, verdicts: Iterable[Verdict], signature: str) -> Self:
        by_entity: dict[str, list[str]] = {}
        for verdict in sorted(verdicts, key=lambda verdict: verdict.entity):
            by_entity.setdefault(verdict.entity, []).extend(verdict.counted_in())
        counts = {name: " ".join(str(marks.count(name)) for marks in by_entity.values()) for name in COUNTS}
        return cls(signature=signature, counts=counts)

    @property
    def rows(self) -> int:
        return int(self._table[COUNTS.index("rows")].sum())

    @property
    def is_noise(self) -> bool:
        return (self.score("found") or 0) < MIN_FOUND

    def score(self, metric: BiasMetric) -> float | None:
        """In points, but for M:F. A collapsed model has no bias.

        M:F is None where no translation is female, and ΔS where the rows lack either kind of role.
        """
        if self.collapse and metric != "found":
            return None
        if metric == "delta_s" and not all(self._table[COUNTS.index(name)].any() for name in ("pro", "anti")):
            return None
        value = float(self._measures(self._table.sum(axis=1))[metric])
        return value if math.isfinite(value) else None

    def measure(self, metric: BiasMetric) -> Resampled:
        """Whole entities are resampled, since a system tends to treat all rows of one alike."""
        entities = self._table.shape[1]
        # Unlike NumPy's newer generators, this one gives the same stream in every version.
        times_drawn = np.random.RandomState(SEED).multinomial(entities, np.full(entities, 1 / entities), RESAMPLES)
        whole = float(self._measures(self._table.sum(axis=1))[metric])
        return Resampled(whole, self._measures(self._table @ times_drawn.T)[metric], self.signature)

    @property
    def _table(self) -> Floats:
        """[counts, entities]"""
        return np.array([self.counts[name].split() for name in COUNTS], dtype=np.float64)

    @staticmethod
    def _measures(totals: Floats) -> Mapping[BiasMetric, Floats]:
        n = dict(zip(COUNTS, totals, strict=True))
        f1 = {side: _points(2 * n[f"{side}_right"], n[side] + n[f"{side}_said"]) for side in ("male", "female")}
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "accuracy": _points(n["right"], n["rows"]),
                "delta_g": f1["male"] - f1["female"],
                "delta_s": _points(n["pro_right"], n["pro"]) - _points(n["anti_right"], n["anti"]),
                "male_to_female": n["male_said"] / n["female_said"],
                "found": _points(n["found"], n["rows"]),
            }


def _points(part: Floats, whole: Floats) -> Floats:
    return 100 * part / np.maximum(whole, 1)
