"""Choosing the next point of a space with Optuna's samplers."""

import importlib.util
import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial
from pydantic import model_validator

from lowres.experiments.space import Dimension, Point, Space
from lowres.experiments.study_status import Direction
from lowres.identity import digest_of
from lowres.recipe import Count
from lowres.settings import Settings

SAMPLER_DRAWS = 3
RANDOM_DRAWS = 100


class SamplerSettings(Settings):
    kind: Literal["tpe", "random", "grid", "gp"] = "tpe"
    startup_trials: Count = 10
    """Random trials before `tpe` or `gp` starts to learn from results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("random", "grid") and "startup_trials" in self.model_fields_set:
            raise ValueError(f"startup_trials would be ignored by the {self.kind} sampler")
        if self.kind == "gp" and not importlib.util.find_spec("scipy"):  # Optuna fails only after the startup trials
            raise ValueError("gp needs scipy: pip install 'lowres[gp]'")
        return self


def propose(
    settings: SamplerSettings, space: Space, directions: Sequence[Direction], trials: Sequence[FrozenTrial], seed: int
) -> Point:
    """A point that none of `trials` has, if one can be found. It depends on the arguments alone.

    The sampler works on a copy of the study, so that a repeated point can be drawn again at no cost in trials. It is
    seeded anew for each trial; with one seed, resumed studies and parallel workers would repeat their first trials.
    """
    copy = optuna.create_study(directions=list(directions))
    worst = _worst(trials, directions)
    copy.add_trials(_as_sampler_sees(trial, space, settings, worst) for trial in trials)
    tried = [trial.params for trial in trials]
    for draw in range(SAMPLER_DRAWS + RANDOM_DRAWS):
        draw_seed = int(digest_of([seed, len(trials), draw])[:8], 16)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            copy.sampler = _sampler(settings, draw_seed) if draw < SAMPLER_DRAWS else RandomSampler(draw_seed)
            point = _draw(copy, space)
        if point not in tried:
            break
    return point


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
        if ranked := _ranked_choices(dimension):
            return ranked[trial.suggest_int(key, 0, len(ranked) - 1)]
        if isinstance(range_, FloatDistribution):
            return dimension.tidy(trial.suggest_float(key, range_.low, range_.high, step=range_.step, log=range_.log))
        if isinstance(range_, IntDistribution):
            return trial.suggest_int(key, range_.low, range_.high, step=range_.step, log=range_.log)
        return trial.suggest_categorical(key, range_.choices)

    point = space.point(suggest)
    study.tell(trial, state=TrialState.FAIL)  # samplers leave failed trials out
    return point


def _ranked_choices(dimension: Dimension) -> list[Any] | None:
    """Choices that are numbers are sampled by rank, so that a good value speaks for its neighbors."""
    range_ = dimension.distribution
    numeric = isinstance(range_, CategoricalDistribution) and all(type(c) in (int, float) for c in range_.choices)
    return sorted(dimension.values()) if numeric else None


def _as_sampler_sees(
    trial: FrozenTrial, space: Space, settings: SamplerSettings, worst: list[float] | None
) -> FrozenTrial:
    params = dict(trial.params)
    distributions: dict[str, BaseDistribution] = dict(trial.distributions)
    for dimension in space.dimensions:
        if dimension.key in params and (ranked := _ranked_choices(dimension)):
            params[dimension.key] = ranked.index(params[dimension.key])
            distributions[dimension.key] = IntDistribution(0, len(ranked) - 1)
    state, values, reports = trial.state, trial.values, trial.intermediate_values
    # Samplers overlook failed trials, and GP pruned ones too, and would return to those places for ever.
    if state in (TrialState.FAIL, TrialState.PRUNED) and settings.kind == "gp" and worst:
        state, values = TrialState.COMPLETE, worst
    elif state == TrialState.FAIL:
        state, reports = TrialState.PRUNED, {}
    return create_trial(
        state=state, values=values, params=params, distributions=distributions, intermediate_values=reports
    )


def _worst(trials: Sequence[FrozenTrial], directions: Sequence[Direction]) -> list[float] | None:
    columns = zip(*(trial.values for trial in trials if trial.state == TrialState.COMPLETE), strict=True)
    worst = [(min if way == "maximize" else max)(column) for way, column in zip(directions, columns, strict=False)]
    return worst or None
