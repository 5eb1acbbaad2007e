"""Stopping hopeless trials early. Reports are keyed on updates, not epochs."""

import binascii
import math
import warnings
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, Literal, Self, cast

import optuna
from optuna.pruners import BasePruner, MedianPruner, NopPruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from pydantic import model_validator

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.sections import Count, TrainSettings
from lowres.experiments.studies.forecast import ForecastPruner
from lowres.experiments.studies.optuna_classes import ImportPath, KindOrClass, blaming
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.space import Point
from lowres.store.run_records import Validation

GRACE_SHARE = {"median": 0.5, "halving": 0.25, "hyperband": 0.25}
STARTUP_TRIALS = {"forecast": 3, "median": 4}  # with fewer, a small study would lack finalists
UNUSED_KEYS = {
    "forecast": set(),
    "median": set(),
    "halving": {"startup_trials"},
    "hyperband": {"startup_trials"},
    "none": {"metric", "grace_updates", "startup_trials"},
}
UNUSED_BY_A_CLASS = {"grace_updates", "startup_trials"}
REHEARSED_TRIALS = 6


class PrunerSettings(KindOrClass):
    kind: Literal["forecast", "median", "halving", "hyperband", "none"] | ImportPath = "forecast"
    metric: str | None = None
    """The validation score that is compared; by default the objective."""
    grace_updates: Count | None = None
    """No trial is pruned before this update; by default a share of a run."""
    startup_trials: Count | None = None
    """`forecast` and `median` wait for this many complete trials."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in self.model_fields_set & UNUSED_KEYS.get(self.kind, UNUSED_BY_A_CLASS):
            raise ValueError(f"{key} would be ignored with kind = {self.kind}")
        return self

    def grace(self, train: TrainSettings) -> int:
        return self.grace_updates or max(1, round(GRACE_SHARE.get(self.kind, 1) * train.max_updates))

    @property
    def startup(self) -> int:
        return self.startup_trials or STARTUP_TRIALS.get(self.kind, 1)

    def in_use(self, train: TrainSettings) -> dict[str, Any]:
        """With today's defaults written out, for a study to store."""
        values = self.model_dump(exclude_none=True, exclude={"arguments"}) | {"startup_trials": self.startup}
        if self.kind in GRACE_SHARE:  # a forecast's depends on how long the runs turn out to be
            values["grace_updates"] = self.grace(train)
        unused = UNUSED_KEYS.get(self.kind, UNUSED_BY_A_CLASS)
        return {key: value for key, value in values.items() if key not in unused} | self.arguments


def make_pruner(
    settings: PrunerSettings, train: TrainSettings, is_enqueued: Callable[[FrozenTrial], bool]
) -> BasePruner:
    if settings.is_class:
        return settings.as_pruner()
    if settings.kind == "none":
        return NopPruner()
    if settings.kind == "forecast":
        return ForecastPruner(train.max_updates, settings.startup, settings.grace_updates)
    grace = settings.grace(train)
    if settings.kind == "median":
        return MedianPruner(n_startup_trials=settings.startup, n_warmup_steps=grace)
    brackets = max(1, train.max_updates // grace).bit_length() if settings.kind == "hyperband" else 1
    return HalvingPruner(grace, brackets, is_enqueued)


@quiet_optuna()
def check_pruner(settings: PrunerSettings, train: TrainSettings) -> None:
    """Rehearse a class on a few made-up curves, since most meet a bad argument only when they judge."""
    if not settings.is_class:
        return
    study = optuna.create_study(pruner=settings.as_pruner())
    with blaming(settings.kind), warnings.catch_warnings(action="ignore"):
        for number in range(REHEARSED_TRIALS):
            trial = study.ask()
            for update in sorted({1, train.max_updates // 2, train.max_updates}):
                trial.report(number + update, update)
                trial.should_prune()
            study.tell(trial, number)


class WithinNetwork(BasePruner):
    """Shows one of our pruners only the trials of the same network, or the weaker network would get no winner."""

    def __init__(self, pruner: BasePruner, network_of: Callable[[Point], str]) -> None:
        self.pruner, self.network_of = pruner, network_of

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        def get_trials(**options: Any) -> list[FrozenTrial]:
            network = self.network_of(trial.params)
            return [each for each in study.get_trials(**options) if self.network_of(each.params) == network]

        view = SimpleNamespace(study_name=study.study_name, direction=study.direction, get_trials=get_trials)
        return self.pruner.prune(cast(optuna.Study, view), trial)


class HalvingPruner(BasePruner):
    """Successive halving, or with several brackets Hyperband, judged from the trials' reports alone.

    Optuna's two judge from marks that they leave on the trials that they have seen. They therefore overlook enqueued
    trials, which are never judged, and they pass a trial that is judged again after its worker's death.
    """

    def __init__(self, grace: int, brackets: int, is_enqueued: Callable[[FrozenTrial], bool]) -> None:
        self.grace = grace
        self.is_enqueued = is_enqueued
        shares = [math.ceil(brackets * 2**halvings / (halvings + 1)) for halvings in reversed(range(brackets))]
        self._bracket_of_slot = [bracket for bracket, share in enumerate(shares) for _ in range(share)]

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        *_, before, now = 0, 0, *sorted(trial.intermediate_values)
        bracket = self._bracket(study, trial)
        field = [
            each.intermediate_values
            for each in study.get_trials(deepcopy=False)
            if each.number != trial.number and (self.is_enqueued(each) or self._bracket(study, each) == bracket)
        ]
        sign = 1 if study.direction == StudyDirection.MAXIMIZE else -1
        rung = self.grace * 2**bracket
        while rung <= now:
            if rung > before:
                reached = [reports for reports in field if max(reports, default=0) >= rung]
                rivals = [reports[min(update for update in reports if update >= rung)] for reports in reached]
                better = sum(sign * rival > sign * trial.intermediate_values[now] for rival in rivals)
                if better >= max(1, (len(rivals) + 1) // 2):
                    return True
            rung *= 2
        return False

    def _bracket(self, study: optuna.Study, trial: FrozenTrial) -> int:
        """As Optuna deals them, so that the trials of a stored study stay in theirs."""
        slot = binascii.crc32(f"{study.study_name}_{trial.number}".encode())
        return self._bracket_of_slot[slot % len(self._bracket_of_slot)]


class CurveReporter:
    """Shows a trial's learning curve to its pruner, each validation once, whether it is new or stored."""

    def __init__(
        self, trial: optuna.Trial, metric: MetricInfo, reported: Iterable[int] = (), spared: bool = False
    ) -> None:
        self.spared = spared
        self.has_pruned = False
        self.trial = trial
        self.metric = metric
        self.last_update = max(reported, default=0)
        self._last_judged = 0
        self.sign = 1 if trial.study.direction == StudyDirection.MAXIMIZE else -1

    def report(self, validation: Validation) -> None:
        # A run that another command began may not have measured the metric. That stretch costs nothing now.
        if validation.update > self.last_update and validation.value(self.metric) is not None:
            self.trial.report(self.sign * validation.oriented(self.metric), validation.update)
            self.last_update = validation.update

    def should_prune(self, curve: Iterable[Validation]) -> bool:
        """Report `curve` up to the first validation at which the pruner stops the trial."""
        for validation in curve:
            self.report(validation)
            # An earlier worker's last report is judged too, in case it died before it could act on the answer.
            # Our own are judged once: other workers move the median, and a second verdict could void a finished run.
            if self._last_judged < validation.update == self.last_update:
                self._last_judged = validation.update
                if not self.spared and self.trial.should_prune():
                    self.has_pruned = True
                    return True
        return False
