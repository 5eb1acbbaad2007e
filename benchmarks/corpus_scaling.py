"""How preparation, start-up, speed and memory grow with the corpus, on text made by joining real sentences.

It runs `bench` once per size. Start-up and exit is the whole command but for its updates and validation.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

from measure import print_table, run_lowres

from lowres.store.workspace import read_lines, write_lines


def splice(first: str, second: str) -> str:
    """The first half of one sentence and the second half of another: new text of the usual length."""
    head, tail = first.split(), second.split()
    return " ".join(head[: (len(head) + 1) // 2] + tail[(len(tail) + 1) // 2 :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train, valid and test files")
    parser.add_argument("--sizes", nargs="+", type=int, default=[16_000, 55_000, 165_000])
    parser.add_argument("--updates", type=int, default=30)
    options = parser.parse_args()
    sides = {side: read_lines(options.data / f"train.{side}") for side in ("de", "en")}
    rows = []
    for size in options.sizes:
        generator = random.Random(size)
        chosen = [generator.sample(range(len(sides["de"])), 2) for _ in range(size)]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for side, lines in sides.items():
                write_lines(folder / f"train.{side}", [splice(lines[one], lines[other]) for one, other in chosen])
            files = ("--train", folder / "train", "--valid", options.data / "valid", "--test", options.data / "test")
            settings = (f"train.max_updates={options.updates}", "train.validation_sentences=2")
            started = time.perf_counter()
            run_lowres(folder / "workspace", "prepare", "spliced", "--langs", "de", "en", *files)
            prepared = time.perf_counter()
            run = run_lowres(folder / "workspace", "train", "bench", "--corpus", "spliced", *settings)
            around_training = time.perf_counter() - prepared - run["seconds"]
        seconds = [f"{prepared - started:.1f} s", f"{around_training:.1f} s"]
        rows.append([f"{size:,}", *seconds, f"{run['tokens_per_second']:,.0f}", f"{run['peak_mb']:,.0f} MB"])
    print_table(["Pairs", "`prepare`", "Start-up and exit", "Target tokens/s", "Peak memory"], rows)


if __name__ == "__main__":
    main()
