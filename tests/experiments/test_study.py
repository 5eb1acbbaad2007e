"""`lowres study` from sweep to answer, with a stand-in for training."""

# ruff: noqa: F401, F811  (imported fixtures)

import itertools
import statistics
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from study_support import DROPOUT, RATE, SMOOTHING, in_process, outline, peak_at_dropout_03, sweep, training

from lowres.core.settings.loading import shipped_names
from lowres.data.corpora.storing import store_corpus
from lowres.experiments.studies.margins import margin_between
from lowres.experiments.sweep import load_sweep
from lowres.metrics.catalog import BLEU
from lowres.store.studies import list_studies

pytestmark = pytest.mark.usefixtures("training")


def test_best_is_the_highest_complete_trial_and_its_file_is_its_recipe(lowres, sweep):
    study = lowres("study", sweep(pruner="none"), "--json").json
    assert [trial["number"] for trial in study["trials"]] == list(range(6))
    assert study["best"]["value"] == max(trial["value"] for trial in study["trials"])
    again = lowres("train", study["best"]["recipe"], "--corpus", "generated", "--size", 200, "--json").json
    assert (again["run"], again["cached"]) == (study["best"]["run"], True)


@pytest.mark.parametrize("sampler", ["random", "grid", {"kind": "tpe", "startup_trials": 3}])
def test_a_study_run_in_parts_equals_one_run_whole(lowres, sweep, sampler):
    for total in (2, 5, 5, 9):
        parts = lowres("study", sweep(sampler=sampler), "--trials", total, "--json").json
        assert len(parts["trials"]) == total
    whole = lowres("study", sweep("whole", sampler=sampler), "--trials", 9, "--json").json
    assert outline(parts) == outline(whole)
    assert len({trial["run"] for trial in whole["trials"]}) == 9


def test_a_lower_total_removes_no_trial(lowres, sweep):
    lowres("study", sweep())
    done = lowres("study", sweep(), "--trials", 2, "--json")
    assert len(done.json["trials"]) == 6 and "already has 6 trials" in done.err


def test_the_quickstart_has_as_many_trials_as_asked_for(lowres):
    for total in (1, 2, 8):
        study = lowres("study", "quickstart", "--trials", total, "--json").json
        assert [trial["number"] for trial in study["trials"]] == list(range(total))
        assert all({"number", "state", "params", "value", "run"} <= trial.keys() for trial in study["trials"])
        assert study["best"]["value"] == max(trial["value"] or 0 for trial in study["trials"])


@pytest.mark.parametrize("name", shipped_names("sweeps"))
def test_a_shipped_sweep_is_planned_in_an_empty_workspace_and_leaves_it_empty(lowres, workspace, monkeypatch, name):
    for module in ("lowres.experiments.tables.making", "lowres.experiments.studies.plan"):
        monkeypatch.setattr(f"{module}.open_corpus", lambda *_: pytest.fail("this could download"))
    assert "-" not in name
    sections = load_sweep(name).sections
    if "study" in sections:
        assert lowres("study", name, "--dry-run", "--json").json["studies"][0]["finished"] == 0
    if "table" in sections:
        planned = lowres("table", name, "--dry-run", "--json").json
        assert planned["runs"] > planned["finished"] == 0
        assert lowres("table", name, "--no-train").status == 0
    assert sections and not workspace.root.exists()


def test_gp_sampler_goes_past_its_startup_trials_to_the_peak(lowres, sweep):
    path = sweep(sampler={"kind": "gp", "startup_trials": 4}, trials=8, space={DROPOUT: {"low": 0, "high": 0.9}})
    assert lowres("study", path, "--json").json["best"]["params"][DROPOUT] == pytest.approx(0.3, abs=0.05)


def test_grid_tries_each_point_of_a_conditional_space_once(lowres, sweep):
    space = {
        "model.heads": {"choices": [1, 2], "when": {"model.kind": "transformer"}},
        "model.cell": {"choices": ["lstm", "gru"], "when": {"model.kind": "rnn"}},
        "model.kind": ["transformer", "rnn"],
    }
    study = lowres("study", sweep(sampler="grid", space=space, trials=None), "--json").json
    assert sorted(str(sorted(trial["params"].values(), key=str)) for trial in study["trials"]) == [
        "['gru', 'rnn']",
        "['lstm', 'rnn']",
        "[1, 'transformer']",
        "[2, 'transformer']",
    ]


def test_repeated_parameters_reuse_the_finished_run(lowres, sweep, training):
    study = lowres("study", sweep(space={DROPOUT: [0, 0.1, 0.3]}, pruner="none"), "--json").json
    assert [trial["state"] for trial in study["trials"]] == ["COMPLETE"] * 6
    assert len({trial["run"] for trial in study["trials"][:3]}) == 3
    assert len(training.trained) == len(set(training.trained)) == 3 * 5


def test_enqueued_recipes_come_first_and_are_never_pruned(lowres, sweep, tmp_path):
    (tmp_path / "known.toml").write_text('extends = "tiny"\nregularization.dropout = 0.4')
    good = [{DROPOUT: 0.3, SMOOTHING: value} for value in (0.1, 0.2)]
    path = sweep(enqueue=[*good, {"recipe": "known.toml"}, {}], pruner={"startup_trials": 1}, trials=4)
    trials = lowres("study", path, "--json").json["trials"]
    assert [trial["params"] for trial in trials] == [*good, {DROPOUT: 0.4, SMOOTHING: 0}, {DROPOUT: 0, SMOOTHING: 0}]
    assert {trial["state"] for trial in trials} == {"COMPLETE"}


@pytest.mark.parametrize("objective", ["bleu", "loss"])
@pytest.mark.parametrize("metric", ["chrf", "loss"])
def test_median_pruner_stops_exactly_the_trials_below_the_median(lowres, sweep, objective, metric):
    pruner = {"kind": "median", "grace_updates": 200, "startup_trials": 2, "metric": metric}
    study = lowres("study", sweep(objectives=objective, sampler="random", pruner=pruner, trials=10), "--json").json
    complete = []
    for trial in study["trials"]:
        score = 30 - 40 * abs(trial["params"][DROPOUT] - 0.3) - 10 * abs(trial["params"][SMOOTHING] - 0.1)
        if len(complete) >= 2 and score < statistics.median(complete) - 1e-9:
            assert (trial["state"], trial["updates"], trial["value"]) == ("PRUNED", 200, None)
        else:
            assert trial["state"] == "COMPLETE"
            complete.append(score)
    assert study["updates_saved"] == (10 - len(complete)) * 300 > 0


@pytest.mark.parametrize("pruner", ["forecast", "median", "halving", "hyperband"])
def test_stored_curves_are_pruned_as_fresh_ones_are(lowres, sweep, training, monkeypatch, tmp_path, pruner):
    options = {"sampler": "random", "trials": 12}
    fresh = lowres("study", sweep(pruner=pruner, **options), "--json").json
    assert fresh["updates_saved"] > 0
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "other"))
    lowres("study", sweep("unpruned", pruner="none", **options))
    training.trained.clear()
    assert outline(lowres("study", sweep(pruner=pruner, **options), "--json").json) == outline(fresh)
    assert training.trained == []


def test_a_pruned_run_goes_on_from_where_it_stopped(lowres, sweep, training):
    assert lowres("study", sweep(sampler="random", trials=12), "--json").json["updates_saved"] > 0
    study = lowres("study", sweep("unpruned", sampler="random", trials=12, pruner="none"), "--json").json
    assert len(training.trained) == len(set(training.trained)) == 12 * 5
    assert {trial["state"] for trial in study["trials"]} == {"COMPLETE"}


def test_the_winner_comes_with_its_margins_and_whether_they_are_within_noise(lowres, sweep, training):
    by_seed = {0.0: [18, 18.2, 17.8], 0.25: [28, 28.4, 27.9], 0.3: [29, 28.3, 28.2]}
    training.score = lambda spec: by_seed[spec.recipe.flat()[DROPOUT]][spec.seed - 1]
    path = sweep(space={DROPOUT: [0.25, 0.3]}, sampler="grid", finalists=2)
    base, second = lowres("study", path, "--json").json["margins"]
    assert (base["lead"], second["lead"]) == pytest.approx((10.25, 0.1))
    assert (base["over"], base["within_noise"], second["within_noise"]) == ("the base recipe", False, True)
    assert "in reruns, within noise" in lowres("study", path).out
    single = lowres("study", sweep("single", space={DROPOUT: [0, 0.3]}, sampler="grid")).out
    assert "margin over the base recipe: +11.00 valid BLEU, from one run each" in single


def test_a_winner_picked_among_equals_is_seldom_beyond_noise():
    margins = []
    for scores in np.random.default_rng(0).normal(size=(1000, 4, 2)):
        named = dict(zip("abcd", scores, strict=True))
        margins.append(margin_between(BLEU, named, "abc"[scores[:3].sum(1).argmax()], "d", "base"))
    assert 0 < sum(not margin.within_noise for margin in margins) < 50


def test_a_lucky_trial_does_not_win(lowres, sweep, training, workspace):
    training.score = lambda spec: peak_at_dropout_03(spec) + 9 * (spec.seed == 1 and spec.recipe.flat()[DROPOUT] == 0.1)
    path = sweep(space={DROPOUT: [0, 0.1, 0.3]}, sampler="grid", finalists=2)
    study = lowres("study", path, "--json").json
    assert max(study["trials"], key=lambda trial: trial["value"])["params"] == {DROPOUT: 0.1}
    assert study["best"]["params"] == {DROPOUT: 0.3}
    assert [finalist["mean"] for finalist in study["finalists"]] == pytest.approx([29, 21])
    for number, run in enumerate(study["finalists"][0]["runs"], 2):
        options = ("--corpus", "generated", "--size", 200, "--sample", number, "--seed", number, "--json")
        assert lowres("train", study["best"]["recipe"], *options).json["run"] == run
    (status,) = list_studies(workspace)
    assert (status.best_run, status.counts) == (study["best"]["run"], {"complete": 3})
    assert "mean of reruns" in lowres("study", path).out


def test_pareto_front_is_the_trials_that_no_other_dominates(lowres, sweep, training):
    training.score = lambda spec: peak_at_dropout_03(spec) + min(spec.recipe.model.width, 32) / 8
    space = {DROPOUT: RATE, "model.width": [8, 16, 32, 64]}
    sampler = {"startup_trials": 5}
    path = sweep(space=space, objectives=["bleu", "parameters"], trials=14, sampler=sampler)
    study = lowres("study", path, "--json").json
    points = {trial["number"]: (trial["values"][0], -trial["values"][1]) for trial in study["trials"]}
    beaten = {a for a, b in itertools.permutations(points, 2) if all(map(float.__le__, points[a], points[b]))}
    assert set(study["pareto"]) == set(points) - beaten
    assert 1 < len(study["pareto"]) < 14
    assert "Pareto front" in lowres("study", path).out


def test_importances_wait_for_enough_trials_and_then_find_the_setting_that_matters(lowres, sweep):
    space = {"train.weight_decay": {"low": 0, "high": 1}, DROPOUT: {"low": 0, "high": 0.9}}
    path = sweep(space=space, sampler="random", pruner="none")
    assert lowres("study", path, "--trials", 29, "--json").json["importances"] is None
    assert lowres("study", path, "--trials", 30, "--json").json["importances"][DROPOUT] > 0.7


def test_each_size_gets_its_own_best_settings(lowres, sweep, training, workspace):
    fit = training.fit

    def best_dropout_by_size(workspace, info, *rest):
        training.score = lambda spec: 20 - abs(spec.recipe.regularization.dropout - {200: 0.3, 400: 0.1}[info.size])
        return fit(workspace, info, *rest)

    sys.modules["lowres.training.fit"].fit = best_dropout_by_size
    path = sweep(space={DROPOUT: [0.1, 0.3]}, sampler="grid", sizes=[200, "0.4k"])
    assert lowres("study", path).out.splitlines()[-2].split() == [DROPOUT, "0.3", "0.1"]
    by_size = lowres("study", path, "--json").json["by_size"]
    assert [(study["size"], study["best"]["params"][DROPOUT]) for study in by_size] == [("200", 0.3), ("400", 0.1)]
    assert lowres("study", path, "--sizes", 200, "--json").json["study"] == "search-generated-200"


GREEDY = {"space": None, "trials": None, "finalists": None}
STEPS = [{SMOOTHING: [0, 0.1, 0.2]}, {"model.heads": [1, 2, 4]}, {DROPOUT: {"low": 0, "high": 0.4, "step": 0.1}}]


def test_greedy_search_freezes_each_winner_before_the_next_step(lowres, sweep):
    study = lowres("study", sweep(steps=STEPS, **GREEDY), "--json").json
    assert [trial["params"] for trial in study["trials"]] == [
        {},
        {SMOOTHING: 0.1},
        {SMOOTHING: 0.2},
        *({SMOOTHING: 0.1, "model.heads": heads} for heads in (1, 4)),  # a tie, so the base recipe's 2 stays
        *({SMOOTHING: 0.1, DROPOUT: rate} for rate in (0.1, 0.2, 0.3, 0.4)),
    ]
    assert study["best"]["params"] == {SMOOTHING: 0.1, DROPOUT: 0.3}
    (cost,) = lowres("study", sweep(steps=STEPS, **GREEDY), "--dry-run", "--json").json["studies"]
    assert (cost["trials"], cost["finished"], cost["seconds"]) == (9, 9, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": {DROPOUT: RATE | {"high": 0.4}, SMOOTHING: RATE}}, "was 0.0 to 0.5 by 0.1 and is now 0.0 to 0.4"),
        ({"space": {DROPOUT: RATE}}, f"the space of {SMOOTHING} was 0.0 to 0.5 by 0.1 and is now absent"),
        ({"set": {"train.weight_decay": 0.7}}, "train.weight_decay was"),
        ({"objectives": "loss"}, "objectives was bleu and is now loss"),
        ({"sample": 2}, "the training data was"),
        ({"seed": 2}, "seed was 1 and is now 2"),
    ],
)
def test_a_changed_study_refuses_to_resume_and_says_what_differs(lowres, sweep, change, message):
    before = lowres("study", sweep(), "--trials", 1, "--json").json
    assert message in lowres("study", sweep(**change)).error
    assert lowres("study", sweep(**change), "--trials", 1, "--name", "changed").status == 0
    assert lowres("study", sweep(), "--trials", 1, "--json").json == before


def test_a_corpus_prepared_anew_from_other_text_refuses_to_resume(lowres, sweep, workspace):
    def prepare(word):
        pairs = [(f"quelle {number}", f"source {number}") for number in range(200)]
        store_corpus(workspace, "mine", ("de", "en"), {"train": pairs, "valid": [("a", word)], "test": [("c", "d")]})

    prepare("b")
    assert lowres("study", sweep(corpus="mine"), "--trials", 1).status == 0
    prepare("changed")
    assert "the validation data was" in lowres("study", sweep(corpus="mine")).error


def test_how_a_study_searches_may_change_on_the_way(lowres, sweep):
    lowres("study", sweep(), "--trials", 2)
    path = sweep(sampler="grid", pruner="halving", set={"train.checkpoint_every": 7}, enqueue=[{DROPOUT: 0.3}])
    assert len(lowres("study", path, "--json").json["trials"]) == 6


def test_dry_run_counts_what_is_left_and_trains_nothing(lowres, sweep, training, workspace):
    (cost,) = lowres("study", sweep(finalists=2, corpus="unprepared"), "--dry-run", "--json").json["studies"]
    assert (cost["trials"], cost["finished"], cost["reruns"], cost["updates"]) == (6, 0, 6, 12 * 500)
    assert cost["seconds"] > 0 and not workspace.root.exists()
    lowres("study", sweep(), "--trials", 2)
    assert lowres("study", sweep(), "--dry-run", "--json").json["studies"][0]["updates"] == 4 * 500


def test_dry_run_warns_of_a_size_above_the_corpus(lowres, sweep):
    lowres("prepare", "generated")
    done = lowres("study", sweep(), "--dry-run", "--sizes", "200 900k,")
    assert done.status == 0 and done.err.count("too few for") == 1 and "too few for 900k" in done.err


def test_a_greedy_search_stopped_within_a_step_names_its_highest_trial(lowres, sweep):
    steps = [{SMOOTHING: [0.1]}, {DROPOUT: [0.3, 0.4]}]
    study = lowres("study", sweep(steps=steps, **GREEDY), "--trials", 3, "--json").json
    assert study["best"]["params"] == {SMOOTHING: 0.1, DROPOUT: 0.3}


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"pruner": False}, "must be 'forecast', 'median', 'halving', 'hyperband' or 'none'"),
        ({"corpus": "my corpus"}, "'my corpus' cannot name a corpus"),
        (
            GREEDY | {"steps": [{"model.encoder_layers": [1, 3]}, {"model.layers": [1, 4]}]},
            "steps.2: model.encoder_layers is already settled",
        ),
    ],
)
def test_a_wrong_study_is_refused_in_the_users_terms(lowres, sweep, study, message):
    assert message in lowres("study", sweep(**study), "--dry-run").error
