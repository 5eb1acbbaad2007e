"""Training speed on one GPU. Run it on an idle machine."""

import argparse
import os
import tempfile
from pathlib import Path

import torch
from bench_corpus import store_bench_corpus
from measure import print_table

from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train.de and train.en")
    parser.add_argument("--recipes", nargs="+", default=["bench", "bench-rnn", "araabi-5k"])
    parser.add_argument("--updates", type=int, default=200)
    options = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        store_bench_corpus(workspace, options.data)
        subset = select_subset(open_corpus(workspace, "bench"))
        for name in options.recipes:
            recipe = load_recipe(name, {"train.max_updates": options.updates, "train.validation_sentences": 2})
            result = get_or_train(workspace, RunRequest(recipe, subset), Runtime(device="cuda", threads=1)).result
            rows.append(
                [name, f"{result.tokens_per_second:,.0f}", f"{torch.cuda.max_memory_allocated() / 1e6:,.0f} MB"]
            )
            torch.cuda.reset_peak_memory_stats()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print_table(["Recipe", "Target tokens/s", "Peak tensor memory"], rows)


if __name__ == "__main__":
    main()
