"""A study's winners by size and network, and the ladder that leads to them."""

# ruff: noqa: F401, F811  (imported fixtures)

import random
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from study_support import DROPOUT, RATE, SMOOTHING, in_process, peak_at_dropout_03, sweep, training

import lowres as api
from lowres.core.settings.recipe_files import load_recipe
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.ladder import rungs
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.store.studies import StudyInfo

KIND = "model.kind"
BOTH = {DROPOUT: [0.0, 0.1, 0.3], KIND: ["transformer", "rnn"]}


def weaker_rnn_that_likes_01(spec):
    if spec.recipe.model.kind == "rnn":
        return 10 - 10 * abs(spec.recipe.regularization.dropout - 0.1)
    return peak_at_dropout_03(spec)


def ladder_of(study):
    return tomllib.loads(Path(study["ablation"]).read_text())


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_a_ladder_leads_from_the_base_recipe_to_the_winner_at_every_size(lowres, sweep, training, sampler):
    path = sweep(sampler=sampler, trials=2, sizes=[100, 200], objectives="chrf", pruner="none")
    for study in lowres("study", path, "--json").json["by_size"]:
        table = load_ablation(load_sweep(study["ablation"]))
        assert (table.settings.sizes, table.settings.metrics) == (["100", "200"], ["chrf"])
        assert (
            table.sweep.title
            == f"search: steps to the best of 2 trials (1,000 updates), chosen at size {study['size']}"
        )
        assert table.rows[0].recipes["100"][0].regularization == load_recipe("tiny").regularization
        assert table.rows[-1].recipes["100"][0].flat() == load_recipe(study["best"]["recipe"]).flat()
        assert len(table.rows) == 1 + sum(value != 0 for value in study["best"]["params"].values())


@pytest.mark.parametrize(
    ("options", "replicates"),
    [
        ({}, {"samples": [2, 3, 4]}),
        ({"finalists": 1}, {"samples": [4, 5, 6]}),
        ({"finalists": 1, "reruns": 1, "seed": 4}, {"samples": [3, 6, 7]}),
        ({"sizes": "full"}, {"seeds": [2, 3, 4]}),
    ],
)
def test_no_run_of_a_ladder_had_a_say_in_choosing_its_winner(lowres, sweep, training, options, replicates):
    study = lowres("study", sweep(trials=1, **options), "--json").json
    assert replicates.items() <= ladder_of(study)["table"].items()
    assert lowres("table", study["ablation"], "--dry-run", "--json").json["finished"] == 0


def test_a_greedy_ladder_has_the_steps_that_changed_something(lowres, sweep, training):
    steps = [{SMOOTHING: [0.1], "train.weight_decay": [0.2]}, {"model.heads": [1]}, {DROPOUT: [0.3]}]
    path = sweep(steps=steps, space=None, trials=None, finalists=None)
    lowres("study", path, "--trials", 2)
    study = lowres("study", path, "--json").json
    assert study["ablation"].endswith("/search-generated-200-ablation.toml")  # the earlier one was replaced
    changes = [row.get("set") for row in ladder_of(study)["table"]["rows"]]
    assert changes == [None, {SMOOTHING: 0.1, "train.weight_decay": 0.2}, {DROPOUT: 0.3}]
    assert study["winners"][0]["params"]["model.heads"] == 2


def test_the_weaker_network_has_its_own_finalists_winner_and_ladder(lowres, sweep, training):
    training.score = weaker_rnn_that_likes_01
    enqueue = [{DROPOUT: 0.3}]
    path = sweep(space=BOTH, sampler="grid", finalists=1, reruns=1, enqueue=enqueue, pruner={"startup_trials": 1})
    study = lowres("study", path, "--json").json
    assert [(one["network"], one["params"][DROPOUT], one["value"]) for one in study["winners"]] == [
        ("transformer", 0.3, 29),
        ("rnn", 0.1, 10),
    ]
    assert "PRUNED" in [trial["state"] for trial in study["trials"]]
    assert [(one["trials"], one["reruns"]) for one in study["winners"]] == [(3, 1), (3, 1)]
    assert sum(one["updates"] for one in study["winners"]) == 100 * len(training.trained) - 500  # the base's rerun
    rows = load_ablation(load_sweep(study["ablation"])).rows
    labels = ["base (transformer)", "1 + dropout (0 → 0.3)", "base (rnn)", "3 + dropout (0 → 0.1)"]
    assert [row.label for row in rows] == labels
    assert [row.recipes["200"][0].model.kind for row in rows] == ["transformer"] * 2 + ["rnn"] * 2
    assert [line.split() for line in lowres("study", path).out.splitlines()[-4:]] == [
        ["best", "setting", "transformer", "200", "rnn", "200"],
        [DROPOUT, "0.3", "0.1"],
        ["trials", "3", "3"],
        ["valid", "BLEU", "in", "reruns", "29.00", "10.00"],
    ]
    result = api.study(path)
    assert result.winners[["size", "network", DROPOUT]].values.tolist() == [
        ["200", "transformer", 0.3],
        ["200", "rnn", 0.1],
    ]
    assert result.ladders == {"200": Path(study["ablation"])}


def test_the_other_network_keeps_the_defaults_that_the_study_began_with(lowres, sweep, training, workspace):
    path = sweep(space={KIND: ["rnn"], DROPOUT: [0.1, 0.3]}, sampler="grid", enqueue=[{KIND: "rnn", DROPOUT: 0.1}])
    first = lowres("study", path, "--trials", 1, "--json").json
    assert load_recipe(first["best"]["recipe"]).model.revision == 2
    stored = workspace.studies / first["study"] / "study.json"
    StudyInfo.read(stored).model_copy(update={"network_defaults": {}}).write(stored)  # the first release stored none
    study = lowres("study", path, "--json").json
    (last,) = load_ablation(load_sweep(study["ablation"])).rows[-1].recipes["200"]
    assert last.flat() == load_recipe(study["best"]["recipe"]).flat() and last.model.revision == 1
    assert '"revision": 1' in (workspace.runs / study["best"]["run"] / "run.json").read_text()


def test_every_rung_is_a_valid_recipe_and_the_last_is_the_winner():
    on_transformer = {"when": {KIND: "transformer"}}
    space = {
        "regularization.simcut_rate": {"choices": [0.05, 0.2], "when": {"regularization.simcut": 3.0}},
        "regularization.word_dropout_form": ["zero", "unknown"],  # refused until a rate is above 0
        "model.heads": {"choices": [2, 6], "when": {"model.width": 48, KIND: "transformer"}},
        "model.encoder_layers": [1, 3],
        "model.width": [48, 64],
        "model.layers": [1, 2, 4],
        "regularization.simcut": [0.0, 3.0],
        "regularization.source_word_dropout": [0.1, 0.2],
        "model.feedforward": {"choices": [64, 128], **on_transformer},
        KIND: ["transformer", "rnn"],
    }
    design = load_design(load_sweep({"corpus": "generated", "recipe": "tiny", "study": {"space": space}}))
    draw = random.Random(1)
    for _ in range(25):
        point = design.space.point(lambda each: each.random_value(draw))
        recipe, winner = design.sweep.recipe, SimpleNamespace(params=point, recipe=design.recipe(point))
        for number, change in enumerate(rungs(design, winner)):
            assert len(change) == 1 and (number == 0 or KIND not in change)
            assert recipe.flat() != (recipe := recipe.override(change)).flat()
        assert recipe.flat() == winner.recipe.flat()


def test_another_network_starts_with_the_winners_values_of_its_own_settings():
    space = {DROPOUT: [0.1], "model.hidden": [32], KIND: ["rnn"]}
    design = load_design(load_sweep({"corpus": "generated", "recipe": "tiny", "study": {"space": space}}))
    point = {key: value for key, (value,) in space.items()}
    found = rungs(design, SimpleNamespace(params=point, recipe=design.recipe(point)))
    assert list(found) == [{KIND: "rnn", "model.hidden": 32}, {DROPOUT: 0.1}]


def test_settings_that_are_valid_only_together_share_a_row():
    changes = {DROPOUT: 0.1, "model.heads": 3, SMOOTHING: 0.1, "model.width": 66}
    space = {key: [value] for key, value in changes.items()}
    written = {"corpus": "generated", "recipe": "tiny", "set": {"model.heads": 4}, "study": {"space": space}}
    design = load_design(load_sweep(written))
    found = rungs(design, SimpleNamespace(params=changes, recipe=design.recipe(changes)))
    assert list(map(list, found)) == [[DROPOUT], [SMOOTHING], ["model.heads", "model.width"]]
