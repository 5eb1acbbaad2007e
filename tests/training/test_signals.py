"""A stop signal always stops a command, and the processes of one run never wait for a dead one."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from lowres.core.errors import InputError, Interrupted, RunFailed
from lowres.training.signals import DeferredStop, StopOnSignals

SWALLOWERS = {
    "a finalizer": """
        class Doomed:
            def __del__(self): stop()
        Doomed()
    """,
    "a weakref callback": """
        class Doomed: pass
        doomed = Doomed()
        reference = weakref.ref(doomed, lambda _: stop())
        del doomed
    """,
    "a bare except": """
        for _ in range(2):
            try: stop(); time.sleep(60)
            except BaseException: pass
    """,
    "another exception": """
        try: stop()
        except BaseException: raise ValueError from None
    """,
    "an import": """
        import fragile
    """,
}
FRAGILE = """
import signal, time
try:
    signal.raise_signal(signal.SIGINT)
    time.sleep(0.3)
except BaseException:
    print("the import was cut short")
"""


def run_as_command(tmp_path, body):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    (tmp_path / "command.py").write_text(
        "import signal, time, weakref\n"
        "from lowres import cli\n"
        "def stop(): signal.raise_signal(signal.SIGINT)\n"
        f"def command(*_, **__):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "cli.build_app = lambda: command\n"
        "cli.main()\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "command.py"], capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("place", SWALLOWERS)
def test_ctrl_c_stops_a_command_wherever_it_lands(tmp_path, place):
    body = textwrap.dedent(SWALLOWERS[place]) + "time.sleep(30)\nprint('it went on')"
    assert run_as_command(tmp_path, body) == (130, "", "error: stopped by SIGINT\n")


def test_cleanup_runs_to_its_end_unless_ctrl_c_comes_again(tmp_path):
    body = """
        try: stop()
        finally:
            time.sleep(0.3)
            print('saved')
            stop()
            print('it went on')
    """
    assert run_as_command(tmp_path, body) == (130, "saved\n", "error: stopped by SIGINT\n")


def test_ctrl_c_while_the_command_line_is_imported_gives_no_traceback(tmp_path):
    (tmp_path / "cyclopts.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = subprocess.run([sys.executable, "-m", "lowres"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


class Unpickled:
    """A follower calls `function(argument)` as it starts, before the rendezvous."""

    def __init__(self, function, argument):
        self.call = (function, (argument,))

    def __reduce__(self):
        return self.call


def lead(follow):
    import torch

    from lowres.training.distributed import leading

    with leading(2, torch.device("cpu"), follow) as processes:
        processes.wait_for_all()


def test_a_follower_that_dies_before_the_rendezvous_fails_the_run():
    with pytest.raises(RunFailed, match="one of its 2 processes ended with status 9"):
        lead(Unpickled(os._exit, 9))


def refuse(processes):
    raise InputError("only the follower saw this")


@pytest.mark.slow
def test_an_error_of_a_follower_alone_reaches_the_user():
    with pytest.raises(InputError, match="only the follower saw this"):
        lead(refuse)


def stall(processes):
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(600)


@pytest.mark.parametrize("met", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_rank_zero_hears_sigterm_while_it_waits_for_a_follower(met):
    from lowres.training.signals import StopOnSignals

    with pytest.raises(Interrupted, match="SIGTERM"), StopOnSignals():
        lead(stall if met else Unpickled(stall, None))
    assert not multiprocessing.active_children()


def test_a_stop_that_a_library_turns_into_an_error_is_not_the_runs_failure():
    blamed = []
    with pytest.raises(Interrupted), StopOnSignals([signal.SIGUSR1]):
        try:
            with DeferredStop():
                try:
                    signal.raise_signal(signal.SIGUSR1)
                except BaseException:
                    raise InputError("the library's own error") from None
        except InputError as error:
            blamed.append(error)
    assert not blamed
