"""The automatic precision, and threads on a busy machine."""

import os
import subprocess
import sys
import threading

import pytest
import torch
from run_support import request, store

from lowres import load_recipe
from lowres.core.errors import RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.runs.train import get_or_train
from lowres.training import hardware, waiting
from lowres.training.hardware import Hardware
from lowres.training.provenance import describe

AUTO = Runtime(device="cpu")
NARROW, WIDE = (load_recipe(name).model for name in ("tiny", "lowres-5k"))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def has_bf16(monkeypatch, native):
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: native)


@pytest.mark.parametrize("native", [False, True])
def test_auto_is_bf16_only_for_wide_networks_on_a_cpu_that_has_it(native, monkeypatch):
    has_bf16(monkeypatch, native)
    for names, wide in ((("tiny", "tiny-rnn", "small-rnn"), False), (("lowres-5k", "bench", "luong"), True)):
        assert {Hardware.choose(AUTO, load_recipe(name).model).bf16 for name in names} == {native and wide}
    assert Hardware.choose(Runtime(device="cpu", precision="bf16"), NARROW).bf16
    assert not Hardware.choose(Runtime(device="cpu", precision="fp32"), WIDE).bf16


@pytest.mark.parametrize(
    ("began", "moved", "native", "expected"),
    [("fp32", False, True, "fp32"), ("bf16", True, True, "bf16"), ("bf16", True, False, "fp32")],
)
def test_a_run_keeps_its_precision_unless_it_moves_to_hardware_without_it(began, moved, native, expected, monkeypatch):
    has_bf16(monkeypatch, native)
    stretch = describe(Hardware(torch.device("cpu"), began == "bf16", 1), 1, 0)
    stretch = stretch.model_copy(update={"hardware": "a GPU"}) if moved else stretch
    assert {Hardware.choose(AUTO, model, begun=[stretch]).precision for model in (NARROW, WIDE)} == {expected}


def test_a_checkpoint_resumes_in_its_own_precision(workspace):
    store(workspace)
    with pytest.raises(RunPruned):
        get_or_train(workspace, request(workspace), Runtime(device="cpu", precision="bf16"), lambda point: True)
    result = get_or_train(workspace, request(workspace), AUTO).result
    assert [stretch.precision for stretch in result.provenance] == ["bf16", "bf16"]


@on_linux
def test_the_time_of_another_process_is_counted():
    cores = os.sched_getaffinity(0)
    before = waiting.seconds_of_others(cores)
    subprocess.run([sys.executable, "-Sc", "import time\nwhile time.process_time() < 0.3: pass"], check=True)
    assert waiting.seconds_of_others(cores) - before > 0.15


@on_linux
def test_threads_are_parked_only_while_others_take_the_cores(monkeypatch):
    def tasks():
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208

    before, finished, counts = tasks(), threading.Event(), []
    readings = iter([0, 0, 0, 1000, 0, 1000, 0, 0, 0, 0])  # in pairs: idle, busy, busy, idle, idle

    def seconds_of_others(cores):
        counts.append(len({thread for thread in threading.enumerate() if str(thread.native_id) not in before}))
        if len(counts) == 5:
            counts[-1] = len(tasks() - before)  # OpenMP's threads too
        if len(counts) == 10:
            finished.set()
        return next(readings, 0)

    monkeypatch.setattr(waiting, "seconds_of_others", seconds_of_others)
    monkeypatch.setattr(waiting, "LOOK_EVERY", 0.001)
    with waiting.yielding_when_crowded(len(os.sched_getaffinity(0)) + 1):
        assert finished.wait(30)
    assert counts[:10] == [1, 1, 1, 1, 3, 2, 2, 2, 1, 1]
    assert all(str(thread.native_id) in before for thread in threading.enumerate())
