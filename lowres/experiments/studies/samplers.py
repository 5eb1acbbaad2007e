"""Choosing the next point of a space with Optuna's samplers."""

import random
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial
from pydantic import model_validator

from lowres.core.settings.loading import Settings
from lowres.core.settings.sections import Count
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.space import Dimension, Point, Space
from lowres.store.identity import digest_of
from lowres.store.studies import Direction

MAX_REDRAWS = 300
REDRAWS_PER_DISTANCE = 30


class SamplerSettings(Settings):
    kind: Literal["tpe", "random", "grid", "gp"] = "tpe"
    startup_trials: Count = 10
    """Random trials before `tpe` or `gp` starts to learn from results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("random", "grid") and "startup_trials" in self.model_fields_set:
            raise ValueError(f"startup_trials would be ignored by the {self.kind} sampler")
        return self


@quiet_optuna()
def propose(
    settings: SamplerSettings, space: Space, directions: Sequence[Direction], trials: Sequence[FrozenTrial], seed: int
) -> Point:
    """A point that none of `trials` has, if one can be found. It depends on the arguments alone.

    The sampler works on a copy of the study, so that its point can be moved before it becomes a trial. It is
    seeded anew for each trial; with one seed, resumed studies and parallel workers would repeat their first trials.
    """
    copy = optuna.create_study(directions=list(directions))
    worst = _worst(trials, directions)
    copy.add_trials(_as_sampler_sees(trial, settings, worst) for trial in trials)
    trial_seed = int(digest_of([seed, len(trials)])[:8], 16)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        copy.sampler = _sampler(settings, trial_seed)
        point = _draw(copy, space)
    return _untried_near(point, space, [trial.params for trial in trials], random.Random(trial_seed))


def _untried_near(point: Point, space: Space, tried: Sequence[Point], draw: random.Random) -> Point:
    """TPE keeps returning to its best point in a discrete space. Redraw one setting, or more if that finds nothing."""
    seen = {frozenset(each.items()) for each in tried}
    keys = [dimension.key for dimension in space.dimensions]
    near = point
    for attempt in range(MAX_REDRAWS):
        if frozenset(near.items()) not in seen:
            return near
        redrawn = draw.sample(keys, min(len(keys), 1 + attempt // REDRAWS_PER_DISTANCE))
        kept = {key: value for key, value in point.items() if key not in redrawn}
        near = space.point(partial(_kept_or_random, kept, draw))
    return point


def _kept_or_random(kept: Point, draw: random.Random, dimension: Dimension) -> Any:
    return kept[dimension.key] if dimension.key in kept else dimension.random_value(draw)


def _sampler(settings: SamplerSettings, seed: int) -> BaseSampler:
    if settings.kind == "tpe":
        return TPESampler(
            seed=seed, n_startup_trials=settings.startup_trials, multivariate=True, group=True, constant_liar=True
        )
    if settings.kind == "gp":
        return GPSampler(seed=seed, n_startup_trials=settings.startup_trials, warn_independent_sampling=False)
    return RandomSampler(seed)


def _draw(study: optuna.Study, space: Space) -> Point:
    trial = study.ask()

    def suggest(dimension: Dimension) -> Any:
        key, range_ = dimension.key, dimension.distribution
        if isinstance(range_, FloatDistribution):
            return dimension.tidy(trial.suggest_float(key, range_.low, range_.high, step=range_.step, log=range_.log))
        if isinstance(range_, IntDistribution):
            return trial.suggest_int(key, range_.low, range_.high, step=range_.step, log=range_.log)
        return trial.suggest_categorical(key, range_.choices)

    return space.point(suggest)


def _as_sampler_sees(trial: FrozenTrial, settings: SamplerSettings, worst: list[float] | None) -> FrozenTrial:
    """Samplers overlook failed trials, and GP pruned ones too, and would keep returning to those places."""
    if trial.state in (TrialState.FAIL, TrialState.PRUNED) and settings.kind == "gp" and worst:
        return create_trial(values=worst, params=trial.params, distributions=trial.distributions)
    if trial.state == TrialState.FAIL:
        return create_trial(state=TrialState.PRUNED, params=trial.params, distributions=trial.distributions)
    return trial


def _worst(trials: Sequence[FrozenTrial], directions: Sequence[Direction]) -> list[float] | None:
    columns = zip(*(trial.values for trial in trials if trial.state == TrialState.COMPLETE), strict=True)
    worst = [(min if way == "maximize" else max)(column) for way, column in zip(directions, columns, strict=False)]
    return worst or None
