"""The time and memory that fitting guided alignment's guides takes, on text made by joining real sentences."""

import argparse
import random
import resource
import time
from pathlib import Path

import numpy as np
from corpus_scaling import splice

from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching.guides import fit_guides
from lowres.data.batching.subwords import Subwords
from lowres.store.workspace import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train files")
    parser.add_argument("--size", type=int, default=165_000)
    parser.add_argument("--vocabulary", type=int, default=10_000)
    options = parser.parse_args()
    sides = [read_lines(options.data / f"train.{side}") for side in ("de", "en")]
    subwords = Subwords.learn([*sides[0], *sides[1]], SubwordSettings(size=options.vocabulary))
    generator = random.Random(0)
    chosen = [generator.sample(range(len(sides[0])), 2) for _ in range(options.size)]
    sources, targets = (
        [np.array(ids, np.int32) for ids in subwords.encode([splice(lines[a], lines[b]) for a, b in chosen])]
        for lines in sides
    )
    started = time.perf_counter()
    fit_guides(list(zip(sources, targets, strict=True)))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{options.size:,} pairs: {time.perf_counter() - started:.0f} s, the process peaked at {megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
