"""Samplers and pruners that are named by import path."""

# ruff: noqa: F401, F811  (imported fixtures)

import json
import sys
import warnings

import optuna
import pytest
from optuna.trial import TrialState, create_trial
from study_support import DROPOUT, in_process, outline, states, sweep, training

from lowres.experiments.studies.samplers import SamplerSettings, propose
from lowres.experiments.studies.space import parse_space

WIDE = {"low": 1, "high": 10**6}
SPACE = parse_space({"train.warmup_updates": WIDE, "train.batch_tokens": WIDE}, "")
PATIENT = {"kind": "optuna.pruners.PatientPruner", "patience": 0}
OWN = """
import optuna

class Always(optuna.pruners.BasePruner):
    def prune(self, study, trial):
        return trial.number > 0
"""


def score(point):
    return abs(point["train.warmup_updates"] - 300_000) + abs(point["train.batch_tokens"] - 700_000)


def proposals(sampler, count, seed=7, state=TrialState.COMPLETE):
    trials = []
    for _ in range(count):
        point = propose(SamplerSettings(**sampler), SPACE, ["minimize"], trials, seed)
        value = score(point) if state == TrialState.COMPLETE else None
        trials.append(create_trial(state=state, value=value, params=point, distributions=SPACE.distributions))
    return [trial.params for trial in trials]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("QMCSampler", {"scramble": True}),
        ("NSGAIISampler", {"population_size": 3, "mutation_prob": 1.0}),
        ("NSGAIIISampler", {"population_size": 3, "mutation_prob": 1.0}),
        ("GridSampler", {"search_space": {key: [1, 2, 3] for key in SPACE.distributions}}),
        ("CmaEsSampler", {"popsize": 4}),
    ],
)
def test_a_sampler_with_a_memory_proposes_what_it_would_in_one_unbroken_optuna_study(name, arguments):
    if name == "CmaEsSampler":
        pytest.importorskip("cmaes")
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(sampler=getattr(optuna.samplers, name)(seed=7, **arguments))
        study.optimize(lambda trial: score({key: trial.suggest_int(key, **WIDE) for key in SPACE.distributions}), 9)
    assert proposals({"kind": f"optuna.samplers.{name}"} | arguments, 9) == [trial.params for trial in study.trials]


@pytest.mark.parametrize("name", ["TPESampler", "QMCSampler", "NSGAIISampler"])
def test_workers_that_ask_at_once_get_points_far_apart_which_the_seed_decides(name):
    def points(of_study, **arguments):
        return proposals({"kind": f"optuna.samplers.{name}"} | arguments, 4, of_study, TrialState.RUNNING)

    assert all(len({point[key] for point in points(1)}) == 4 for key in SPACE.distributions)
    assert points(1) == points(2, seed=1) != points(2)


def test_a_study_in_parts_equals_one_run_whole_and_keeps_its_nested_pruner(sweep, training, lowres):
    training.scores = lambda spec, update: {"bleu": 30 - update / 100 - 10 * spec.recipe.regularization.dropout}
    sampler = {"kind": "optuna.samplers.NSGAIISampler", "population_size": 2}
    pruner = PATIENT | {"wrapped_pruner": {"kind": "optuna.pruners.ThresholdPruner", "lower": 25}}
    whole = lowres("study", sweep("whole", sampler=sampler, pruner=pruner), "--json").json
    assert set(states(whole)) == {"COMPLETE", "PRUNED"}
    for trial in whole["trials"]:
        below = [update for update in (200, 300, 400) if update / 100 + 10 * trial["params"][DROPOUT] > 5]
        assert trial["updates"] == min(below, default=500)
    assert lowres("study", sweep(sampler=sampler, pruner=pruner), "--trials", 2).status in (0, 1)
    assert outline(lowres("study", sweep(sampler=sampler), "--json").json) == outline(whole)


@pytest.mark.parametrize("nested", [False, True])
def test_a_path_in_a_stored_study_is_imported_only_if_the_sweep_names_it(
    nested, sweep, training, lowres, workspace, tmp_path, monkeypatch
):
    (tmp_path / "own_pruners.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    own = {"kind": "own_pruners.Always"}
    pruner = PATIENT | {"wrapped_pruner": own} if nested else own
    first = lowres("study", sweep(pruner=pruner, trials=2), "--json").json
    assert states(first) == ["COMPLETE", "COMPLETE" if nested else "PRUNED"]
    assert json.loads(next(workspace.studies.glob("*/study.json")).read_text())["pruner"] == pruner
    del sys.modules["own_pruners"]
    assert "was pruned by own_pruners.Always" in lowres("study", sweep(trials=3)).error
    assert len(lowres("study", sweep(trials=3, pruner="median"), "--json").json["trials"]) == 3
    assert "own_pruners" not in sys.modules


@pytest.mark.parametrize(
    ("part", "written", "message"),
    [
        ("sampler", "QMCSampler", "write optuna.samplers.QMCSampler"),
        ("sampler", "optuna.samplers.QMCSamplr", "did you mean optuna.samplers.QMCSampler?"),
        ("sampler", "no_such_package.Mine", "No module named 'no_such_package'"),
        ("sampler", "pathlib.Path", "is not a subclass of optuna.samplers.BaseSampler"),
        ("sampler", "optuna.pruners.MedianPruner", "is not a subclass of optuna.samplers.BaseSampler"),
        ("sampler", "optuna.samplers.BaseSampler", "abstract"),
        ("sampler", {"kind": "optuna.samplers.QMCSampler", "scrambel": True}, "did you mean scramble?"),
        ("sampler", {"kind": "optuna.samplers.QMCSampler", "scramble": "no"}, "must be true or false"),
        ("sampler", {"kind": "optuna.samplers.QMCSampler", "qmc_type": "sobel"}, "sobel"),
        ("sampler", {"kind": "optuna.samplers.QMCSampler", "startup_trials": 3}, "would be ignored"),
        ("sampler", {"kind": "optuna.samplers.GridSampler", "search_space": {DROPOUT: [0.1]}}, "label_smoothing"),
        ("sampler", {"kind": "tpe", "multivariate": True}, "unknown setting sampler.multivariate"),
        ("pruner", "optuna.pruners.PercentilePruner", "missing 1 required positional argument: 'percentile'"),
        ("pruner", {"kind": "optuna.pruners.PercentilePruner", "percentile": 200}, "between 0 and 100"),
        ("pruner", {"kind": "optuna.pruners.HyperbandPruner", "reduction_factor": 1}, "cannot be used"),
        ("pruner", {"kind": "optuna.pruners.MedianPruner", "grace_updates": 200}, "would be ignored"),
        ("pruner", PATIENT | {"wrapped_pruner": "median"}, "wrapped_pruner must be a table"),
        ("pruner", PATIENT | {"wrapped_pruner": {"kind": "pathlib.Path"}}, "is not a subclass"),
    ],
)
def test_a_bad_path_or_argument_gets_one_message_and_stores_no_study(part, written, message, sweep, lowres, workspace):
    assert message in lowres("study", sweep(**{part: written})).error
    assert not list(workspace.studies.glob("*"))
