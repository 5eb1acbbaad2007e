"""How long `lowres train auto --minutes M` takes, from the process's start to its end. Run it on an idle machine.

Each size has an empty workspace, so nothing is cached and no earlier run tells the machine's speed. It exits 1 if a
command misses its budget by more than a quarter.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table, run_lowres

TOLERANCE = 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train, valid and test files")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000, 50_000])
    options = parser.parse_args()
    files = [part for split in ("train", "valid", "test") for part in (f"--{split}", options.data / split)]
    rows, misses = [], []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            run_lowres(Path(folder), "prepare", "timed", "--langs", "de", "en", *files)
            started = time.perf_counter()
            run = run_lowres(
                Path(folder), "train", "auto", "--corpus", "timed", "--size", size, "--minutes", options.minutes
            )
            seconds = time.perf_counter() - started
        misses.append(seconds / (60 * options.minutes) - 1)
        times = f"{seconds:.0f}", f"{misses[-1]:+.0%}", f"{run['seconds']:.0f}", f"{run['validation_seconds']:.0f}"
        recipe = str(run["settings"]["model.width"]), f"{run['updates']:,}", f"{run['valid_bleu']:.1f}"
        rows.append([f"{size:,}", *times, *recipe])
    header = ["Pairs", "Seconds", "Off budget", "Training", "Of it validating", "Width", "Updates", "Validation BLEU"]
    print_table(header, rows)
    sys.exit(int(max(map(abs, misses)) > TOLERANCE))


if __name__ == "__main__":
    main()
