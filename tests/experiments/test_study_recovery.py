"""A study goes on after whatever happens to a trial, a worker or its journal."""

# ruff: noqa: F401, F811  (imported fixtures)

import errno
import gc
import os
import signal
from pathlib import Path

import pytest
from optuna.trial import TrialState
from study_support import DROPOUT, SMALLEST, in_process, raising, states, sweep, training

from lowres.core.errors import Interrupted, RunFailed, RunPruned
from lowres.core.failures import SurroundingsFailed
from lowres.experiments.studies.attempts import MAX_DEATHS
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.plan import plan_studies
from lowres.experiments.studies.study import Study
from lowres.experiments.sweep import load_sweep
from lowres.store.studies import list_studies


def open_study(workspace, path):
    return Study(plan_studies(workspace, load_design(load_sweep(path)))[0])


def test_a_stopped_trial_goes_on_under_its_own_number(lowres, sweep, training, workspace):
    training.before_validation = raising(Interrupted(signal.SIGTERM), lambda *_: len(training.trained) == 7)
    assert lowres("study", sweep(trials=3)).status == 143
    assert list_studies(workspace)[0].counts == {"complete": 1, "interrupted": 1}
    training.before_validation = lambda *_: None
    assert states(lowres("study", sweep(trials=3), "--json").json) == ["COMPLETE"] * 3
    assert len(training.trained) == len(set(training.trained)) == 15


def test_a_held_trial_is_not_handed_out_again_but_a_dropped_one_is(sweep, workspace):
    first, second = (open_study(workspace, sweep(trials=2)) for _ in range(2))
    with first.claim() as held:
        with second.claim() as other, first.claim() as beyond_the_total:
            assert (held.number, other.number, beyond_the_total) == (0, 1, None)
            assert list_studies(workspace)[0].counts == {"running": 2}
        with first.claim() as dropped:
            assert (dropped.number, dropped.params) == (1, other.params)
    assert not first.is_searched()


def test_a_greedy_step_waits_for_its_running_trials(sweep, workspace):
    steps = [{DROPOUT: [0.1]}, {"model.heads": [1, 4]}]
    study = open_study(workspace, sweep(space=None, steps=steps))
    with study.claim() as base, study.claim() as candidate, study.claim() as of_next_step:
        assert (base.params, candidate.params, of_next_step) == ({}, {DROPOUT: 0.1}, None)


def test_a_full_disk_stops_the_study_and_costs_no_trial(lowres, sweep, training):
    failure = RunFailed("it could not be saved (No space left on device)")
    failure.__cause__ = OSError(errno.ENOSPC, "No space left on device")
    training.before_validation = raising(failure, lambda *_: len(training.trained) >= 7)
    stopped = lowres("study", sweep(trials=3))
    assert stopped.status == 1 and "No space left" in stopped.err
    training.before_validation = lambda *_: None
    assert states(lowres("study", sweep(trials=3), "--json").json) == ["COMPLETE"] * 3


def test_a_run_that_keeps_killing_its_worker_fails_alone(lowres, sweep, training):
    path = sweep(space={DROPOUT: [0, 0.1]}, trials=2, enqueue=[{}])
    for _ in range(MAX_DEATHS):
        if (child := os.fork()) == 0:
            training.before_validation = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            try:
                lowres("study", path)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    study = lowres("study", path, "--json").json
    assert states(study) == ["FAIL", "COMPLETE"]
    assert "killed 5 times" in study["trials"][0]["message"]


def test_a_finalist_whose_rerun_fails_does_not_win(lowres, sweep, training):
    unstable = lambda spec, update: spec.seed == 2 and spec.recipe.regularization.dropout == 0.3  # noqa: E731
    training.before_validation = raising(RunFailed("the loss is nan"), unstable)
    study = lowres("study", sweep(space={DROPOUT: [0.2, 0.3]}, sampler="grid", finalists=2), "--json").json
    assert study["best"]["params"] == {DROPOUT: 0.2}
    assert study["finalists"][1]["values"] == [None, pytest.approx(29)]


def test_a_rerun_that_failed_is_tried_again_by_the_next_command_and_can_win(lowres, sweep, training):
    crowded = lambda spec, update: spec.seed == 2 and spec.recipe.regularization.dropout == 0.3  # noqa: E731
    training.before_validation = raising(RunFailed("out of memory"), crowded)
    path = sweep(space={DROPOUT: [0.2, 0.3]}, sampler="grid", finalists=2)
    assert lowres("study", path, "--json").json["best"]["params"] == {DROPOUT: 0.2}
    training.before_validation = lambda *_: None
    assert lowres("study", path, "--json").json["best"]["params"] == {DROPOUT: 0.3}
    assert len(training.trained) == len(set(training.trained)) == 8 * 5


@pytest.mark.parametrize("error", [RunFailed("out of memory"), ZeroDivisionError("a bug")])
def test_a_trial_that_may_have_failed_for_its_surroundings_is_tried_again_in_its_place(lowres, sweep, training, error):
    training.before_validation = raising(
        error, lambda spec, update: spec.recipe.flat()[DROPOUT] == 0.3 and update > 200
    )
    path = sweep(space={DROPOUT: [0, 0.1, 0.3]}, trials=3, enqueue=[{DROPOUT: 0.3}])
    for _ in range(2):
        done = lowres("study", path, "--json")
        assert states(done.json) == ["FAIL", "COMPLETE", "COMPLETE"] and "tries the failed trials again" in done.err
        assert str(error) in done.json["trials"][0]["message"]
    training.before_validation = lambda *_: None
    study = lowres("study", path, "--json").json
    assert (states(study), study["best"]["number"], study["best"]["message"]) == (["COMPLETE"] * 3, 0, "")
    assert len(training.trained) == 3 * 5


def test_a_greedy_search_follows_a_retried_trial_that_wins_its_step(lowres, sweep, training):
    steps = [{DROPOUT: [0.3]}, {"regularization.label_smoothing": [0.1]}]
    path = sweep(space=None, trials=None, finalists=None, steps=steps)
    training.before_validation = raising(RunFailed("out of memory"), lambda spec, _: spec.recipe.flat()[DROPOUT])
    assert lowres("study", path, "--json").json["best"]["value"] == pytest.approx(18)
    training.before_validation = lambda *_: None
    assert lowres("study", path, "--json").json["best"]["value"] == pytest.approx(30)


@pytest.mark.parametrize("error", [SurroundingsFailed("another process fills the GPU"), RuntimeError("GPU is lost")])
def test_an_error_that_meets_every_trial_stops_the_study_and_costs_none(lowres, sweep, training, error):
    training.before_validation = raising(error, lambda *_: True)
    stopped = lowres("study", sweep())
    assert stopped.status == 1 and str(error) in stopped.err and "trial 3" not in stopped.err
    training.before_validation = lambda *_: None
    assert lowres("study", sweep(), "--json").json["trials"] == lowres("study", sweep("calm"), "--json").json["trials"]


@pytest.mark.parametrize("options", [{}, {"pruner": "none"}, {"objectives": ["bleu", "seconds"]}])
def test_a_trial_stopped_from_outside_is_pruned_and_the_study_goes_on(lowres, sweep, training, options):
    training.before_validation = raising(
        RunPruned(), lambda spec, update: spec.recipe.flat()[DROPOUT] and update == 300
    )
    study = lowres(
        "study", sweep(space={DROPOUT: [0, 0.3]}, trials=2, enqueue=[{DROPOUT: 0.3}], **options), "--json"
    ).json
    assert (states(study), study["trials"][0]["updates"]) == (["PRUNED", "COMPLETE"], 200)


def test_a_rerun_stopped_from_outside_is_left_to_the_next_command(lowres, sweep, training):
    training.before_validation = raising(RunPruned(), lambda spec, _: spec.seed == 2)
    path = sweep(space={DROPOUT: [0.3]}, trials=1, finalists=1)
    assert lowres("study", path, "--json").json["finalists"][0]["values"] == [None, pytest.approx(29)]
    training.before_validation = lambda *_: None
    assert lowres("study", path, "--json").json["finalists"][0]["mean"] == pytest.approx(29)


def test_an_explicit_precision_is_not_answered_with_trials_of_another(lowres, sweep, training):
    assert lowres("study", sweep(trials=1), "--precision", "fp32").status == 0
    for name in ("search", "other"):
        assert "trained in fp32, not bf16" in lowres("study", sweep(name, trials=1), "--precision", "bf16").error
    assert states(lowres("study", sweep("other", trials=1), "--json").json) == ["COMPLETE"]


def test_a_point_is_proposed_once_and_while_others_can_end_their_trials(
    lowres, sweep, training, workspace, monkeypatch
):
    from lowres.experiments.studies.samplers import propose

    locked = []

    def watched(*arguments):
        locked.append(workspace.is_locked("study-search-generated-200"))
        return propose(*arguments)

    monkeypatch.setattr("lowres.experiments.studies.study.propose", watched)
    lowres("study", sweep(trials=3))
    assert locked == [False] * 3


def test_a_run_that_ends_is_not_pruned_because_another_worker_moved_the_median(lowres, sweep, training, workspace):
    path = sweep(space={DROPOUT: [0, 0.1]}, trials=2, enqueue=[{DROPOUT: 0.1}], pruner={"startup_trials": 1})

    def other_worker_ends_its_trial(spec, update):
        if update == 500:
            trial = other.live(held)
            trial.report(99, 400)
            other.finish(trial, TrialState.COMPLETE, [1.0], updates=500)

    other = open_study(workspace, path)
    training.before_validation = other_worker_ends_its_trial
    with other.claim() as held:
        study = lowres("study", path, "--json").json
    assert (states(study), study["best"]["number"]) == (["COMPLETE"] * 2, 1)


def test_a_study_whose_trials_all_fail_says_why_and_exits_1(lowres, sweep, training):
    training.before_validation = raising(RunFailed("out of memory"), lambda *_: True)
    done = lowres("study", sweep(trials=2))
    assert done.status == 1 and "no trial of search-generated-200 completed: out of memory" in done.err


def test_a_journal_cut_anywhere_is_mended_and_nothing_is_trained_twice(lowres, sweep, training, workspace):
    path = sweep(sampler="random", trials=4, pruner={"startup_trials": 1})
    whole = lowres("study", path, "--json").json
    journal = workspace.studies / whole["study"] / "journal.log"
    content, trained = journal.read_bytes(), list(training.trained)
    for length in range(1, len(content), len(content) // 30):
        journal.write_bytes(content[:length])
        assert lowres("study", path, "--json").json == whole
    assert training.trained == trained


def test_a_journal_torn_while_the_study_is_open_is_mended(sweep, workspace):
    study = open_study(workspace, sweep())
    with study.folder.journal.open("ab") as journal:
        journal.write(b'{"op_code":4,"wor')
    with study.claim():
        assert len(open_study(workspace, sweep()).trials()) == 1


def test_a_stale_lock_and_a_relative_workspace_hold_nothing_up(lowres, sweep, training, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOWRES_HOME", "sub/home")
    name = lowres("study", sweep(), "--trials", 1, "--json").json["study"]
    journal = Path("sub/home/studies") / name / "journal.log"
    journal.with_name("journal.log.lock").symlink_to(journal)  # as Optuna's own lock is left by a killed process
    assert len(lowres("study", sweep(), "--trials", 2, "--json").json["trials"]) == 2


def test_a_journal_damaged_in_the_middle_is_refused_and_kept(lowres, sweep, training, workspace):
    name = lowres("study", sweep(), "--trials", 1, "--json").json["study"]
    journal = workspace.studies / name / "journal.log"
    damaged = journal.read_bytes().replace(b"\n", b"", 1)
    journal.write_bytes(damaged)
    assert "is damaged before its end" in lowres("study", sweep()).error
    assert journal.read_bytes() == damaged


def test_diverging_and_impossible_trials_fail_alone_and_no_model_outlives_its_trial(lowres, sweep, in_process):
    from lowres.models.network import Network

    def live_networks():
        return sum(issubclass(type(each), Network) for each in gc.get_objects())

    space = {"train.learning_rate": [0.01, 1e-9, 1e12], "subwords.size": [10, 300]}
    good = {"train.learning_rate": 0.01, "subwords.size": 300}
    enqueue = [good | {"train.learning_rate": 1e12}, good | {"subwords.size": 10}, good]
    pruner = {"kind": "median", "metric": "chrf", "startup_trials": 1}
    path = sweep(set=SMALLEST, space=space, enqueue=enqueue, sampler="grid", pruner=pruner)
    gc.collect()
    before = live_networks()
    study = lowres("study", path, "--json").json
    assert live_networks() == before
    assert states(study)[:3] == ["FAIL", "FAIL", "COMPLETE"]
    assert sorted(states(study)[3:]) == ["FAIL", "FAIL", "PRUNED"]
    assert not any(trial["will_retry"] for trial in study["trials"])
    assert "loss" in study["trials"][0]["message"] and "subwords.size" in study["trials"][1]["message"]


def test_a_missing_gpu_costs_no_trial(lowres, sweep, in_process):
    path = sweep(set=SMALLEST, trials=1)
    assert "cuda:99" in lowres("study", path, "--device", "cuda:99").error
    assert states(lowres("study", path, "--json").json) == ["COMPLETE"]
