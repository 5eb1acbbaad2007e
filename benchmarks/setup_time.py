"""Seconds from the start of a `lowres-5k` trial to the end of its first update. Run it on an idle machine.

The trials differ in dropout and share one process, as a worker's do. A tiny run has done the imports beforehand.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table, run_json

CHECKOUT = Path(__file__).parents[1]
BRIEF = ("train.max_updates=2", "train.warmup_updates=1", "train.validation_sentences=2")


def time_trials(data: Path, pairs: int, trials: int) -> list[float]:
    """Through the command line, which every version has."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    from lowres import cli

    def lowres(*arguments: object) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            if cli.run(list(map(str, arguments))):
                sys.exit(1)

    files = [part for split in ("train", "valid", "test") for part in (f"--{split}", data / split)]
    lowres("prepare", "timed", "--langs", "de", "en", *files)
    lowres("train", "tiny", "--corpus", "timed", "--size", 100, *BRIEF)
    steps: list[float] = []
    register_optimizer_step_post_hook(lambda *_: steps.append(time.perf_counter()))
    seconds = []
    for trial in range(trials):
        steps.clear()
        started = time.perf_counter()
        lowres(
            "train", "lowres-5k", "--corpus", "timed", "--size", pairs, f"regularization.dropout=0.{20 + trial}", *BRIEF
        )
        seconds.append(steps[0] - started)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train, valid and test files")
    parser.add_argument("--pairs", type=int, default=50_000)
    parser.add_argument(
        "--against", type=Path, help="a checkout without the cache; it runs one trial, as all are alike"
    )
    parser.add_argument("--trials", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trials:
        print(json.dumps({"seconds": time_trials(options.data, options.pairs, options.trials)}))
        return
    rows = []
    for checkout, trials in [(CHECKOUT, 2), *([(options.against, 1)] if options.against else [])]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).resolve(), options.data.resolve(), "--pairs", options.pairs]
            environment = {"PYTHONPATH": str(checkout.resolve()), "LOWRES_HOME": folder, "WANDB_MODE": "disabled"}
            figures = run_json([*command, "--trials", trials], environment, Path(folder))
            cached = sum(path.stat().st_size for path in Path(folder).glob("cache/*")) / 10**6
        for trial, seconds in enumerate(figures["seconds"], 1):
            rows.append([str(checkout), str(trial), f"{seconds:.1f}", f"{cached:,.0f}", f"{figures['peak_mb']:,.0f}"])
    print_table(["Checkout", "Trial", "Seconds", "Cache MB", "Peak MB of the process"], rows)


if __name__ == "__main__":
    main()
