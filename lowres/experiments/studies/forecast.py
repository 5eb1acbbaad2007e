"""The default pruner: stop a trial once even a hopeful forecast of its score is below the best complete trial's.

The constants were chosen with `benchmarks/pruner_replay.py`'s banks. Weighing in the gap between training and
validation loss saved nothing more there.
"""

import math

import numpy as np
import optuna
from optuna.pruners import BasePruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

GRACE_SHARE = 0.3  # of a run. Before it curves still bend upward, and at 0.2 the winners were lost
SLOPE_FROM = 0.7  # of the updates so far
NOISE_SCALE = 1.65  # the median absolute second difference of standard normal noise


class _Curve:
    """A trial's reports, signed so that higher is better."""

    def __init__(self, trial: FrozenTrial, sign: int, max_updates: int) -> None:
        reports = sorted(report for report in trial.intermediate_values.items() if math.isfinite(report[1]))
        self.updates = [update for update, _ in reports]
        self.scores = np.array([sign * score for _, score in reports], float)
        self.best = self.scores.max(initial=-math.inf)
        self.max_updates: int = trial.params.get("train.max_updates", max_updates)

    def gain_since(self, update: float) -> float:
        """Of its best checkpoint, which is what a trial scores as."""
        return float(self.best - np.interp(update, self.updates, np.maximum.accumulate(self.scores)))

    @property
    def noise(self) -> float:
        """The standard deviation of one validation, once the curve has straightened."""
        wobbles = np.abs(np.diff(self.scores, 2))[len(self.scores) // 3 :]
        return float(np.median(wobbles)) / NOISE_SCALE if len(wobbles) else 0.0


class ForecastPruner(BasePruner):
    """A trial is credited with the larger of two gains, and with the noise of the leader's curve.

    One is what the leader still gained from here, which shows what the schedule has in store, and spares any trial
    that is ahead of it. The other carries on the trial's own slope against the logarithm of its updates, which spares
    a regularized run that starts slowly but still climbs where the leader has begun to overfit.
    """

    def __init__(self, max_updates: int, startup_trials: int, grace: int | None) -> None:
        self.max_updates, self.startup_trials, self.grace = max_updates, startup_trials, grace

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        sign = 1 if study.direction == StudyDirection.MAXIMIZE else -1
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        rivals = [_Curve(each, sign, self.max_updates) for each in complete if not each.user_attrs.get("collapsed")]
        own, rivals = _Curve(trial, sign, self.max_updates), [rival for rival in rivals if rival.updates]
        if len(rivals) < self.startup_trials or not own.updates:
            return False
        leader, now, end = max(rivals, key=lambda rival: rival.best), own.updates[-1], own.max_updates
        length = end
        if leader.updates[-1] < leader.max_updates:  # it stopped early, so `max_updates` says little
            length = min(end, leader.updates[-1])
            end = min(end, max(length, 2 * now))
        if now < (self.grace or GRACE_SHARE * length) or SLOPE_FROM * now < own.updates[0]:
            return False
        like_leader = leader.gain_since(now * min(1, leader.max_updates / own.max_updates))
        on_its_slope = own.gain_since(SLOPE_FROM * now) * math.log(end / now) / -math.log(SLOPE_FROM)
        shortfall = leader.best - own.best - max(like_leader, on_its_slope)
        return bool(shortfall > leader.noise + 1e-9 * abs(leader.best))  # rounding must not prune the leader's equal
