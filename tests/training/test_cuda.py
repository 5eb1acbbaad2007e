"""The CUDA path against the CPU's, which the other tests check. They are skipped without a GPU."""

import copy

import pytest
import torch
from models.test_model_contract import NETWORKS
from networks import CPU, RNN, TRANSFORMER, examples, gradients, network, sentences
from torch.testing import assert_close
from training.test_training import EVERYTHING, FP32, request, train

from lowres import Translator
from lowres.core.errors import RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.core.settings.sections import TrainSettings
from lowres.data.batching.batches import Batch
from lowres.models.decoding.beam_search import beam_search
from lowres.store.identity import Decoding
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace
from lowres.training.optimizer import build_optimizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = torch.device("cuda", 0)
GPU_FP32 = Runtime(device="cuda", precision="fp32")


@pytest.fixture(autouse=True)
def exact_recurrence():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def on_both(name):
    base, settings = NETWORKS[name]
    wider = {"width": 32} if base is TRANSFORMER else {}  # the fused kernel takes heads of 8 and up
    model = network(base, **settings, **wider, label_smoothing=0.1)
    return model, copy.deepcopy(model).to(GPU)


def loss_and_gradient(model, device, bf16=False):
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        loss, _ = model.train()(Batch.of(examples()).to(device))
    return loss.item(), torch.cat([one.flatten().cpu() for one in gradients(model, loss).values() if one is not None])


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_loss_and_gradients_equal_the_cpus(name, bf16, tolerance):
    on_cpu, on_gpu = on_both(name)
    (expected_loss, expected), (loss, actual) = loss_and_gradient(on_cpu, CPU), loss_and_gradient(on_gpu, GPU, bf16)
    assert loss == pytest.approx(expected_loss, rel=tolerance / 10)
    assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_beam_search_finds_the_cpus_translations(name):
    sources = sentences([6, 2, 9, 1, 4])
    expected, actual = (
        [best for best, *_ in beam_search(model, sources, Decoding(beam=3), device)]
        for model, device in zip(on_both(name), (CPU, GPU), strict=True)
    )
    assert [one.tokens for one in actual] == [one.tokens for one in expected]
    assert [one.score for one in actual] == pytest.approx([one.score for one in expected], abs=1e-4)


@pytest.mark.parametrize("base", [TRANSFORMER, RNN])
def test_muon_takes_the_cpus_steps(base):
    models = network(base), network(base).to(GPU)
    for model in models:
        optimizer = build_optimizer(model, TrainSettings(optimizer="muon", weight_decay=0.1))
        torch.manual_seed(0)
        for _ in range(3):
            for parameter in model.parameters():
                parameter.grad = torch.randn(parameter.shape).to(parameter.device)
            optimizer.step()
    assert_close(models[1].state_dict(), models[0].state_dict(), check_device=False, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("recipe", ["tiny", "tiny-rnn"])
def test_a_resumed_run_with_every_method_ends_like_an_unbroken_one(workspace, tmp_path, recipe):
    settings = EVERYTHING | {"train.ema_decay": 0.9, "regularization.word_swap": 0.3}
    if recipe == "tiny-rnn":
        settings |= {"model.layers": 2, "model.residual": True}
    unbroken = train(Workspace(tmp_path / "unbroken"), settings, recipe, GPU_FP32).result
    with pytest.raises(RunPruned):
        train(workspace, settings, recipe, GPU_FP32, should_prune=lambda point: True)
    resumed = train(workspace, settings, recipe, GPU_FP32)
    assert resumed.resumed_from == 4
    assert [point.loss for point in resumed.result.curve] == pytest.approx([p.loss for p in unbroken.curve], rel=1e-3)


@pytest.mark.parametrize(("first", "second"), [(FP32, GPU_FP32), (GPU_FP32, FP32)])
def test_a_run_moves_between_devices(workspace, tmp_path, first, second):
    unbroken = train(Workspace(tmp_path / "unbroken")).result
    with pytest.raises(RunPruned):
        train(workspace, runtime=first, should_prune=lambda point: True)
    moved = train(workspace, runtime=second).result
    assert len({entry.hardware for entry in moved.provenance}) == 2
    assert moved.best.loss == pytest.approx(unbroken.best.loss, rel=1e-3)
    sources = [source for source, _ in request(workspace).subset.read()[:5]]
    on_cpu, on_gpu = (Translator.load(moved.id, device=name, precision="fp32") for name in ("cpu", "cuda"))
    assert on_gpu.translate(sources) == on_cpu.translate(sources)


def test_the_command_picks_the_gpu_and_learns_the_generated_pair(lowres, workspace):
    run = lowres("train", "tiny", "--corpus", "generated", "regularization.dropout=0.1", "--json").json
    assert run_folder(workspace, run["run"]).read_result().provenance[0].hardware == torch.cuda.get_device_name(0)
    assert lowres("evaluate", run["run"], "--json").json["bleu"] > 80
