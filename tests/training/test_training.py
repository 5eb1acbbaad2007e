"""Runs: finishing, resuming, failing and stopping."""

import errno
import hashlib
import json
import math
import resource
import signal
import subprocess
import sys
import time

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from lowres import TranslationDataModule, TranslationModule, load_recipe
from lowres.core.errors import Interrupted, RunFailed, RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.reports.dashboards.wandb.observer import WandbObserver
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.runs import run_folder, run_state
from lowres.store.workspace import Workspace
from lowres.training import supervisor
from lowres.training.optimizer import rate_factor

QUICK = {
    "model.width": 16,
    "train.max_updates": 12,
    "train.batch_tokens": 128,
    "train.warmup_updates": 2,
    "train.validate_every": 4,
    "train.validation_sentences": 5,
    "train.checkpoint_every": 3,
}
NOISES = ["dropout", "attention_dropout", "decoder_layerdrop", "target_word_dropout", "subword_dropout"]
NOISY = {f"regularization.{name}": 0.2 for name in NOISES} | {"train.accumulation": 2}
EVERYTHING = NOISY | {
    "model.lexical_shortcut": True,
    "model.fixnorm": True,
    "regularization.guided_alignment": 0.5,
    "regularization.rdrop": 1,
    "regularization.simcut": 1,
    "train.optimizer": "muon",
    "train.both_directions_share": 0.5,
}
FP32 = Runtime(device="cpu", precision="fp32", observer=WandbObserver())


def request(workspace, settings=(), recipe="tiny", seed=1):
    subset = select_subset(open_corpus(workspace, "generated"), 50)
    return RunRequest(load_recipe(recipe, QUICK | dict(settings)), subset, seed)


def train(workspace, settings=(), recipe="tiny", runtime=FP32, should_prune=None, seed=1):
    return get_or_train(workspace, request(workspace, settings, recipe, seed), runtime, should_prune)


def arguments(settings):
    changes = [f"{key}={value}" for key, value in (QUICK | settings).items()]
    return ["train", "tiny", "--corpus", "generated", "--size", "50", "--device=cpu", "--precision=fp32", *changes]


def start(settings):
    command = [sys.executable, "-m", "lowres", *arguments(settings), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def untimed(result):
    return result.weights_sha256, [point.model_dump(exclude={"seconds"}) for point in result.curve]


def script_validation(monkeypatch, scores):
    remaining, real = iter(scores), supervisor.validate
    monkeypatch.setattr(supervisor, "validate", lambda *given: real(*given) | {"bleu": next(remaining)})


def test_a_finished_run_is_returned_and_never_trained_again(lowres, workspace):
    first = lowres(*arguments({}), "--json").json
    files = {path: path.stat().st_mtime_ns for path in workspace.runs.rglob("*")}
    assert lowres(*arguments({}), "--json").json == first | {"cached": True}
    assert files == {path: path.stat().st_mtime_ns for path in workspace.runs.rglob("*")}
    assert (first["cached"], first["updates"], first["resumed_from"]) == (False, 12, 0)
    assert first["tokens_per_second"] > 0
    assert lowres(*arguments({}), "--seed", 2, "--json").json["weights_sha256"] != first["weights_sha256"]


def test_a_result_records_its_provenance_and_no_text_or_path(workspace):
    result = train(workspace).result
    (provenance,) = result.provenance
    assert provenance.versions["torch"] == torch.__version__ and (provenance.precision, provenance.threads) == (
        "fp32",
        1,
    )
    stored = run_folder(workspace, result.id).result.read_text()
    assert str(workspace.root) not in stored and request(workspace).subset.read()[0][0] not in stored


@pytest.mark.parametrize(
    ("recipe", "settings", "precision"),
    [
        ("tiny", NOISY, "fp32"),
        ("tiny", NOISY, "bf16"),
        ("tiny", EVERYTHING | {"train.ema_decay": 0.8}, "bf16"),
        ("tiny-rnn", NOISY, "fp32"),
        ("tiny-rnn", EVERYTHING | {"train.average_last": 2}, "fp32"),
        ("tiny-rnn", NOISY | {"model.input_feeding": True, "regularization.hidden_dropout": 0.2}, "bf16"),
    ],
)
def test_a_pruned_run_resumes_to_the_same_weights_and_curve(recipe, settings, precision, workspace, tmp_path):
    runtime = Runtime(device="cpu", precision=precision)
    unbroken = train(Workspace(tmp_path / "other"), settings, recipe, runtime).result
    for _ in range(2):
        with pytest.raises(RunPruned):
            train(workspace, settings, recipe, runtime, should_prune=lambda point: True)
    assert run_state(workspace, unbroken.id) == "pruned"
    resumed = train(workspace, settings, recipe, runtime)
    assert resumed.resumed_from == 8 and untimed(resumed.result) == untimed(unbroken)


def test_the_curve_does_not_depend_on_when_a_run_is_saved(workspace, tmp_path):
    often = train(Workspace(tmp_path / "other"), NOISY | {"train.checkpoint_every": 1}).result
    assert untimed(often) == untimed(train(workspace, NOISY | {"train.checkpoint_every": 100}).result)


def test_a_killed_or_signaled_run_resumes_to_the_same_weights(workspace, tmp_path):
    settings = NOISY | {"train.max_updates": 90, "train.validate_every": 40}
    unbroken = train(Workspace(tmp_path / "other"), settings).result
    folder, reached = run_folder(workspace, unbroken.id), 0
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        process = start(settings)
        while folder.read_progress().update <= reached:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(stop)
        output, errors = process.communicate()
        reached = folder.read_progress().update
        assert output == "" and "Traceback" not in errors and run_state(workspace, unbroken.id) == "interrupted"
        if stop != signal.SIGKILL:
            assert process.returncode == 128 + stop and f"is saved at update {reached};" in errors
    resumed = train(workspace, settings)
    assert resumed.resumed_from == reached and untimed(resumed.result) == untimed(unbroken)
    assert len(resumed.result.provenance) == 4


@pytest.mark.parametrize(("updates", "state"), [(4, "finished"), (12, "pruned")])
def test_a_signal_is_not_lost_when_the_run_ends_at_that_moment(updates, state, workspace, monkeypatch):
    real, settings = supervisor.validate, {"train.max_updates": updates}
    monkeypatch.setattr(supervisor, "validate", lambda *given: signal.raise_signal(signal.SIGTERM) or real(*given))
    with pytest.raises(Interrupted, match="SIGTERM"):
        train(workspace, settings, should_prune=lambda point: True)
    assert run_state(workspace, request(workspace, settings).id) == state


def test_a_second_process_waits_for_the_first_and_trains_nothing(workspace):
    settings = {"train.max_updates": 100, "train.validate_every": 100}
    process = start(settings)
    wait_for(run_folder(workspace, request(workspace, settings).id).info, process)
    outcome = train(workspace, settings)
    assert outcome.cached and outcome.result.weights_sha256 == json.loads(process.communicate()[0])["weights_sha256"]


def test_a_non_finite_loss_fails_the_run_and_keeps_the_last_good_checkpoint(workspace, monkeypatch):
    real, calls = TranslationModule.forward, iter(range(1, 100))
    with monkeypatch.context() as patch:
        patch.setattr(
            TranslationModule,
            "forward",
            lambda self, batch: [
                part * (math.nan if call >= 8 else 1) for call in [next(calls)] for part in real(self, batch)
            ],
        )
        with pytest.raises(RunFailed, match=r"loss is not finite by update 8.*checkpoint of update 6 is kept"):
            train(workspace)
    assert run_state(workspace, request(workspace).id) == "failed"
    assert train(workspace).resumed_from == 6


def test_a_diverging_run_exits_with_one_message(lowres):
    done = lowres(*arguments({"train.learning_rate": 1e12}))
    assert (done.status, done.out) == (1, "") and "not finite" in done.err and "Traceback" not in done.err
    assert "failed" in lowres("status").out


def test_a_write_that_fails_keeps_the_last_checkpoint_and_leaves_no_part(workspace, tmp_path):
    def fill_the_disk(point):
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(RunFailed, match=r"could not be saved.*checkpoint of update 3 is kept") as raised:
            train(workspace, should_prune=fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.__cause__.errno == errno.EFBIG
    assert not list(workspace.runs.rglob(".*"))
    assert untimed(train(workspace).result) == untimed(train(Workspace(tmp_path / "other")).result)


def test_running_out_of_memory_is_a_failed_run(workspace, monkeypatch):
    monkeypatch.setattr(TranslationModule, "forward", lambda self, batch: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RunFailed, match="out of memory"):
        train(workspace)


def test_validation_counts_updates_and_includes_the_last(workspace):
    result = train(workspace, {"train.accumulation": 3, "train.max_updates": 10}).result
    assert [point.update for point in result.curve] == [4, 8, 10]


def test_the_best_weights_are_kept_and_patience_counts_updates(workspace, monkeypatch):
    constant = {"train.schedule": "constant"}
    at_eight = train(workspace, constant | {"train.max_updates": 8, "train.validate_every": 8}).result
    script_validation(monkeypatch, [1, 5, 4, 3, 9])
    result = train(workspace, constant | {"train.max_updates": 100, "train.patience": 7}).result
    assert (result.updates, result.best.update, result.best.bleu) == (16, 8, 5)
    stored = safetensors.torch.load_file(run_folder(workspace, result.id).weights)
    names = [name for name, _ in TranslationModule(result.spec.recipe, 10).network.named_parameters()]
    digest = hashlib.sha256(b"".join(stored[name].numpy().tobytes() for name in names)).hexdigest()
    assert digest == at_eight.weights_sha256 != result.weights_sha256


def test_patience_starts_after_warm_up(workspace, monkeypatch):
    script_validation(monkeypatch, range(9, 0, -1))
    assert (
        train(workspace, {"train.max_updates": 100, "train.patience": 4, "train.warmup_updates": 15}).result.updates
        == 20
    )


def test_a_model_that_ignores_its_source_is_flagged(workspace, capsys):
    result = train(workspace, {"train.validation_sentences": 40, "train.learning_rate": 0.5}).result
    assert result.best.distinct_share < 0.2 and "has collapsed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("inverse_sqrt", [0.25, 1, (4 / 5) ** 0.5, (4 / 11) ** 0.5, 0.5]),
        ("linear", [0.25, 1, 1, 0.5, 1 / 12]),
        ("cosine", [0.25, 1, 1, 0.5, math.sin(math.pi / 24) ** 2]),
        ("constant", [0.25, 1, 1, 1, 1]),
    ],
)
def test_schedules_follow_their_formulas(schedule, expected):
    settings = load_recipe("tiny", {"train": {"schedule": schedule, "warmup_updates": 4, "max_updates": 16}}).train
    assert [rate_factor(settings, update) for update in (1, 4, 5, 11, 16)] == pytest.approx(expected)


def test_training_equals_a_plain_loop_over_the_updates_tokens(workspace):
    settings = {"train": {"accumulation": 2, "max_updates": 4, "weight_decay": 0.1, "clip_norm": 0.5}}
    result = train(workspace, settings).result
    recipe = result.spec.recipe
    data = TranslationDataModule.from_corpus(recipe, "generated", size=50)
    torch.manual_seed(1)
    network = TranslationModule(recipe, data.vocabulary_size).network
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in network.parameters()]
    optimizer, batches = torch.optim.AdamW(groups, betas=(0.9, 0.98)), iter(data.train_dataloader())
    for share in (0.5, 1, 1, 0.5):
        pair = [next(batches), next(batches)]
        optimizer.zero_grad()
        (sum(network(batch)[0] for batch in pair) / sum(len(batch.labels) for batch in pair)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for group in optimizer.param_groups:
            group["lr"] = share * recipe.train.learning_rate
        optimizer.step()
    assert_same_matrices(safetensors.torch.load_file(run_folder(workspace, result.id).weights), network.state_dict())


def assert_same_matrices(actual, expected):
    # The keys' biases have no effect, so their gradient is rounding noise, which Adam scales up.
    assert_close(
        *({k: v for k, v in weights.items() if v.ndim > 1} for weights in (actual, expected)), atol=1e-4, rtol=0
    )


def test_two_processes_give_the_update_of_one_and_resume(workspace, tmp_path):
    settings = {"regularization.encoder_layerdrop": 0.4, "regularization.decoder_layerdrop": 0.4}
    settings |= {"train.accumulation": 2, "train.max_updates": 8, "train.validation_metric": "loss"}
    alone, team = Workspace(tmp_path / "alone"), Runtime(device="cpu", precision="fp32", processes=2)
    expected = train(alone, settings).result
    with pytest.raises(RunPruned):
        train(workspace, settings, runtime=team, should_prune=lambda point: True)
    actual = train(workspace, settings, runtime=team).result
    assert [(part.processes, part.from_update) for part in actual.provenance] == [(2, 0), (2, 4)]
    assert_same_matrices(*(safetensors.torch.load_file(run_folder(w, actual.id).weights) for w in (workspace, alone)))
    for ours, theirs in zip(untimed(actual)[1], untimed(expected)[1], strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)


def test_slurms_variables_do_not_make_a_run_distributed(workspace, monkeypatch):
    for name, value in {"NTASKS": "4", "JOB_NAME": "job", "PROCID": "2", "LOCALID": "2", "NODEID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert train(workspace).result.updates == 12 and not torch.distributed.is_initialized()
