"""`train --minutes`, `auto` and `--dry-run`. Speeds are given, since a test must not depend on the machine's."""

from types import SimpleNamespace

import pytest
from run_support import SETTINGS, store

import lowres as api
from lowres.api.asked_recipe import AskedRecipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.minutes import fit_study
from lowres.experiments.sweep import load_sweep
from lowres.experiments.workers.launch import Launch
from lowres.runs.budgets import fitting
from lowres.store.runs import run_ids
from lowres.training import timing

SMALL = {key: value for key, value in SETTINGS.items() if key not in ("train.max_updates", "train.validate_every")}
WORDS = [f"{key}={value}" for key, value in SMALL.items()]


@pytest.fixture
def machine(workspace, monkeypatch):
    """Its updates take `update` seconds, and the first timing ends `set_up` seconds after the command's start."""
    store(workspace)
    state = SimpleNamespace(update=2.0, set_up=0, timed=[])

    def seconds_per_update(data, runtime, seconds):
        state.timed.append(data.recipe)
        return state.update

    monkeypatch.setattr(timing, "seconds_per_update", seconds_per_update)
    monkeypatch.setattr("lowres.api.train.time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=lambda: state.set_up))
    return state


def test_the_fit_counts_the_set_up_and_is_printed_and_kept_for_the_same_command(lowres, machine):
    command = ["train", "tiny", "--corpus", "mine", "--minutes", 2, *WORDS, "--json"]
    machine.set_up = 60
    first = lowres(*command)
    assert 25 <= first.json["updates"] <= 29
    machine.update = 0.5
    again = lowres(*command).json
    assert (again["run"], again["cached"], len(machine.timed)) == (first.json["run"], True, 1)
    assert lowres(*command, "--seed", 2, "--dry-run").json["settings"]["train.max_updates"] == first.json["updates"]
    printed = first.err.partition("fitted recipe: ")[2].splitlines()[0].split()
    assert lowres("train", "tiny", "--corpus", "mine", *WORDS, *printed, "--json").json["run"] == first.json["run"]


def test_a_budget_too_small_says_what_would_do(lowres, machine, workspace):
    command = ["train", "auto", "--corpus", "mine", *WORDS, "--minutes"]
    machine.set_up = 30
    refused = lowres(*command, 0.5)
    assert "--minutes 0.5 is too little" in refused.error
    assert not run_ids(workspace) and not workspace.budgets.exists()
    assert lowres(*command, refused.err.split()[-1]).status == 0


def test_a_machine_far_slower_than_expected_gets_a_smaller_network(machine, workspace):
    machine.update = 100
    with pytest.raises(api.InputError, match="too little"):
        api.train("auto", corpus="mine", minutes=30, workspace=workspace.root)
    assert [recipe.model.width for recipe in machine.timed] == [128, 64]


def test_autos_rates_follow_the_measured_speed_and_not_the_expected(machine, workspace):
    machine.update = 30  # some 30 updates, each one epoch of this corpus
    asked = AskedRecipe.of("auto", {}, (), 15, 0)
    recipe = asked.fitted(workspace, select_subset(prepared_corpus(workspace, "mine"), "full"), Runtime())
    assert 20 <= recipe.train.max_updates <= 30
    assert (machine.timed[0].regularization.dropout, recipe.regularization.dropout) == (0.2, 0.1)


def test_timing_trains_real_updates_and_counts_the_making_of_batches(workspace, monkeypatch):
    store(workspace)
    ticks = iter(range(10**6))
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    recipe = api.load_recipe("tiny", SETTINGS | {"train.max_updates": 100, "train.accumulation": 2})
    data = api.TranslationDataModule.from_corpus(recipe, "mine", workspace=workspace.root)
    assert 2 < timing.seconds_per_update(data, Runtime(), seconds=10) <= 4  # a tick for each batch, and for the pool
    assert next(ticks) == 5 * 2 * 2 + 2


def test_auto_with_its_own_minutes_needs_no_timing_and_never_sees_the_test_set(lowres, machine, workspace):
    store(workspace, "other", test=[("ganz andere und sehr viel längere Sätze " * 9, "x")])
    costs = [
        api.train("auto:0.01", corpus=name, settings=SMALL, dry_run=True, workspace=workspace.root)
        for name in ("mine", "other")
    ]
    run = lowres("train", "auto:0.01", "--corpus", "mine", *WORDS, "--json").json
    assert costs[0].id == costs[1].id == run["run"] and not machine.timed
    assert run["updates"] == costs[0].recipe.train.max_updates and not costs[0].finished
    assert lowres("train", run["run"], "--dry-run").out == f"run {run['run']} has finished\n"


def test_auto_allows_for_the_cost_of_ones_own_settings_and_prints_a_whole_recipe(lowres, machine):
    def dry_run(*recipe):
        return lowres("train", *recipe, "--corpus", "mine", "--dry-run", "--json")

    plain, free = dry_run("auto:3"), dry_run("auto:3", "regularization.dropout=0.35")
    costly = dry_run("auto:3", "model.layers=12", "regularization.dropout=0.35")
    assert free.json["settings"] == plain.json["settings"] | {"regularization.dropout": 0.35}
    assert costly.json["settings"]["train.max_updates"] < plain.json["settings"]["train.max_updates"] / 3
    assert costly.json["elapsed_seconds"] == pytest.approx(plain.json["elapsed_seconds"], rel=0.4)
    printed = costly.err.partition("fitted recipe: ")[2].splitlines()[0].split()
    assert dry_run(*printed).json["run"] == costly.json["run"] is not None


@pytest.mark.parametrize("more", [["lowres-5k"], ["auto"], ["auto", "--minutes", 60], ["luong", "--minutes", 60]])
def test_a_dry_run_needs_no_corpus_and_writes_nothing(lowres, workspace, more):
    before = sorted(workspace.root.rglob("*"))
    cost = lowres("train", *more, "--corpus", "iwslt14-de-en", "--size", "5k", "--dry-run", "--json").json
    least, most = cost["elapsed_seconds"]
    assert cost["run"] is None and 0 < least <= most and sorted(workspace.root.rglob("*")) == before
    assert 60 not in more or most == pytest.approx(3600, rel=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train auto --corpus mine --minutes 0", "must be above 0"),
        ("train auto --corpus mine --minutes nan", "must be above 0"),
        ("train auto:soon --corpus mine", "as in auto:30"),
        ("train auto:0.001 --corpus mine", "too little"),
        ("train auto:5 --corpus mine train.max_updates=9", "by its minutes"),
        ("train auto:5 --corpus mine model.kind=rnn", "time an RNN with auto --minutes"),
        ("train auto:0.05 --corpus mine model.width=4096", "updates of your settings"),
        ("train auto:5 --corpus mine --minutes 5", "has its own budget"),
        ("train tiny --corpus mine --minutes 5 train.max_updates=9", "leave out one of them"),
        ("train tiny --corpus mine --minutes 5 transfer.parent_corpus=mine", "trains another run first"),
        ("train tiny --corpus mine --minutes 5 --processes 2", "times one process"),
        ("train auto --corpus mine regularization.droput=0.1", "did you mean"),
        ("train auto:5 --corpus mine transfer.back_translation=9", "start from lowres-5k-back"),
        ("train auto --corpus mine --minutes 5 transfer.helpers=mine", "cannot allow for transfer.helpers"),
        ("show auto", "depends on a corpus"),
        ("verdict auto --corpus mine --try regularization.dropout=0.1", "depends on a corpus"),
    ],
)
def test_bad_budgets_are_refused_before_any_timing(lowres, machine, arguments, message):
    refused = lowres(*arguments.split())
    assert message in refused.error and not machine.timed


def test_a_file_named_auto_is_still_a_recipe(lowres, machine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "auto.toml").write_text('extends = "tiny"')
    cost = lowres("train", "auto", "--corpus", "mine", "--dry-run", "--json").json
    assert cost["settings"] == api.load_recipe("tiny").flat()


def sweep(recipe, **study):
    space = {"regularization.dropout": [0.0, 0.25]}
    section = {"space": space, "sampler": "grid", "finalists": 0, "pruner": "none"} | study
    return {"corpus": "mine", "recipe": recipe, "set": SMALL | {"train.max_updates": 9999}, "study": section}


def test_a_study_shares_its_minutes_among_its_runs_and_keeps_what_it_searches(machine, workspace, monkeypatch):
    monkeypatch.setattr("lowres.api.study.time", SimpleNamespace(monotonic=lambda: 5))
    first = api.study(sweep("auto"), minutes=2, workspace=workspace.root)
    assert sorted(first.trials["regularization.dropout"]) == [0, 0.25] and first.best.recipe.model.width == 16
    assert 0.75 * 120 < machine.update * first.trials["updates"].sum() <= 120
    machine.update, fitted = 0.5, first.call.options["settings"]
    for same in ({"minutes": 2}, {"settings": fitted}):
        again = api.study(sweep("auto"), dry_run=True, workspace=workspace.root, **same)
        assert again.names == first.names and again.estimates[0].finished == 2


def test_a_study_keeps_its_fit_on_a_machine_with_other_cores(machine, workspace, monkeypatch):
    design, fits = load_design(load_sweep(sweep("tiny"))), []
    for cores in (1, 8):
        for module in ("local", "resources"):
            monkeypatch.setattr(f"lowres.experiments.workers.{module}.usable_cores", lambda cores=cores: cores)
        fits.append(fit_study(workspace, design, ["full"], None, 9, 0, Runtime(), Launch(workers=2), dry_run=False))
    assert fits[0] == fits[1] and len(machine.timed) == 1


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        (sweep("auto", sizes=[20, 40]), {}, "one corpus and one size"),
        (sweep("auto"), {"sizes": 20}, "fitted to the sweep's 40 pairs"),
        (sweep("auto"), {"corpus": "iwslt14-de-en"}, "`lowres prepare` it first"),
        (sweep("tiny"), {"minutes": 5, "slurm": True}, "not Slurm's"),
        (sweep("tiny", space={"train.max_updates": [5, 9]}), {"minutes": 5}, "leave out one of them"),
        (sweep("tiny", space={"transfer.back_translation": [0, 9]}), {"minutes": 5}, "trains another run first"),
        (sweep("tiny"), {"minutes": 0.01}, "in each of 2 runs"),
    ],
)
def test_a_study_that_cannot_be_fitted_is_refused(machine, workspace, written, options, message):
    with pytest.raises(api.InputError, match=message):
        api.study(written, dry_run=True, workspace=workspace.root, **options)
