"""Studies against real servers. scripts/with-postgres and scripts/with-slurm start them."""

# ruff: noqa: F401, F811  (imported fixtures)

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import tomli_w
from study_support import SMALLEST, in_process, sweep, training, wait_until

from lowres.core.errors import Interrupted
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_ids

LONGER = SMALLEST | {"train.max_updates": 800, "train.validate_every": 400, "train.checkpoint_every": 20}


@pytest.fixture
def postgres(monkeypatch):
    if not os.environ.get("LOWRES_TEST_POSTGRES"):
        pytest.skip("run under scripts/with-postgres")
    monkeypatch.setenv("LOWRES_STORAGE", os.environ["LOWRES_TEST_POSTGRES"])
    return os.environ["LOWRES_TEST_POSTGRES"]


@pytest.fixture
def slurm():
    if not os.environ.get("LOWRES_TEST_SLURM"):
        pytest.skip("run under scripts/with-slurm")
    yield
    wait_until(lambda: not queue())


@pytest.fixture
def name():
    """Tests share one database."""
    return f"test-{uuid.uuid4().hex[:8]}"


def queue():
    return subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).split()


def start(*arguments):
    command = [sys.executable, "-m", "lowres", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def unfinished_updates(workspace):
    folders = [run_folder(workspace, run) for run in run_ids(workspace)]
    return max((folder.read_progress().update for folder in folders if not folder.result.exists()), default=0)


def files_holding(secret, folder):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:hunter2@127.0.0.1:{port}/studies",
        "postgres://ada@127.0.0.1:{port}/studies?password=hunter2",
        "postgresql://ada:pre@hunter2@127.0.0.1:{port}/studies",
        "postgresql://ada:hunter2/rest@127.0.0.1:{port}/studies",
        "postgresql://ada:hunter2/studies",
        "ada:hunter2@127.0.0.1:{port}",
        "sqlite:///hunter2.db",
    ],
)
def test_a_storage_that_cannot_be_used_gets_one_message_without_its_password(
    lowres, sweep, workspace, monkeypatch, url
):
    with socket.socket() as closed:  # bound, so that no server has the port
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LOWRES_STORAGE", url.format(port=closed.getsockname()[1]))
        done = lowres("study", sweep())
    assert done.status in (1, 2) and done.err.startswith("error: ") and done.err.count("\n") == 1
    assert "hunter2" not in done.err and not files_holding("hunter2", workspace.root)


@pytest.mark.slow
def test_two_workers_fill_a_postgres_study_and_its_password_is_written_nowhere(
    lowres_process, sweep, workspace, postgres, name, monkeypatch
):
    import psycopg

    monkeypatch.setenv("WANDB_MODE", "offline")
    done = lowres_process("study", sweep(name, set=SMALLEST, pruner="none"), "--workers", 2, "--json")
    with psycopg.connect(postgres) as database:
        query = "select state::text from trials join studies using (study_id) where study_name = %s"
        assert database.execute(query, [done.json["study"]]).fetchall() == [("COMPLETE",)] * 6
    password = urlsplit(postgres).password
    assert list(workspace.root.rglob("*.wandb")) and not list(workspace.root.rglob("journal.log"))
    assert password not in done.out + done.err and not files_holding(password, workspace.root)


@pytest.mark.slow
def test_a_stopped_postgres_study_ends_like_one_in_a_journal(lowres, sweep, training, postgres, name, monkeypatch):
    def stop_once(spec, update):
        if len(training.trained) == 12:
            training.before_validation = lambda *_: None
            raise Interrupted(signal.SIGTERM)

    training.before_validation = stop_once
    path = sweep(name, trials=14, finalists=2)
    assert lowres("study", path).status == 143
    in_database = lowres("study", path, "--json").json
    monkeypatch.delenv("LOWRES_STORAGE")
    assert "the storage was postgresql://127.0.0.1" in lowres("study", path).error
    assert lowres("study", path, "--name", "journal", "--json").json["trials"] == in_database["trials"]


@pytest.mark.slow
def test_a_postgres_study_refuses_another_workspace(lowres, sweep, training, postgres, name, monkeypatch, tmp_path):
    assert lowres("study", sweep(name), "--trials", 1).status == 0
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "other"))
    assert "whose runs are in another workspace" in lowres("study", sweep(name)).error


@pytest.mark.slow
def test_a_postgres_study_mends_a_deleted_study_json(lowres, sweep, training, postgres, name, workspace):
    whole = lowres("study", sweep(name), "--json").json
    (workspace.studies / whole["study"] / "study.json").unlink()
    assert lowres("study", sweep(name), "--json").json == whole


@pytest.mark.slow
@pytest.mark.parametrize("revision", ["v3.0.0.d", "v99.0.0.a"])
def test_the_tables_of_another_optuna_get_one_message(lowres, sweep, training, postgres, name, monkeypatch, revision):
    import psycopg

    own = name.replace("-", "_")
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute(f"create database {own}")
    url = urlsplit(postgres)._replace(path=f"/{own}").geturl()
    monkeypatch.setenv("LOWRES_STORAGE", url)
    assert lowres("study", sweep(name), "--trials", 1).status == 0
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("update alembic_version set version_num = %s", [revision])
        if revision == "v3.0.0.d":  # what the next revision added
            database.execute("drop index ix_trials_study_id")
    message = lowres("study", sweep(name)).error
    assert "optuna storage upgrade" in message and urlsplit(postgres).password not in message
    if revision == "v3.0.0.d":
        upgrade = ["storage", "upgrade", "--storage", url.replace("postgresql:", "postgresql+psycopg:")]
        subprocess.run([Path(sys.executable).with_name("optuna"), *upgrade], check=True, capture_output=True)
        assert len(lowres("study", sweep(name), "--json").json["trials"]) == 6


@pytest.mark.slow
def test_a_wrong_password_is_not_repeated(lowres, sweep, postgres, monkeypatch):
    monkeypatch.setenv("LOWRES_STORAGE", postgres.replace(urlsplit(postgres).password, "hunter2"))
    done = lowres("study", sweep())
    assert done.status == 1 and "password authentication failed" in done.err and "hunter2" not in done.err


def warn_of_time_limit():
    subprocess.run(["scancel", "--signal=USR2", *queue()], check=True)


def preempt():
    subprocess.run(["srun", "--partition=urgent", "--exclusive", "true"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("disturb", [warn_of_time_limit, preempt])
def test_a_requeued_slurm_job_resumes_its_trial(sweep, workspace, slurm, disturb):
    study = start("study", sweep(set=LONGER, trials=1), "--slurm", "--threads", 1, "--json")
    wait_until(lambda: unfinished_updates(workspace) > 0)
    (job,) = queue()
    disturb()
    out, err = study.communicate(timeout=600)
    assert study.returncode == 0, err
    (trial,) = json.loads(out)["trials"]
    first, second = RunResult.read(run_folder(workspace, trial["run"]).result).provenance
    assert (trial["state"], first.from_update) == ("COMPLETE", 0) and second.from_update > 0
    assert "Restarts=1" in subprocess.check_output(["scontrol", "show", "job", job], text=True)


@pytest.mark.slow
def test_stopping_the_command_cancels_its_slurm_jobs(sweep, workspace, slurm):
    study = start("study", sweep(set=LONGER | {"train.max_updates": 10**6}), "--slurm", "--threads", 1)
    wait_until(lambda: unfinished_updates(workspace) > 0)
    study.terminate()
    study.communicate()
    wait_until(lambda: not queue())
    (run,) = run_ids(workspace)
    assert (study.returncode, run_folder(workspace, run).read_progress().state) == (143, "interrupted")


@pytest.mark.slow
def test_two_slurm_jobs_share_a_postgres_study(lowres_process, sweep, workspace, slurm, postgres, name):
    options = ("--slurm", "--workers", 2, "--sbatch", "time=10", "--sbatch", "cpus-per-task=1", "--json")
    done = lowres_process("study", sweep(name, set=SMALLEST, pruner="none"), *options)
    assert [trial["state"] for trial in done.json["trials"]] == ["COMPLETE"] * 6
    assert len(list(workspace.root.glob("slurm/*_result.pkl"))) == 2
    assert {RunResult.read(path).provenance[0].threads for path in workspace.runs.glob("*/result.json")} == {1}
    assert not files_holding(urlsplit(postgres).password, workspace.root)


@pytest.mark.slow
def test_two_slurm_jobs_share_a_table(lowres_process, workspace, slurm, tmp_path):
    rows = [{}, {"set": {"regularization.dropout": 0.1}}]
    table = {"sizes": [200], "samples": [1, 2], "mode": "cumulative", "decoding": {"beam": 1}, "rows": rows}
    path = tmp_path / "table.toml"
    path.write_text(tomli_w.dumps({"corpus": "generated", "recipe": "tiny", "set": SMALLEST, "table": table}))
    done = lowres_process("table", path, "--slurm", "--workers", 2, "--threads", 1)
    assert done.status == 0, done.err
    assert lowres_process("table", path, "--dry-run", "--json").json["finished"] == 4
    logs = "".join(log.read_text() for log in workspace.root.glob("slurm/*_log.out"))
    assert [logs.count(f"run {run}: 200 pairs") for run in run_ids(workspace)] == [1] * 4


@pytest.mark.slow
def test_slurms_refusal_is_one_message(lowres, sweep, slurm):
    assert "nvalid partition" in lowres("study", sweep(), "--slurm", "--sbatch", "partition=none").error
