"""Estimates from made-up timings, which a real run's record is given."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import torch

from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.experiments.workers.resources import planned_resources
from lowres.models.build import build_network
from lowres.regularizers.pair_hooks import PairHooks
from lowres.runs.estimate import Estimator, aligning_seconds
from lowres.runs.speeds import Setup
from lowres.runs.workload import Workload
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.training.hardware import has_native_bf16

STORED = RunResult.read(Path(__file__).parents[1] / "formats/1/workspace/runs/b4f7f3f9e20248f7/result.json")
SMALL, BASE = load_recipe("small"), load_recipe("transformer-base")
NARROW, WIDE = load_recipe("tiny"), load_recipe("lowres-5k")
GPU = Setup(gpu=True)


def finish(workspace, recipe=SMALL, *, update_seconds=0.5, hardware="Some CPU (AVX2)", threads=1, hour=None, **changes):
    """A run of 5,000 pairs whose ten validations took 2 s each. By default it began when all others had ended."""
    number = len(list(workspace.runs.glob("*")))
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=100 * number if hour is None else hour)
    stretch = {"hardware": hardware, "threads": threads, "started": started.isoformat()}
    values = {
        "spec": STORED.spec.model_copy(update={"recipe": recipe}),
        "corpus": STORED.corpus.model_copy(update={"pairs": {"train": 5000, "valid": 900, "test": 900}}),
        "provenance": [STORED.provenance[-1].model_copy(update=stretch)],
        "size": 5000,
        "updates": recipe.train.max_updates,
        "curve": [STORED.best] * 10,
        "tokens_per_second": recipe.train.batch_tokens / update_seconds,
        "seconds": recipe.train.max_updates * update_seconds + 20,
        "validation_seconds": 20,
    }
    STORED.model_copy(update=values | changes).write(run_folder(workspace, f"{number:016x}").result)


@pytest.mark.parametrize("name", ["tiny", "small", "small-rnn", "bench-rnn"])
def test_parameters_are_counted_as_torch_counts_them(name):
    recipe = load_recipe(name)
    network = build_network(recipe, recipe.subwords.size)
    assert Workload.of(recipe).parameters == pytest.approx(sum(p.numel() for p in network.parameters()), rel=0.1)


def test_a_finished_runs_recipe_takes_the_time_that_it_took(workspace):
    finish(workspace)
    estimator = Estimator(workspace)
    assert estimator.seconds(SMALL, 5000) == pytest.approx(2000 * 0.5 + 20, abs=1)
    assert estimator.seconds(SMALL.override({"train.accumulation": 3}), 5000) == pytest.approx(3020, abs=1)
    assert estimator.span(SMALL, 5000, done=1000) == pytest.approx((510, 510), abs=1)
    assert "finished runs on Some CPU" in estimator.basis


@pytest.mark.parametrize("has_bf16", [False, True])
def test_auto_is_priced_at_the_precision_that_a_run_would_get(has_bf16, workspace):
    def seconds(recipe, precision):
        return Estimator(workspace, Setup(precision=precision, has_bf16=has_bf16)).seconds(recipe, 5000)

    assert seconds(WIDE, "auto") == seconds(WIDE, "bf16" if has_bf16 else "fp32")
    assert seconds(NARROW, "auto") == seconds(NARROW, "fp32") != seconds(NARROW, "bf16")
    finish(workspace, NARROW)
    assert (seconds(WIDE, "auto") < seconds(WIDE, "fp32") / 1.5) == has_bf16
    assert ("take bf16" in Estimator(workspace, Setup(has_bf16=has_bf16)).basis) == has_bf16


def test_runs_in_bf16_keep_their_time_when_a_machine_without_it_asks(workspace):
    finish(workspace, WIDE, provenance=[STORED.provenance[-1].model_copy(update={"precision": "bf16"})])
    setup = Setup(threads=STORED.provenance[-1].threads)
    assert Estimator(workspace, setup).seconds(WIDE, 5000) == pytest.approx(5000 * 0.5 + 10, abs=2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_dry_run_sees_bf16_where_torch_does(workspace):
    assert planned_resources(workspace, Runtime(device="cpu")).setup.has_bf16 == has_native_bf16(torch.device("cpu"))


def test_a_run_of_a_few_updates_changes_no_estimate(workspace):
    finish(workspace, SMALL.override({"train.max_updates": 3}), update_seconds=50)
    assert Estimator(workspace).seconds(SMALL, 5000) == Estimator(None).seconds(SMALL, 5000)


def test_aligning_is_counted_for_each_setting_that_needs_it():
    rates = ("word_swap", "word_copy", "guided_alignment", "concatenation", "subword_dropout")
    for change in [{"model.gender_tags": True}, *({f"regularization.{rate}": 0.1} for rate in rates)]:
        recipe = SMALL.override(change)
        assert bool(aligning_seconds(recipe, 100)) == PairHooks(recipe).fits_guides, change


def test_each_device_is_estimated_from_its_own_runs(workspace):
    finish(workspace)
    assert Estimator(workspace, GPU).seconds(SMALL, 5000) == Estimator(None, GPU).seconds(SMALL, 5000)
    assert "H100" in Estimator(workspace, GPU).basis
    finish(workspace, update_seconds=0.05, hardware="Tesla T4")
    assert 120 <= Estimator(workspace, GPU).seconds(SMALL, 5000) < 150
    assert Estimator(workspace).seconds(SMALL, 5000) == pytest.approx(1020, abs=1)


def test_runs_with_the_asked_threads_count_and_else_the_others_are_scaled(workspace):
    finish(workspace)
    assert 1020 / 4 < Estimator(workspace, Setup(threads=4)).seconds(SMALL, 5000) < 1020 / 2
    finish(workspace, update_seconds=0.4, threads=4)
    assert Estimator(workspace, Setup(threads=4)).seconds(SMALL, 5000) == pytest.approx(820, abs=1)
    assert Estimator(workspace).seconds(SMALL, 5000) == pytest.approx(1020, abs=1)


def test_runs_that_shared_a_gpu_are_not_slowed_twice(workspace):
    for _ in range(4):
        finish(workspace, BASE, update_seconds=0.1, hardware="Tesla T4", hour=0)
    four, eight = (Estimator(workspace, Setup(gpu=True, sharers=each)).seconds(BASE, 5000) for each in (4, 8))
    assert four == pytest.approx(100_000 * 0.1 + 200 * 2, rel=0.01) and eight > 1.2 * four


def test_early_stopping_gives_a_range_that_grows_with_the_corpus_and_follows_finished_runs(workspace):
    estimator = Estimator(None)
    small, large = estimator.updates(BASE, 5000), estimator.updates(BASE, 165_000)
    assert 4000 + 5000 <= small.low < large.low and small.high < large.high <= 100_000
    assert estimator.updates(SMALL, 5000) == (2000, 2000)
    for best in (6000, 7000, 10_000):
        finish(workspace, BASE, updates=best + 5000, best=STORED.best.model_copy(update={"update": best}))
    assert Estimator(workspace).updates(BASE, 5000) == (11_000, 15_000)
