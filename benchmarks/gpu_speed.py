"""Training speed on one GPU, for one run and for several at once. Run it on an idle machine."""

import argparse
import multiprocessing
import os
import tempfile
from pathlib import Path

import torch
from measure import print_table

from lowres.data.catalog import open_corpus
from lowres.data.corpus import store_corpus
from lowres.data.subsets import select_subset
from lowres.recipe import load_recipe
from lowres.runs import RunRequest, get_or_train
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace, read_lines

PAIRS = 5000


def train(folder: str, name: str, updates: int, seed: int) -> tuple[float, int]:
    """Target tokens per second, and the most bytes that tensors held."""
    workspace = Workspace(folder)
    recipe = load_recipe(name, {"train.max_updates": updates, "train.validation_sentences": 2})
    request = RunRequest(recipe, select_subset(open_corpus(workspace, "bench")), seed)
    result = get_or_train(workspace, request, Runtime(device="cuda", threads=1)).result
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return result.tokens_per_second, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train.de and train.en")
    parser.add_argument("--recipes", nargs="+", default=["bench", "bench-rnn", "araabi-5k", "lowres-5k"])
    parser.add_argument("--workers", type=int, default=1, help="runs that share the GPU")
    parser.add_argument("--updates", type=int, default=200)
    options = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    pairs = list(zip(*(read_lines(options.data / f"train.{side}")[:PAIRS] for side in ("de", "en")), strict=True))
    rows = []
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(options.workers) as pool:
        store_corpus(Workspace(folder), "bench", ("de", "en"), {"train": pairs, "valid": pairs[:2], "test": pairs[:2]})
        for name in options.recipes:
            jobs = [(folder, name, options.updates, seed + 1) for seed in range(options.workers)]
            speeds, peaks = zip(*pool.starmap(train, jobs, chunksize=1), strict=True)
            rows.append([name, str(options.workers), f"{sum(speeds):,.0f}", f"{max(peaks) / 1e6:,.0f} MB"])
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print_table(["Recipe", "Runs at once", "Target tokens/s in all", "Peak tensor memory of a run"], rows)


if __name__ == "__main__":
    main()
