"""How long `lowres train` takes with its default threads and with one, beside a busy process for each core.

The time is that of the whole command. Start it on an idle machine: it also times the default threads there, which shows
whether they lose by yielding.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measure import Figures, alternate, print_table, spread
from revision import AGAINST_HELP, revisions


def beside_busy(processes: int, train: Callable[..., Figures], *options: object) -> Figures:
    with ExitStack() as stack:
        for _ in range(processes):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-Sc", "while True: pass"]))
            stack.callback(busy.kill)
        return train(*options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train.de and train.en")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--recipe", default="tiny")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", type=Path, help=f"{AGAINST_HELP}, on the idle machine only")
    options, cores = parser.parse_args(), len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        trains = {
            one.name: partial(one.train, options.recipe, *options.settings)
            for one in revisions(Path(folder), options.data, options.against)
        }
        contenders = {f"{name}, idle": train for name, train in trains.items()} | {
            f"lowres, beside {cores} busy processes": partial(beside_busy, cores, trains["lowres"]),
            "the same with `--threads 1`": partial(beside_busy, cores, trains["lowres"], "--threads", 1),
        }
        measured = alternate(contenders, options.repeats, "elapsed")
    print_table(
        [f"`{options.recipe}`", "Seconds", "Target tokens/s"],
        [[name, spread(runs, "elapsed"), spread(runs, "tokens_per_second")] for name, runs in measured.items()],
    )


if __name__ == "__main__":
    main()
