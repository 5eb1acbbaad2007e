"""Dry runs in an empty workspace, and the order of training."""

import os

import pytest

from lowres.core.errors import LowresError
from lowres.core.settings.runtime import Runtime
from lowres.experiments.tables import work
from lowres.experiments.workers import resources, slurm

SWEEP = """
corpus = "generated"
recipe = "tiny"
[table]
sizes = ["full", 200, "5k"]
samples = [1, 2]
rows = [{set = {"model.width" = 128}}, {set = {"model.width" = 32}}, {ensemble = [1, 2]}]
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "usable_cores", lambda: 4)
    monkeypatch.setattr(resources, "gpu_count", lambda: 0)
    (path := tmp_path / "sweep.toml").write_text(SWEEP)
    return path


def test_subtotals_add_up_and_leave_out_what_the_corpus_cannot_fill(lowres, sweep, workspace):
    cost = lowres("table", sweep, "--dry-run", "--json").json
    assert [(each["size"], each["runs"]) for each in cost["by_size"]] == [("full", 4), ("200", 4)]
    assert (cost["runs"], cost["left_out_sizes"], cost["job_script"]) == (8, ["5k"], None)
    assert cost["estimated_seconds"] == pytest.approx(sum(each["seconds"][1] for each in cost["by_size"]))
    assert cost["estimated_seconds"] > sum(run["seconds"] for run in cost["plan"]) > 0  # scoring takes time too
    assert cost["disk_bytes"] > sum(each["disk_bytes"] for each in cost["by_size"])
    assert "too few pairs: 5k" in lowres("table", sweep, "--dry-run").out and not workspace.root.exists()


def test_workers_divide_the_time_until_cores_or_runs_run_out(lowres, sweep):
    def elapsed(*options):
        cost = lowres("table", sweep, "--dry-run", "--json", "--threads", 1, "train.max_updates=40000", *options).json
        return cost["elapsed_seconds"][1], max(run["seconds"] for run in cost["plan"])

    one, _ = elapsed()
    assert elapsed("--workers", 2)[0] == pytest.approx(one / 2, rel=0.01)
    assert elapsed("--workers", 8)[0] == pytest.approx(one / 4, rel=0.01)
    all_at_once, longest = elapsed("--workers", 100, "--slurm")  # its nodes need not have this machine's bf16
    assert all_at_once == pytest.approx(longest, rel=0.01)


def test_a_gpu_is_budgeted_without_one_and_early_stopping_gives_ranges_by_size(lowres, sweep):
    def cost(*options):
        return lowres("table", "araabi_table2", "--dry-run", "--json", "--no-records", "--rows", 2, *options).json

    gpu = cost("--device", "cuda")
    assert gpu["estimated_seconds"] < cost()["estimated_seconds"] / 30 and gpu["workers"] == "1 worker on 1 GPU"
    (low, high), *_, (largest_low, largest_high) = (each["seconds"] for each in gpu["by_size"])
    assert low < high < largest_high and low < largest_low
    assert cost("--slurm", "--sbatch", "gres=gpu:a100:1")["worker_seconds"] == gpu["worker_seconds"]


def test_the_job_script_is_the_one_that_sbatch_gets(lowres, sweep, workspace, tmp_path, monkeypatch):
    done = lowres("table", sweep, "--dry-run", "--json", "--slurm", "--sbatch", "time=90", "--device", "cuda")
    assert "add --sbatch gpus=1" in done.err and not workspace.root.exists()
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" "{tmp_path}/script"\necho 17\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(LowresError):
        slurm.run_jobs(print, workspace, Runtime(), 1, ["time=90"], 0)
    assert done.json["job_script"] == (tmp_path / "script").read_text()


def test_one_replicate_of_every_cell_comes_first_and_the_cheapest_of_those(lowres, sweep, monkeypatch):
    order = []
    monkeypatch.setattr(work._Work, "_do", lambda self, entry, runtime: order.append(entry))
    lowres("table", sweep, "--sizes", "full,200")
    expected = [(sample, size, row) for sample in (1, 2) for size in ("200", "full") for row in (2, 1, 3)]
    assert [(entry.sample, entry.size, entry.row.number) for entry in order] == expected
