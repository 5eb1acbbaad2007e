"""The default pruner, on curves whose end is known."""

# ruff: noqa: F401, F811  (imported fixtures)

import json
import math
import random

import optuna
import pytest
from optuna.trial import create_trial
from study_support import DROPOUT, in_process, outline, states, sweep, training

from lowres.core.settings.sections import TrainSettings
from lowres.experiments.studies.pruners import PrunerSettings, make_pruner

STEADY = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
OVERFITS = [2, 4, 6, 7, 7.2, 7.2, 7.1, 7, 6.9, 6.8]
LATE_DECAY = [3, 5, 5.5, 5.6, 5.7, 5.8, 5.9, 6, 8, 10]


def stop(curve, *complete, direction="maximize", max_updates=10, params=None, collapsed=(), **settings):
    """The update at which `curve` is pruned, or None."""
    pruner = make_pruner(
        PrunerSettings(**{"startup_trials": 1} | settings), TrainSettings(max_updates=max_updates), lambda trial: False
    )
    study, sign = optuna.create_study(direction=direction, pruner=pruner), 1 if direction == "maximize" else -1
    for scores in (*complete, *collapsed):
        reports = {update: sign * score for update, score in enumerate(scores, 1)}
        study.add_trial(
            create_trial(value=0, intermediate_values=reports, user_attrs={"collapsed": scores in collapsed})
        )
    for update in range(1, len(curve)):
        reports = {at: sign * score for at, score in enumerate(curve[:update], 1)}
        trial = create_trial(value=0, intermediate_values=reports)
        trial.params = params or {}
        if pruner.prune(study, trial):
            return update
    return None


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize(
    ("curve", "leader", "expected"),
    [
        pytest.param([score / 2 for score in STEADY], STEADY, 3, id="hopeless"),
        pytest.param([1, 3, 5, 6, 6.7, 7.2, 7.6, 7.9, 8.1, 8.3], OVERFITS, None, id="starts slowly and wins"),
        pytest.param(OVERFITS, STEADY, 8, id="starts well and stalls"),
        pytest.param([score + 0.1 for score in LATE_DECAY], LATE_DECAY, None, id="waits for the schedule's decay"),
        pytest.param(STEADY, STEADY, None, id="equal"),
        pytest.param([0] * 10, [0] * 10, None, id="all zero"),
        pytest.param([math.nan] * 10, STEADY, None, id="no number"),
    ],
)
def test_a_trial_is_judged_by_where_its_curve_is_going(curve, leader, expected, direction):
    assert stop(curve, [0.5] * 10 if any(leader) else leader, leader, direction=direction) == expected


def test_it_waits_for_complete_trials_that_have_not_collapsed_and_for_a_stated_grace():
    flat = [1] * 10
    assert stop(flat) is stop(flat, collapsed=[STEADY]) is stop(flat, STEADY, startup_trials=2) is None
    assert (stop(flat, STEADY), stop(flat, STEADY, grace_updates=6)) == (3, 6)


def test_the_length_of_a_run_is_its_own_or_that_of_a_leader_that_stopped_early():
    slow = [0.4 * update for update in range(1, 41)]
    assert stop(slow[:10], OVERFITS) and not stop(slow, OVERFITS, params={"train.max_updates": 40})
    assert stop([1] * 10, OVERFITS, max_updates=1000) == 3


@pytest.mark.parametrize("seed", range(20))
def test_the_unit_of_the_score_changes_nothing_and_a_trial_that_stays_ahead_is_kept(seed):
    draw = random.Random(seed)
    own, leader = ([level * math.log(at) + draw.gauss(0, 0.2) for at in STEADY] for level in (draw.uniform(1, 3), 2))
    assert stop(own, leader) == stop(*([100 * score - 700 for score in curve] for curve in (own, leader)))
    assert stop([score + draw.random() for score in leader], leader) is None


@pytest.mark.parametrize("objective", ["bleu", "loss"])
def test_by_default_a_study_completes_three_trials_and_then_only_record_holders(lowres, sweep, training, objective):
    training.score = lambda spec: 10 + 40 * spec.recipe.flat()[DROPOUT]
    path = sweep(objectives=objective, space={DROPOUT: [0, 0.1, 0.2, 0.3, 0.4, 0.5]}, sampler="grid")
    study = lowres("study", path, "--json").json
    rates = [trial["params"][DROPOUT] for trial in study["trials"]]
    kept = [at < 3 or rate == max(rates[: at + 1]) for at, rate in enumerate(rates)]
    assert states(study) == ["COMPLETE" if is_kept else "PRUNED" for is_kept in kept]
    assert study["best"]["params"] == {DROPOUT: 0.5} and "PRUNED" in states(study)


def test_a_study_that_began_with_the_median_pruner_keeps_it(lowres, sweep, training, workspace):
    options = {"sampler": "random", "trials": 8}
    median, default = (
        outline(lowres("study", sweep(name, pruner=pruner, **options), "--json").json)
        for name, pruner in (("median", "median"), ("default", None))
    )
    lowres("study", sweep(pruner="median", **options), "--trials", 1)
    assert outline(lowres("study", sweep(**options), "--json").json) == median != default
    stored = json.loads((workspace.studies / "default-generated-200" / "study.json").read_text())
    assert stored["pruner"] == {"kind": "forecast", "startup_trials": 3}
