"""Worker processes: real ones, doing small things that leave a trace."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from study_support import wait_until

from lowres.core.errors import LowresError
from lowres.core.settings.runtime import Runtime
from lowres.experiments.workers import local, slurm
from lowres.experiments.workers.slurm import parse_sbatch

CPU = Runtime(device="cpu")


@pytest.mark.parametrize(
    ("runtime", "gpus", "expected"),
    [
        (Runtime(), 0, [("auto", 2)] * 3),
        (Runtime(), 2, [("cuda:0", 2), ("cuda:1", 2), ("cuda:0", 2)]),
        (Runtime(device="cuda:1", threads=5), 2, [("cuda:1", 5)] * 3),
        (CPU, 2, [("cpu", 2)] * 3),
    ],
)
def test_three_workers_divide_eight_cores_and_the_gpus(monkeypatch, runtime, gpus, expected):
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    monkeypatch.setattr(local, "gpu_count", lambda: gpus)
    assert [(share.device, share.threads) for share in local.divide_hardware(runtime, 3)] == expected


def run_script(tmp_path, work, call):
    """Start a process that supervises `work`, the body of a function of `folder` and `runtime`."""
    script = tmp_path / "script.py"
    (tmp_path / "job.py").write_text(
        "import functools, os, pathlib, signal, sys, time\n"
        "from lowres.core.errors import *\n"
        "from lowres.experiments.workers.local import Runtime, supervise\n"
        "from lowres.core.messages import *\n"
        "from lowres.training.signals import StopOnSignals\n"
        f"def body(folder, runtime):\n{textwrap.indent(textwrap.dedent(work), '    ')}\n"
        "def main():\n"
        f"    work = functools.partial(body, pathlib.Path({str(tmp_path)!r}))\n"
        f"    try:\n        with StopOnSignals(), each_warning_once(): {call}\n"
        "    except (LowresError, Interrupted) as error: print(error); sys.exit(error.exit_status)\n"
    )
    script.write_text("import job; job.main()")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, script], text=True, start_new_session=True, **pipes)


DIES_TWICE = """
    (folder / f"start-{os.getpid()}").touch()
    if len(list(folder.glob("start-*"))) < 3:
        os.kill(os.getpid(), signal.SIGKILL)
"""
SAVES_WHEN_STOPPED = """
    try:
        (folder / f"started-{runtime.threads}").touch()
        while runtime.threads == 9 and not (folder / "started-1").exists():
            time.sleep(0.01)
        if runtime.threads == 9:
            raise InputError("no such GPU")
        time.sleep(600)
    except Interrupted:
        time.sleep(0.2)
        (folder / f"saved-{runtime.threads}").touch()
        raise
"""


@pytest.mark.parametrize(("restarts", "status", "starts"), [(2, 0, 3), (1, 1, 2)])
def test_a_killed_worker_is_replaced_but_not_for_ever(tmp_path, restarts, status, starts):
    process = run_script(tmp_path, DIES_TWICE, f"supervise(work, [Runtime()], {restarts})")
    assert "was killed by SIGKILL" in process.communicate()[1]
    assert (process.returncode, len(list(tmp_path.glob("start-*")))) == (status, starts)


def test_one_workers_error_is_raised_after_the_others_have_saved(tmp_path):
    process = run_script(tmp_path, SAVES_WHEN_STOPPED, "supervise(work, [Runtime(threads=1), Runtime(threads=9)], 0)")
    assert process.communicate() == ("no such GPU\n", "")
    assert process.returncode == 2 and (tmp_path / "saved-1").exists()


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 143), (os.kill, signal.SIGKILL, -9)],
)
def test_workers_save_and_end_however_their_parent_is_stopped(tmp_path, send, number, status):
    process = run_script(tmp_path, SAVES_WHEN_STOPPED, "supervise(work, [Runtime(threads=1), Runtime(threads=2)], 0)")
    wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
    send(process.pid, number)
    assert process.communicate(timeout=120)[1] == ""  # which also waits for the workers, since they hold the pipe
    assert process.returncode == status and len(list(tmp_path.glob("saved-*"))) == 2


@pytest.mark.parametrize(("level", "expected"), [("INFO", ["a note", "a note", "warning: few pairs"]), ("ERROR", [])])
def test_workers_obey_the_parents_level_and_give_a_warning_once(tmp_path, level, expected):
    work = "for trial in range(2): warn('few pairs')\nnote('a note')"
    process = run_script(tmp_path, work, f"logger.setLevel({level!r}); supervise(work, [Runtime()] * 2, 0)")
    assert sorted(process.communicate()[1].splitlines()) == expected and process.returncode == 0


@pytest.mark.parametrize(("threads", "sbatch", "cpus"), [(3, (), 3), (3, ("cpus_per_task=8",), 8)])
def test_srun_gets_the_jobs_cpus_and_an_unreadable_answer_of_sbatch_is_one_message(
    workspace, tmp_path, monkeypatch, threads, sbatch, cpus
):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" "{tmp_path}/script"\necho 17\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(LowresError, match="sbatch did not answer with a job's number"):
        slurm.run_jobs(print, workspace, Runtime(threads=threads), 1, sbatch, 0)
    (srun,) = [line for line in (tmp_path / "script").read_text().splitlines() if line.startswith("srun")]
    assert f"--cpus-per-task={cpus}" in srun.split()


def test_sbatch_options_are_taken_with_or_without_dashes():
    options = ["partition=gpu", "--gres=gpu:a100:1", "cpus_per_task=4", "exclusive", "comment=a b=c"]
    assert parse_sbatch(options) == {
        "partition": "gpu",
        "gres": "gpu:a100:1",
        "cpus-per-task": "4",
        "exclusive": True,
        "comment": "a b=c",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", "0"], "must be from 1 to 256"),
        (["--sbatch", "gpus=1"], "would be ignored without --slurm"),
        (["--slurm", "--sbatch", "comment=a\nb"], "is not a long option of sbatch"),
        (["--slurm", "--sbatch", "nodes=2"], "is set by lowres"),
        (["--slurm", "--sbatch", "ntasks=2"], "is set by lowres"),
        (["--slurm", "--sbatch", "out=log"], "is set by lowres"),
        (["--slurm", "--sbatch", "parsable"], "would keep lowres from following its jobs"),
        (["--slurm", "--sbatch", "pars"], "would keep lowres from following its jobs"),
        (["--slurm", "--sbatch", "quiet"], "would keep lowres from following its jobs"),
        (["--slurm", "--sbatch", "test-only"], "submits no job"),
        (["--slurm", "--sbatch", "wait-all-nodes=1"], "srun is not on the PATH"),
        (["--slurm"], "srun is not on the PATH"),
    ],
)
def test_wrong_worker_options_are_refused(lowres, monkeypatch, tmp_path, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert message in lowres("study", "quickstart", *options).error


def test_a_dry_run_checks_the_sbatch_options(lowres):
    assert "is set by lowres" in lowres("study", "quickstart", "--dry-run", "--slurm", "--sbatch", "nodes=2").error


def test_jobs_still_in_the_queue_are_canceled_once_one_has_done_all_the_work(tmp_path, monkeypatch, capsys):
    answers, canceled = [(1, ""), (0, "2")], []

    def slurm_command(command, **_):
        if command[0] == "scancel":
            return canceled.append(command[2:])
        assert answers or canceled, "it waits for a job that has nothing left to do"
        status, queued = answers.pop(0) if answers else (0, "")
        return subprocess.CompletedProcess(command, status, queued, "the controller is down")

    monkeypatch.setattr(slurm, "subprocess", SimpleNamespace(run=slurm_command))
    monkeypatch.setattr(slurm, "time", SimpleNamespace(sleep=lambda _: None))
    (tmp_path / "1").write_bytes(pickle.dumps(("success", None)))
    slurm._wait([SimpleNamespace(job_id=name, paths=SimpleNamespace(result_pickle=tmp_path / name)) for name in "12"])
    assert canceled == [["--state=PENDING", "2"]]
    (warning,) = capsys.readouterr().err.splitlines()
    assert "the controller is down" in warning
