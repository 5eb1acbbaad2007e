"""Stopping hopeless trials early with Optuna's pruners. Reports are keyed on updates, not epochs."""

from collections.abc import Iterable
from typing import Literal, Self

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, MedianPruner, NopPruner, SuccessiveHalvingPruner
from pydantic import model_validator

from lowres.recipe_sections import Count, TrainSettings
from lowres.records import Validation
from lowres.settings import Settings

GRACE_SHARE = {"median": 0.5, "halving": 0.25, "hyperband": 0.25}
REDUCTION_FACTOR = 2


class PrunerSettings(Settings):
    kind: Literal["median", "halving", "hyperband", "none"] = "median"
    metric: Literal["bleu", "chrf", "loss"] | None = None
    """The validation score that is compared; by default the objective."""
    grace_updates: Count | None = None
    """No trial is pruned before this update; by default a share of the base recipe's `max_updates`."""
    startup_trials: Count = 4
    """The median pruner waits for this many complete trials."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        unused = {"median": [], "none": ["metric", "grace_updates", "startup_trials"]}.get(
            self.kind, ["startup_trials"]
        )
        for key in self.model_fields_set.intersection(unused):
            raise ValueError(f"{key} would be ignored with kind = {self.kind}")
        return self


def make_pruner(settings: PrunerSettings, train: TrainSettings) -> BasePruner:
    if settings.kind == "none":
        return NopPruner()
    grace = settings.grace_updates or max(1, round(GRACE_SHARE[settings.kind] * train.max_updates))
    if settings.kind == "median":
        return MedianPruner(n_startup_trials=settings.startup_trials, n_warmup_steps=grace)
    if settings.kind == "halving":
        return SuccessiveHalvingPruner(min_resource=grace, reduction_factor=REDUCTION_FACTOR)
    return HyperbandPruner(grace, max(grace, train.max_updates), REDUCTION_FACTOR)


class CurveReporter:
    """Shows a trial's learning curve to its pruner, each validation once, whether it is new or stored."""

    def __init__(self, trial: optuna.Trial, metric: str, reported: Iterable[int] = ()) -> None:
        self.trial = trial
        self.metric = metric
        self.last_update = max(reported, default=0)
        self._last_judged = 0
        self.sign = 1 if trial.study.direction == optuna.study.StudyDirection.MAXIMIZE else -1

    def report(self, validation: Validation) -> None:
        if validation.update > self.last_update:
            self.trial.report(self.sign * validation.merit(self.metric), validation.update)
            self.last_update = validation.update

    def should_prune(self, curve: Iterable[Validation]) -> bool:
        """Report `curve` up to the first validation at which the pruner stops the trial."""
        for validation in curve:
            self.report(validation)
            # An earlier worker's last report is judged too, in case it died before it could act on the answer.
            # Our own are judged once: other workers move the median, and a second verdict could void a finished run.
            if self._last_judged < validation.update == self.last_update:
                self._last_judged = validation.update
                if self.trial.should_prune():
                    return True
        return False
