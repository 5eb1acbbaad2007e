"""Kill studies and tables at random moments, repeat the command, and check that they lose nothing.

    python scripts/kill_sweeps.py [--kills 20] [--seed 1]

Each round runs a study or a table, with one worker or two, in a new workspace. It sends SIGKILL, SIGTERM or SIGINT
to the command, to one of its workers or to all of them, up to four times. The round must end with the weights and
scores of an undisturbed command.

Commands and their workers are forked from this process, which has imported everything, so that the moments fall in
the work. The seed fixes the draws; where a moment falls also depends on the machine's load. It needs Linux, and
exits 1 when a round fails, keeping that round's workspace.
"""

import argparse
import gc
import hashlib
import importlib
import itertools
import json
import multiprocessing
import os
import pkgutil
import random
import runpy
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

SWEEP = """
corpus = "toy"
recipe = "tiny"

[set]
subwords.size = 300
model = { layers = 1, width = 8, feedforward = 8, heads = 1 }

[set.train]
max_updates = 24
batch_tokens = 64
learning_rate = 0.03
warmup_updates = 2
validate_every = 8
checkpoint_every = 3

[study]
trials = 3
objectives = ["loss"]
sampler = "random"
pruner = "none"
finalists = 0

[study.space]
"regularization.dropout" = { low = 0.0, high = 0.5 }

[table]
metric = "chrf"
sizes = ["full"]
samples = [1]
rows = [{ label = "plain" }, { set = { "regularization.dropout" = 0.1 } }]
"""
PAIRS = {"train": 100, "valid": 4, "test": 8}
ROUNDS = [("study", 2), ("table", 1), ("study", 1), ("table", 2)]  # a command and its workers
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
KILLS_A_ROUND = 4  # a study rightly gives up on a run whose worker dies five times at one checkpoint
HUNG_SECONDS = 300


class Failure(Exception):
    pass


class Command:
    """`python -m lowres ARGUMENTS` in a process group of its own."""

    def __init__(self, arguments: list[str], folder: Path) -> None:
        self.log, self.answer = folder / "log", folder / "answer.json"
        self.status: int | None = None
        self._alive, held_by_all = os.pipe()
        sys.stdout.flush()
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # for the moment before the fork runs lowres
        self.pid = os.fork()
        if not self.pid:
            self._become(arguments, folder)
        signal.signal(signal.SIGINT, handler)
        os.setpgid(self.pid, self.pid)
        os.close(held_by_all)

    def _become(self, arguments: list[str], folder: Path) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            os.chdir(folder)
            os.dup2(os.open(self.answer, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), 1)
            os.dup2(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 2)
            sys.argv = ["lowres", *arguments]
            runpy.run_module("lowres", run_name="__main__")
        except SystemExit as end:
            status = int(end.code or 0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def wait(self, seconds: float) -> bool:
        """Whether it ended in that time."""
        deadline = time.monotonic() + seconds
        while self.status is None and time.monotonic() < deadline:
            time.sleep(0.005)
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status is not None

    def pause(self) -> bool:
        """False when it has ended. A paused command is sure to get the next signal."""
        os.kill(self.pid, signal.SIGSTOP)
        _, status = os.waitpid(self.pid, os.WUNTRACED)
        self.status = None if os.WIFSTOPPED(status) else os.waitstatus_to_exitcode(status)
        return self.status is None

    def workers(self) -> list[int]:
        """Its living forks, and so not multiprocessing's resource tracker."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        own = Path("/proc/self/cmdline").read_bytes()
        return [int(child) for child in children if Path(f"/proc/{child}/cmdline").read_bytes() == own]

    def expect(self, *statuses: int) -> None:
        if not self.wait(HUNG_SECONDS):
            raise Failure("the command hangs")
        if self.status not in statuses:
            raise Failure(f"the command exited with status {self.status}, not one of {statuses}")

    def close(self, patience: float) -> bool:
        """Whether all of its processes ended by themselves."""
        ended = bool(select.select([self._alive], [], [], patience)[0])
        os.close(self._alive)
        if not ended:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return ended


def import_everything() -> None:
    os.environ.update(WANDB_MODE="disabled", LOWRES_STORAGE="", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    os.environ["LOWRES_HOME"] = "workspace"
    import torch

    import lowres

    for module in pkgutil.walk_packages(lowres.__path__, "lowres."):
        if not module.name.endswith("__main__"):
            with suppress(ModuleNotFoundError):  # it needs an extra
                importlib.import_module(module.name)
    for library in ("requests", "scipy.stats", "wandb"):
        importlib.import_module(library)
    torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports much more
    forking = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda method=None: forking
    gc.freeze()


def prepare(folder: Path) -> None:
    """The sweep and a corpus of a few short sentences, on which no step of a command takes long."""
    folder.mkdir()
    (folder / "kill.toml").write_text(SWEEP)
    sentences = list(itertools.permutations(("ka", "lo", "mi", "nu", "pe", "si"), 4))
    random.Random(0).shuffle(sentences)
    for split, count in PAIRS.items():
        text = "".join(" ".join(sentences.pop()) + "\n" for _ in range(count))
        (folder / f"{split}.de").write_text(text)
        (folder / f"{split}.en").write_text(text.translate(str.maketrans("klmnps", "bdfgrt")))
    command = Command(["prepare", "toy", "--langs", "de", "en", *(f"--{split}={split}" for split in PAIRS)], folder)
    command.expect(0)
    command.close(0)


def outcome(verb: str, folder: Path) -> dict[str, object]:
    answer = json.loads((folder / "answer.json").read_text())
    runs = {}
    for run in (folder / "workspace" / "runs").iterdir():
        result = json.loads((run / "result.json").read_text())
        runs[run.name] = {
            "last weights": result["weights_sha256"],
            "best weights": hashlib.sha256((run / "weights.safetensors").read_bytes()).hexdigest(),
            "curve": [(point["update"], point["loss"], point["bleu"]) for point in result["curve"]],
        }
    if not runs:
        raise Failure("no run was trained")
    return {"runs": runs, "scores": answer["trials"] if verb == "study" else answer}


def kill(command: Command, draw: random.Random) -> str:
    """Signal a paused command, wait for what must follow, and say what was done."""
    number, victim, place = draw.choice(SIGNALS), draw.choice(("command", "worker", "all")), draw.random()
    workers = command.workers()
    if victim == "worker" and not workers:
        victim = "command"
    targets = {"command": command.pid, "all": -command.pid}
    os.kill(targets.get(victim) or workers[int(place * len(workers))], number)
    os.kill(command.pid, signal.SIGCONT)
    if victim != "worker":
        command.expect(-number, 128 + number)
    elif number != signal.SIGKILL:  # a killed worker is replaced; a stopped one ends the command
        command.expect(128 + number, 0)  # or had done its work
    return f"{number.name} to {victim}"


def play(verb: str, workers: int, folder: Path, pauses: list[float], draw: random.Random) -> list[str]:
    """Kill the command after each pause, until it ends. Returns the kills that were made."""
    shutil.copytree(folder.with_name("prepared"), folder)
    arguments = [verb, "kill.toml", "--workers", str(workers), "--device", "cpu", "--threads", "1", "--json"]
    commands, kills, patience = [Command(arguments, folder)], [], 0
    try:
        for pause in pauses:
            if commands[-1].wait(pause) or not commands[-1].pause():
                break
            kills.append(kill(commands[-1], draw))
            if commands[-1].status is not None:
                commands.append(Command(arguments, folder))  # at once, while orphans may still be saving
        commands[-1].expect(0)
        patience = HUNG_SECONDS
    finally:
        ended = [command.close(patience) for command in commands]
    if not all(ended):
        raise Failure("a process outlived its command")
    if "Traceback" in commands[-1].log.read_text():
        raise Failure("a traceback was printed")
    return kills


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    import_everything()
    root = Path(tempfile.mkdtemp(prefix="lowres-kills-"))
    prepare(root / "prepared")
    expected, seconds = {}, {}
    made: Counter[str] = Counter()
    resumed = failed = 0
    for number, (verb, workers) in enumerate(itertools.cycle(ROUNDS), start=1):
        if made.total() >= arguments.kills:
            break
        draw, folder = random.Random(f"{arguments.seed} {number}"), root / f"round-{number}"
        title = f"round {number}, {verb} --workers {workers}"
        if (verb, workers) not in seconds:
            began, undisturbed = time.monotonic(), root / f"{verb}-{workers}"
            try:
                play(verb, workers, undisturbed, [], draw)
            except Failure as failure:
                print(f"FAILED: with no kill, {failure}; see {undisturbed}")
                return 1
            seconds[verb, workers] = time.monotonic() - began
            expected.setdefault(verb, outcome(verb, undisturbed))
        count = min(KILLS_A_ROUND, arguments.kills - made.total())
        moments = sorted(draw.uniform(0, seconds[verb, workers]) for _ in range(count))
        pauses = [later - earlier for earlier, later in itertools.pairwise([0, *moments])]
        try:
            kills = play(verb, workers, folder, pauses, draw)
            made.update(kills)
            found = outcome(verb, folder)
            if differing := [name for name in found if found[name] != expected[verb][name]]:
                raise Failure(f"its {' and '.join(differing)} differ from the undisturbed ones")
        except (Failure, OSError) as failure:
            failed += 1
            print(f"FAILED: {title}: {failure}; see {folder}")
            if failed == len(ROUNDS):
                break
            continue
        resumed += (folder / "log").read_text().count("resuming at update")
        print(f"ok: {title}: {', '.join(kills) or 'it ended before the first kill'}")
        shutil.rmtree(folder)
    print(f"{made.total()} kills, {resumed} resumed runs, {failed} failed rounds: {dict(sorted(made.items()))}")
    if not failed:
        shutil.rmtree(root)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
