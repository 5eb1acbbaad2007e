"""The real W&B client against a stand-in for its server: logins, resumed runs, and servers that fail."""

# ruff: noqa: F401, F811  (imported fixtures)
import os
import shlex
import shutil
import signal
import sys

import pytest
import wandb
from study_support import wait_until
from training.test_training import request, train
from wandb_support import KEY, logged_out, offline_runs, server, wandb_command

from lowres.core.errors import Interrupted, RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.client import wandb_mode
from lowres.reports.dashboards.wandb.connection import Connection
from lowres.reports.dashboards.wandb.media import log_tables
from lowres.reports.dashboards.wandb.observer import WandbObserver
from lowres.reports.dashboards.wandb.results import log_summary
from lowres.reports.dashboards.wandb.session import session
from lowres.store.runs import run_folder

VALIDATED = [4, 8, 12]
LOSS_READ = [3, 4, 6, 8, 9, 10, 12]


def command(**fields):
    """Each command makes a runtime of its own."""
    return Runtime(device="cpu", precision="fp32", observer=WandbObserver(), **fields)


def prune(workspace, **fields):
    with pytest.raises(RunPruned):
        train(workspace, runtime=command(**fields), should_prune=lambda point: True)


def summarize(workspace, runtime, group="ladder"):
    log_summary(workspace, runtime, group, {"title": group}, {})


def assert_whole(run):
    assert (run.updates("valid/bleu"), run.updates("train/loss")) == (VALIDATED, LOSS_READ)
    assert (run.summary["state"], run.fields["tags"], run.exit_code) == ("finished", ["finished"], 0)


def follow_remedy(errors):
    wandb_command(*shlex.split(errors.partition("to upload, run: wandb ")[2].splitlines()[0]))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "2")
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "3")
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")


def test_wandbs_own_login_and_mode_decide_where_runs_go(logged_out, workspace, monkeypatch, capsys):
    def said(group):
        summarize(workspace, command(), group)
        return capsys.readouterr().err

    assert said("logged-out") == f"W&B: offline, in {workspace.root / 'wandb'}, without corpus text\n"
    assert not logged_out.requests
    wandb_command("login", "--host", logged_out.url, KEY)
    monkeypatch.delenv("WANDB_BASE_URL")
    with session() as settings:  # before anything is sent
        assert settings.base_url == logged_out.url
    (line,) = said("logged-in").splitlines()
    assert line.startswith(f"W&B: online at {logged_out.url}, project lowres, without corpus text")
    assert [run.summary["title"] for run in logged_out.runs.values()] == ["logged-in"]
    logged_out.requests.clear()
    wandb_command("offline")
    assert said("offline").startswith("W&B: offline") and len(offline_runs(workspace)) == 2
    wandb_command("disabled")
    assert said("disabled") == "" and len(offline_runs(workspace)) == 2
    assert not logged_out.requests


def test_asking_for_online_without_a_usable_login_never_prompts(logged_out, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "online")
    assert wandb_mode() == "offline" and capsys.readouterr().err == ""
    monkeypatch.setenv("WANDB_API_KEY", "too short")
    assert wandb_mode() == "offline" and "WANDB_API_KEY invalid" in capsys.readouterr().err


def test_the_system_monitor_follows_wandbs_setting_and_is_off_offline(server, workspace, monkeypatch):
    wandb.setup()
    run = Connection(workspace, command()).open("online", "never")
    run.finish()
    assert run.settings.x_disable_stats and not run.offline
    asked = []  # no run starts with the monitor on
    monkeypatch.setattr(wandb, "init", lambda settings, **_: asked.append(settings.x_disable_stats))
    wandb.setup().settings.x_disable_stats = False
    Connection(workspace, command()).open("online", "never")
    wandb.setup().settings.mode = "offline"
    Connection(workspace, command()).open("offline", "never")
    assert asked == [False, True]


@pytest.mark.parametrize("asked", [False, True])
def test_corpus_text_is_sent_and_stored_only_on_request(asked, server, workspace, monkeypatch):
    monkeypatch.setenv("LOWRES_WANDB_TEXT", str(int(asked)))
    result = train(workspace, runtime=command()).result
    run = server.runs[result.id]
    assert_whole(run)
    sentences = [side.encode() for pair in request(workspace).subset.corpus.read("valid") for side in pair]
    stored = b"".join(path.read_bytes() for path in workspace.root.glob("wandb/**/*") if path.is_file())
    for content in (b"".join(server.requests), stored):
        assert any(sentence in content for sentence in sentences) == (b"\x89PNG" in content) == asked


def test_a_resumed_run_keeps_its_group_loses_its_tag_and_logs_each_update_once(server, workspace):
    prune(workspace, wandb_group="first")
    (run,) = server.runs.values()
    assert (run.summary["state"], run.fields["tags"], run.exit_code) == ("pruned", ["pruned"], 0)

    def second_ctrl_c(point):  # at update 8, with the checkpoint at 6
        raise Interrupted(signal.SIGINT)

    with pytest.raises(Interrupted):
        train(workspace, runtime=command(), should_prune=second_ctrl_c)
    assert (run.fields["tags"], run.exit_code, run.updates("valid/bleu")) == (["interrupted"], 1, [4, 8])
    assert train(workspace, runtime=command(wandb_group="second")).resumed_from == 6
    assert_whole(run)
    assert run.fields["groupName"] == "first" and len(server.runs) == 1


def test_a_run_begun_offline_is_whole_after_a_sync(server, workspace, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    prune(workspace)
    monkeypatch.delenv("WANDB_MODE")
    result = train(workspace, runtime=command()).result
    assert not server.runs
    follow_remedy(capsys.readouterr().err)
    assert_whole(server.runs[result.id])


def test_a_run_trained_again_leaves_the_first_as_it_was(server, workspace):
    run_id = train(workspace, runtime=command()).result.id
    shutil.rmtree(run_folder(workspace, run_id).path)
    train(workspace, runtime=command())
    shutil.rmtree(workspace.root)  # as on another machine
    train(workspace, runtime=command())
    assert len(server.runs) == 3 and run_id in server.runs
    for run in server.runs.values():
        assert_whole(run)
        assert run.config["run"] == run_id


def test_a_run_deleted_in_wandb_goes_on_under_another_id_with_its_validations(server, impatient, workspace, capsys):
    prune(workspace)
    server.delete(request(workspace).id)
    result = train(workspace, runtime=command()).result
    (run,) = server.runs.values()
    assert run.id.startswith(f"{result.id}-") and run.updates("valid/bleu") == VALIDATED
    assert "warning: W&B" not in capsys.readouterr().err and not offline_runs(workspace)


@pytest.mark.parametrize("failure", [401, 503, "hangs"])
def test_a_failing_server_is_tried_once_and_a_sync_delivers_the_runs(failure, server, impatient, workspace, capsys):
    server.failure, server.hangs = (None, True) if failure == "hangs" else (failure, False)
    runtime = command()
    summarize(workspace, runtime, "first")
    asked = len(server.requests)
    summarize(workspace, runtime, "second")
    errors = capsys.readouterr().err
    assert 0 < asked == len(server.requests) and errors.count("warning") == 1
    assert len(offline_runs(workspace)) == 2 and not list(workspace.root.glob("wandb/run-*"))
    server.failure, server.hangs = None, False
    summarize(workspace, command(), "next command")
    assert len(server.runs) == 1
    if failure == 503:
        follow_remedy(errors)
        assert {run.summary["title"] for run in server.runs.values()} == {"first", "second", "next command"}


@pytest.mark.parametrize("failure", [{"failure": 503}, {"stream_failure": 403}], ids=["dies", "refuses data"])
def test_a_server_that_fails_during_a_run_loses_none_of_it(failure, server, impatient, workspace, capsys):
    def fail(point):
        if "failure" in failure:  # so that a part has arrived
            wait_until(lambda: any(run.history for run in server.runs.values()))
        vars(server).update(failure)

    result = train(workspace, runtime=command(), should_prune=fail).result
    run = server.runs[result.id]
    assert run.exit_code is None
    server.failure = server.stream_failure = None
    follow_remedy(capsys.readouterr().err)
    assert_whole(run)


def test_a_summary_that_could_not_start_is_sent_by_the_next_command(server, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("wandb.sdk.wandb_run.Run._set_run_obj", None)  # fails after the run's folder is made
        summarize(workspace, command())
    server.runs.clear()
    for _ in range(2):
        summarize(workspace, command())
    assert [run.summary["title"] for run in server.runs.values()] == ["ladder"]
    assert len(list(workspace.root.glob("wandb/*run-*"))) == 1


def test_a_call_leaves_the_process_as_it_was_and_the_next_reads_the_settings_afresh(server, workspace, monkeypatch):
    monkeypatch.delenv("WANDB_SILENT")
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc123")
    monkeypatch.setenv("WANDB_RUN_ID", "agents")
    monkeypatch.setenv("WANDB_SERVICE", "2-1-unix-/of/a/parent/on/another/node")
    before = dict(os.environ), sys.exit, sys.excepthook
    summarize(workspace, command())
    assert (dict(os.environ), sys.exit, sys.excepthook) == before
    monkeypatch.setenv("WANDB_PROJECT", "second")
    summarize(workspace, command())
    assert [run.fields["project"] for run in server.runs.values()] == ["lowres", "second"]
    assert "agents" not in server.runs and not any("sweep" in run.fields for run in server.runs.values())


def test_a_run_of_the_users_own_stays_open_and_apart(server, workspace, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc123")  # as in a function that `wandb.agent` calls
    mine = wandb.init(config={"mine": 1})
    variables, runtime = dict(os.environ), command()
    runtime.observer.before_workers(workspace, runtime)
    assert_whole(server.runs[train(workspace, runtime=runtime).result.id])
    answer = server.answer  # only our next run is refused; a refusal would end the user's upload too
    monkeypatch.setattr(server, "answer", lambda path, body: (401, {}) if b"Resume" in body else answer(path, body))
    summarize(workspace, runtime)
    assert len(offline_runs(workspace)) == 1
    assert (wandb.run, dict(os.environ), wandb.setup().settings.sweep_id) == (mine, variables, "abc123")
    assert server.runs[mine.id].exit_code is None
    wandb.log({"after": 2})
    mine.finish()
    assert [[key for key in row if key[0] != "_"] for row in server.runs[mine.id].history] == [["after"]]


def test_going_offline_holds_in_a_session_that_the_user_began_online(server, workspace, monkeypatch):
    wandb.setup()
    monkeypatch.setenv("WANDB_MODE", "offline")
    summarize(workspace, command())
    assert len(offline_runs(workspace)) == 1 and not server.requests


def test_a_summary_keeps_its_tables_if_the_server_fails_as_they_are_logged(
    server, impatient, workspace, monkeypatch, capsys
):
    def fail_first(*arguments):
        server.failure = 401
        log_tables(*arguments)

    monkeypatch.setattr("lowres.reports.dashboards.wandb.results.log_tables", fail_first)
    log_summary(workspace, command(), "ladder", {}, {"cells": [{"mean": 1.5}]})
    server.failure, errors = None, capsys.readouterr().err
    assert errors.count("warning") == 1
    follow_remedy(errors)
    assert [run.table("cells") for run in server.runs.values()] == [[{"mean": 1.5}]]
