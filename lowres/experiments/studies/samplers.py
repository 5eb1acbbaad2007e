"""Choosing the next point of a space with Optuna's samplers."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, BruteForceSampler, GPSampler, RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState, create_trial
from pydantic import model_validator

from lowres.core.settings.sections import Count
from lowres.experiments.studies.optuna_classes import ImportPath, KindOrClass, blaming
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.space import Dimension, Point, Space
from lowres.store.identity import digest_of
from lowres.store.studies import Direction

MAX_REDRAWS = 300
REDRAWS_PER_DISTANCE = 30
REHEARSED_TRIALS = 4
STATELESS = (BruteForceSampler, GPSampler, RandomSampler, TPESampler)


class SamplerSettings(KindOrClass):
    kind: Literal["tpe", "random", "grid", "gp"] | ImportPath = "tpe"
    startup_trials: Count = 10
    """Random trials before `tpe` or `gp` starts to learn from results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind not in ("tpe", "gp") and "startup_trials" in self.model_fields_set:
            raise ValueError(f"startup_trials would be ignored by the {self.kind} sampler")
        return self


@quiet_optuna()
def propose(
    settings: SamplerSettings, space: Space, directions: Sequence[Direction], trials: Sequence[FrozenTrial], seed: int
) -> Point:
    """A point that none of `trials` has, if one can be found. It depends on the arguments alone.

    The sampler works on a copy of the study, so that its point can be moved before it becomes a trial. One that learns
    from results alone is seeded anew for each trial; with one seed, resumed studies and parallel workers would repeat
    their first trials. Any other is led through the earlier trials again.
    """

    def seed_of_trial(given: int | None = None) -> int:
        return int(digest_of([seed if given is None else given, len(trials)])[:8], 16)

    with blaming(settings.kind):
        sampler = _sampler(settings, seed_of_trial)
        if isinstance(sampler, STATELESS):
            copy = optuna.create_study(directions=list(directions), sampler=sampler)
            worst = _worst(trials, directions) if isinstance(sampler, GPSampler) else None
            copy.add_trials(_as_sampler_sees(trial, worst) for trial in trials)
        else:
            copy = _replay(_sampler(settings, lambda given: seed if given is None else given), directions, trials)
        point = _draw(copy, space)
    return _untried_near(point, space, [trial.params for trial in trials], random.Random(seed_of_trial()))


def check_sampler(settings: SamplerSettings, space: Space, directions: Sequence[Direction]) -> None:
    """Rehearse a class on a few made-up results, since most meet a bad argument or space only when they sample."""
    trials: list[FrozenTrial] = []
    for number in range(REHEARSED_TRIALS if settings.is_class else 0):
        point = propose(settings, space, directions, trials, 0)
        distributions = {key: space.distributions[key] for key in point}
        trials.append(create_trial(values=[number] * len(directions), params=point, distributions=distributions))


def _replay(sampler: BaseSampler, directions: Sequence[Direction], trials: Sequence[FrozenTrial]) -> optuna.Study:
    """A study in which `sampler` has been asked for each trial, and then told its real point and result.

    That rebuilds its generation, or its place in a sequence. Storing those would mean unpickling a stored study's data.
    """
    storage = InMemoryStorage()
    copy = optuna.create_study(storage=storage, directions=list(directions), sampler=sampler)
    study_id = storage.get_study_id_from_name(copy.study_name)
    for trial in trials:
        number = copy.ask(trial.distributions).number
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, number)
        for key, range_ in trial.distributions.items():
            storage.set_trial_param(trial_id, key, range_.to_internal_repr(trial.params[key]), range_)
        for update, report in trial.intermediate_values.items():
            storage.set_trial_intermediate_value(trial_id, update, report)
        if trial.state.is_finished():
            with suppress(RuntimeError):  # a sampler that has run out calls `stop`, which works only in `optimize`
                copy.tell(number, trial.values if trial.state == TrialState.COMPLETE else None, trial.state)
    return copy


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


def _sampler(settings: SamplerSettings, seed_of: Callable[[int | None], int]) -> BaseSampler:
    if settings.is_class:
        return settings.as_sampler(seed_of)
    seed = seed_of(None)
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

    point = space.point(suggest)
    # A class's arguments, such as a grid of its own, can leave the space. Optuna only warns, unless it validates.
    create_trial(state=TrialState.RUNNING, params=trial.params, distributions=trial.distributions)
    return point


def _as_sampler_sees(trial: FrozenTrial, worst: list[float] | None) -> FrozenTrial:
    """Samplers overlook failed trials, and GP pruned ones too, and would keep returning to those places."""
    if trial.state in (TrialState.FAIL, TrialState.PRUNED) and worst:
        return create_trial(values=worst, params=trial.params, distributions=trial.distributions)
    if trial.state == TrialState.FAIL:
        return create_trial(state=TrialState.PRUNED, params=trial.params, distributions=trial.distributions)
    return trial


def _worst(trials: Sequence[FrozenTrial], directions: Sequence[Direction]) -> list[float] | None:
    columns = zip(*(trial.values for trial in trials if trial.state == TrialState.COMPLETE), strict=True)
    worst = [(min if way == "maximize" else max)(column) for way, column in zip(directions, columns, strict=False)]
    return worst or None
