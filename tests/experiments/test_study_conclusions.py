"""What a study concludes, on scores whose truth is known: its measure, winner, importances and effects."""

# ruff: noqa: F401, F811  (imported fixtures)

import logging
import os
import random
import subprocess
import sys
import tomllib
from pathlib import Path

import optuna
import pytest
from optuna.pruners import HyperbandPruner, SuccessiveHalvingPruner
from optuna.trial import TrialState
from study_support import DROPOUT, RATE, SMOOTHING, in_process, states, sweep, training

from lowres.core.errors import Interrupted
from lowres.core.settings.sections import TrainSettings
from lowres.data.corpora.storing import store_corpus
from lowres.experiments.studies.adjustment import adjusted_scores
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.pruners import PrunerSettings, make_pruner
from lowres.experiments.studies.reading import find_studies
from lowres.experiments.studies.study import Study
from lowres.experiments.sweep import load_sweep
from lowres.reports.html.study_effects import effects_topic
from lowres.store.run_records import RunInfo, RunResult
from lowres.store.runs import run_folder
from lowres.store.studies import StudyInfo

pytestmark = pytest.mark.usefixtures("training")

METRIC = "train.validation_metric"


@pytest.fixture
def names(workspace, training):
    """A corpus of single words, on which BLEU is always 0."""
    pairs = [(f"name{number}", f"имя{number}") for number in range(220)]
    store_corpus(
        workspace, "names", ("lat", "cyr"), {"train": pairs[:200], "valid": pairs[200:210], "test": pairs[210:]}
    )
    training.scores = lambda spec, update: {"bleu": 0}
    return {"corpus": "names", "space": {DROPOUT: [0, 0.3]}, "trials": 2, "enqueue": [{}]}


def test_short_targets_are_ranked_by_chrf_and_the_output_says_so(lowres, sweep, names, workspace):
    lines = lowres("study", sweep(**names)).out.splitlines()
    assert lines[0].endswith("ranked by valid chrF++") and lines[-1].startswith("best: trial 1,")
    assert tomllib.loads(Path(lines[-1].split()[-1]).read_text())["train"]["validation_metric"] == "chrf"


def test_trials_whose_bleu_is_zero_are_told_apart_by_chrf(lowres, sweep, names):
    study = lowres("study", sweep(objectives="bleu", **names), "--json").json
    assert (study["objectives"], study["best"]["number"]) == (["bleu"], 1)


def test_a_first_release_study_whose_bleu_had_to_be_zero_names_the_way_out(lowres, sweep, names, workspace):
    path = workspace.studies / lowres("study", sweep(objectives="bleu", **names), "--json").json["study"] / "study.json"
    StudyInfo.read(path).model_copy(update={"pruner": None}).write(path)  # that release stored none
    assert "Start a new study with --name" in lowres("study", sweep(**names)).error
    assert lowres("study", sweep(**names), "--name", "new", "--json").json["objectives"] == ["chrf"]


@pytest.mark.parametrize(
    ("word", "objective", "is_plain"),
    [("&apos;s", "chrf", True), ("e\u0301", "bleu", True), ("&apos;s", "bleu", False)],
)
def test_a_first_release_study_goes_on_with_its_own_scoring(lowres, sweep, workspace, word, objective, is_plain):
    pairs = [(f"Satz {number}", f"it {word} line {number}") for number in range(220)]
    store_corpus(workspace, "old", ("de", "en"), {"train": pairs[:200], "valid": pairs[200:210], "test": pairs[210:]})
    command = ["study", sweep(corpus="old", objectives=objective, trials=1, pruner="none"), "--json"]
    path = workspace.studies / lowres(*command).json["study"] / "study.json"
    StudyInfo.read(path).model_copy(update={"pruner": None, "scores_depart": False}).write(path)
    trials = lowres(*command, "--trials", 2).json["trials"]
    new, old = (run_folder(workspace, trial["run"]).read_result() for trial in trials)
    assert (new.plain_scores, bool(new.spec.scoring)) == (False, is_plain)
    assert (old.plain_scores, old.spec.scoring) == (is_plain, "")


def test_no_study_reads_a_chrf_that_was_scored_in_the_other_way(lowres, sweep, training, workspace):
    pairs = [(f"Satz {number}", f"it &apos;s line {number}") for number in range(220)]
    store_corpus(workspace, "old", ("de", "en"), {"train": pairs[:200], "valid": pairs[200:210], "test": pairs[210:]})
    training.scores = lambda spec, _: {"chrf": 40.5 if run_folder(workspace, spec.id).read_info().plain_scores else 40}

    space = {DROPOUT: [0, 0.1, 0.2]}

    def trials(name, count):  # BLEU picks the checkpoints, and has no departure here
        path = sweep(name, corpus="old", objectives=["bleu", "chrf"], sampler="grid", space=space, finalists=None)
        return lowres("study", path, "--trials", count, "--json").json["trials"]

    folder = run_folder(workspace, trials("released", 1)[0]["run"])
    for path, kind in ((folder.info, RunInfo), (folder.result, RunResult)):  # as the first release wrote them
        record = kind.read(path)
        record.model_copy(update={"corpus": record.corpus.model_copy(update={"scoring": None})}).write(path)
    folder.result.write_text(folder.result.read_text().replace('"chrf": 40.0', '"chrf": 40.5'))
    path = workspace.studies / "released-old-200" / "study.json"
    StudyInfo.read(path).model_copy(update={"scores_depart": False}).write(path)

    trials("new", 2)  # of the three points, the release, the new study and the old one are each the first at one
    old, new = trials("released", 3), trials("new", 3)
    assert ([one["values"][1] for one in old], [one["values"][1] for one in new]) == ([40.5] * 3, [40] * 3)
    assert old[0]["run"] == folder.path.name


@pytest.mark.parametrize(
    "options", [{"objectives": "loss"}, {"objectives": ["seconds", "loss"]}, {"set": {METRIC: "loss"}}]
)
def test_the_objective_picks_the_checkpoint(lowres, sweep, training, options):
    training.scores = lambda spec, update: {"loss": 3.57 if update == 200 else 4.28}
    assert lowres("study", sweep(trials=1, **options), "--json").json["best"]["values"][-1] == 3.57


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objectives": "loss", "set": {METRIC: "bleu"}}, "the objective is loss, but the recipe picks checkpoints by"),
        ({"space": {METRIC: ["bleu", "loss"]}}, f"take {METRIC} out of the space"),
        ({"objectives": "loss", "space": {"subwords.size": [400, 600]}}, "across vocabularies"),
        ({"pruner": {"metric": "loss"}, "space": {"subwords.kind": ["bpe", "char"]}}, "across vocabularies"),
        ({"pruner": {"grace_updates": 501}}, "lower it to 400 or less"),
        ({"pruner": {"kind": "halving", "grace_updates": 401}}, "lower it to 400 or less"),
    ],
)
def test_a_measure_that_cannot_rank_or_prune_is_refused(lowres, sweep, workspace, options, message, flags):
    assert message in lowres("study", sweep(**options), *flags).error
    assert not workspace.studies.exists()


def test_losses_of_different_sizes_are_not_set_side_by_side(lowres, sweep):
    path = sweep(objectives="loss", sizes=[100, 200], trials=1)
    assert "loss" not in lowres("study", path).out.rpartition("best setting")[2]
    assert "losses cannot be compared" in lowres("plot", "size", path).error


@pytest.mark.parametrize(
    "options",
    [{}, {"finalists": 2}, {"objectives": ["bleu", "parameters"]}, {"space": None, "steps": [{DROPOUT: [0.3]}]}],
)
def test_a_collapsed_trial_is_marked_and_loses_to_a_healthy_one(lowres, sweep, training, options):
    training.scores = lambda spec, _: {"length_ratio": 0.04} if spec.recipe.regularization.dropout else {}
    path = sweep(**{"space": {DROPOUT: [0, 0.3]}, "trials": 2} | options)
    study = lowres("study", path, "--json").json
    (collapsed,) = (trial for trial in study["trials"] if trial["collapsed"])
    assert collapsed["value"] > study["best"]["value"] and collapsed["number"] not in study["pareto"]
    assert lowres("study", path).out.splitlines()[3].split()[:2] == [str(collapsed["number"]), "collapsed"]


def test_a_finalist_that_collapses_in_a_rerun_loses(lowres, sweep, training):
    unstable = lambda spec: spec.seed == 2 and spec.recipe.regularization.dropout  # noqa: E731
    training.scores = lambda spec, _: {"length_ratio": 0.04} if unstable(spec) else {}
    study = lowres("study", sweep(space={DROPOUT: [0, 0.3]}, trials=2, finalists=2), "--json").json
    assert study["best"]["params"] == {DROPOUT: 0} and study["finalists"][1]["collapsed"]


def test_pruning_keeps_the_importances_in_their_true_order(lowres, sweep, training):
    training.score = lambda spec: 20 + 8 * spec.recipe.flat()[DROPOUT] + 2 * spec.recipe.flat()[SMOOTHING]
    free = {"low": 0, "high": 0.5}
    study = lowres("study", sweep(space={DROPOUT: free, SMOOTHING: free}, sampler="random", trials=40), "--json").json
    assert states(study).count("PRUNED") > 10
    assert study["importances"][DROPOUT] > 0.7


def test_an_effect_is_not_mistaken_for_that_of_the_settings_that_it_came_with(lowres, sweep, training, workspace):
    training.score = lambda spec: 10 + 10 * (spec.recipe.model.kind == "rnn") + 10 * spec.recipe.flat()[SMOOTHING]
    kind, decay = "model.kind", "train.weight_decay"
    points = [("rnn", 0, 0), ("rnn", 0, 0.1), ("transformer", 0, 0), ("transformer", 0.1, 0), ("transformer", 0.1, 0.1)]
    enqueue = [dict(zip((kind, SMOOTHING, decay), point, strict=True)) for point in points]
    path = sweep(space={kind: ["transformer", "rnn"], SMOOTHING: [0, 0.1], decay: [0, 0.1]}, enqueue=enqueue, trials=5)
    lowres("study", path)
    design = load_design(load_sweep(path))
    (chart,) = effects_topic(design, find_studies(workspace, design, None, None)[0]).charts
    from matplotlib.figure import Figure

    chart.draw(figure := Figure())
    (panel,) = (axes for axes in figure.axes if "smoothing" in axes.get_title())
    without, smoothed = panel.lines[0].get_ydata()
    assert smoothed - without == pytest.approx(1)  # the plain means are 16.7 and 11


@pytest.mark.parametrize("seed", range(5))
def test_adjusted_scores_are_the_true_effect_plus_a_constant(seed):
    draw = random.Random(seed)
    effects = {"rate": lambda x: -9 * (x - 0.4) ** 2, "kind": {"a": 0, "b": 5}.get, "heads": {1: 0, 2: 3, 4: 1}.get}
    points = []
    for _ in range(30):
        rate = draw.random()
        kind = "a" if draw.random() < rate else "b"
        points.append({"rate": rate, "kind": kind} | ({"heads": draw.choice([1, 2, 4])} if kind == "a" else {}))
    scores = [sum(effects[key](value) for key, value in point.items()) for point in points]
    for key in ("rate", "heads"):
        rest = [score - effects[key](value) for value, score in adjusted_scores(points, scores, key)]
        assert rest == pytest.approx([rest[0]] * len(rest))
    means = dict(adjusted_scores(points, scores, "kind"))
    heads = [effects["heads"](point["heads"]) for point in points if "heads" in point]
    assert means["b"] - means["a"] == pytest.approx(5 - sum(heads) / len(heads))


def test_settings_that_always_changed_together_get_no_effect():
    assert adjusted_scores([{"a": 0, "b": 0}, {"a": 1, "b": 1}] * 3, [1, 2] * 3, "a") is None


@pytest.mark.parametrize("kind", ["halving", "hyperband"])
def test_halving_and_hyperband_prune_as_optunas_do_where_nothing_is_enqueued(kind):
    def ends(pruner):
        draw, found = random.Random(0), []
        study = optuna.create_study(study_name="same", pruner=pruner, sampler=optuna.samplers.RandomSampler())
        for _ in range(40):
            trial, level = study.ask(), draw.random()
            for update, noise in enumerate([draw.random() / 3 for _ in range(8)], 1):
                trial.report(round(level + noise, 1), update)
                if trial.should_prune():
                    break
            study.tell(trial, state=TrialState.PRUNED)
            found.append(update)
        return found

    ours = make_pruner(PrunerSettings(kind=kind, grace_updates=1), TrainSettings(max_updates=9), lambda trial: False)
    theirs = SuccessiveHalvingPruner(1, 2) if kind == "halving" else HyperbandPruner(1, 9, 2)
    assert (found := ends(ours)) == ends(theirs) and len(set(found)) > 2


@pytest.mark.parametrize("kind", ["forecast", "median", "halving", "hyperband"])
def test_a_hopeless_trial_is_pruned_after_good_enqueued_ones_even_if_its_worker_dies(
    lowres, sweep, training, monkeypatch, kind
):
    training.score = lambda spec: 30 if spec.recipe.regularization.dropout < 0.4 else 0.1
    enqueue = [{DROPOUT: rate} for rate in (0, 0.1, 0.2, 0.3)]
    path = sweep(space={DROPOUT: RATE}, enqueue=enqueue, trials=5, pruner={"kind": kind, "grace_updates": 100})
    lowres("study", path, "--trials", 4)

    def die(*_, **__):
        raise Interrupted(15)

    with monkeypatch.context() as patch:
        patch.setattr(Study, "finish", die)
        assert lowres("study", path).status == 143
    trained = list(training.trained)
    assert states(lowres("study", path, "--json").json)[4] == "PRUNED" and training.trained == trained


def test_the_answer_is_sorted_and_fits_the_terminal(lowres, sweep, monkeypatch):
    path = sweep(pruner="none", space={DROPOUT: RATE, SMOOTHING: RATE, "regularization.attention_dropout": RATE})
    assert "trial 2 (2 of 6 ended" in lowres("study", path).err
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    first, second, _ = lowres("study", path).out.partition("\n")[2].split("\n\n")
    assert max(map(len, [*first.splitlines(), *second.splitlines()])) <= 60 and "attention_dropout" in second
    scores = [float(line.split()[2]) for line in first.splitlines()[1:]]
    assert len(scores) == 6 and scores == sorted(scores, reverse=True)


def test_neither_importing_nor_running_a_study_changes_optunas_log_level(lowres, sweep, caplog):
    assert optuna.logging.get_verbosity() == logging.INFO
    optuna.logging.get_logger("optuna").addHandler(caplog.handler)
    try:
        assert lowres("study", sweep(trials=2)).status == 0
    finally:
        optuna.logging.get_logger("optuna").removeHandler(caplog.handler)
    assert optuna.logging.get_verbosity() == logging.INFO and {each.name for each in caplog.records} <= {"lowres"}
