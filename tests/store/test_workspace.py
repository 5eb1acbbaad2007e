"""Writing into a workspace, who may read it, and whose fault a failure is."""

import os
import resource
import stat
import subprocess

import pytest
import torch
from run_support import request, store, train, train_halfway

from lowres import TranslationModule
from lowres.core.errors import LowresError, RunFailed
from lowres.core.failures import failed_for_its_settings
from lowres.core.settings.runtime import Runtime
from lowres.runs.train import get_or_train
from lowres.store.runs import run_folder, run_state
from lowres.store.workspace import atomic_file, write_bytes
from lowres.training.causes import as_failure


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_git_sees_nothing_of_a_workspace_but_the_users_own_files(workspace, lowres, tmp_path):
    store(workspace)
    assert lowres("evaluate", train(workspace).id, "--beam", 1).status == 0
    (workspace.root / "notes.txt").write_text("mine")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    seen = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=tmp_path, text=True)
    assert seen == "?? workspace/notes.txt\n"


@pytest.mark.parametrize(
    ("file", "folder", "expected"),
    [(0o644, 0o755, 0o644), (0o600, 0o755, 0o600), (0o640, 0o755, 0o640), (0o644, 0o700, 0o600), (0o644, 0o750, 0o640)],
)
def test_a_copy_is_no_more_readable_than_its_original(file, folder, expected, tmp_path):
    original = tmp_path / "home" / "text"
    write_bytes(original, b"secret")
    original.chmod(file)
    original.parent.chmod(folder)
    write_bytes(tmp_path / "shared" / "copy", b"secret", [original])
    assert mode(tmp_path / "shared" / "copy") == expected


def test_a_copy_is_not_opened_to_another_group(tmp_path, monkeypatch):
    write_bytes(tmp_path / "text", b"secret")
    (tmp_path / "text").chmod(0o640)
    monkeypatch.setattr(os, "getegid", lambda: (tmp_path / "text").stat().st_gid + 1)
    write_bytes(tmp_path / "copy", b"secret", [tmp_path / "text"])
    assert mode(tmp_path / "copy") == 0o600


def test_what_is_made_from_private_text_is_private(workspace, lowres):
    for path in store(workspace).folder.glob("*.source"):
        path.chmod(0o600)
    train_halfway(workspace)
    folder = run_folder(workspace, request(workspace).id)
    assert mode(folder.checkpoint) == 0o600
    assert lowres("evaluate", train(workspace).id, "--beam", 1).status == 0
    assert {mode(path) for path in (folder.subwords, folder.weights, *workspace.evaluations.glob("*.txt"))} == {0o600}
    assert mode(folder.result) == 0o644


def test_a_failed_write_names_its_file(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as raised:
            write_bytes(tmp_path / "file", bytes(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(tmp_path / "file") and not list(tmp_path.iterdir())


def test_clean_removes_half_written_files_anywhere_but_not_a_live_writers(workspace, lowres):
    left = [workspace.root / name / ".x.0.partial" for name in ("corpora/a/subsets", "evaluations", "runs/unbegun")]
    for path in left:
        write_bytes(path, b"12")
    with atomic_file(workspace.evaluations / "live.txt") as file:
        assert lowres("clean", "--dry-run", "--json").json["bytes"] == 6
        file.write(b"being written")
        file.flush()
        assert lowres("clean", "--json").json["bytes"] == 6
    assert not any(path.exists() for path in left)
    assert (workspace.evaluations / "live.txt").read_bytes() == b"being written"


def failure_of(workspace, settings=(), **runtime):
    with pytest.raises(LowresError) as raised:
        get_or_train(workspace, request(workspace, settings), Runtime(**runtime))
    return raised.value


def test_divergence_a_small_vocabulary_and_a_large_model_are_the_settings_fault(workspace, monkeypatch):
    store(workspace)
    assert failed_for_its_settings(failure_of(workspace, {"train.learning_rate": 1e12}))
    assert failed_for_its_settings(failure_of(workspace, {"subwords.size": 265}))
    monkeypatch.setattr(TranslationModule, "forward", lambda self, batch: torch.empty(2**60, dtype=torch.uint8))
    assert failed_for_its_settings(failure_of(workspace))


def test_a_missing_gpu_a_blocked_write_and_a_damaged_corpus_are_not(workspace):
    corpus = store(workspace)
    assert not failed_for_its_settings(failure_of(workspace, device="cuda:99"))
    weights = run_folder(workspace, request(workspace).id).weights
    weights.mkdir(parents=True)
    blocked = failure_of(workspace)
    assert not failed_for_its_settings(blocked) and str(weights) in str(blocked)
    (corpus.folder / "valid.source").unlink()
    assert not failed_for_its_settings(failure_of(workspace))


@pytest.mark.parametrize(("ours", "is_too_big"), [(75, True), (10, False)])
def test_a_gpu_that_another_process_filled_is_not_the_settings_fault(ours, is_too_big, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2, 80))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: ours)
    failure = as_failure(torch.OutOfMemoryError(), torch.device("cuda", 0))
    assert failed_for_its_settings(failure) == is_too_big


def test_a_failed_parent_fails_its_child(workspace):
    store(workspace)
    store(workspace, "big", train=[("a b", "c d")], valid=[("e f", "g h")])
    settings = {"train.learning_rate": 1e12, "transfer.parent_corpus": "big"}
    assert isinstance(failure_of(workspace, settings), RunFailed)
    assert run_state(workspace, request(workspace, settings).id) == "failed"
