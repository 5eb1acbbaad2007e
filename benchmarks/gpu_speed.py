"""Training speed on one GPU, with and without CUDA graphs, beside eole. Run it on an idle machine.

Speeds are real target tokens after four updates, so lowres's includes recording its graphs. eole runs in bf16, on the
work that training_speed.py gives it.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest import mock

import eole_peer
import torch
from bench_corpus import store_bench_corpus
from measure import print_table

from lowres.core.settings.recipe import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.subwords import Subwords
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.workspace import Workspace

UPDATES_WITHOUT_GRAPHS = 60


def measure(workspace: Workspace, name: str, updates: int) -> list[str]:
    settings = {"train.max_updates": updates, "train.validate_every": updates, "train.validation_sentences": 2}
    request = RunRequest(load_recipe(name, settings), select_subset(open_corpus(workspace, "bench")))
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    result = get_or_train(workspace, request, Runtime(device="cuda", threads=1)).result
    return [f"{result.tokens_per_second:,.0f}", f"{torch.cuda.max_memory_reserved() / 1e6:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train.de and train.en")
    parser.add_argument("--recipes", nargs="+", default=["bench", "bench-rnn", "araabi-5k"])
    parser.add_argument("--updates", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=4, help="of eole's steady training; 0 leaves it out")
    options = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        pairs = store_bench_corpus(workspace, options.data)
        for name in options.recipes:
            with mock.patch("lowres.training.fit.can_replay", return_value=False):
                rows.append([name, "lowres without graphs", *measure(workspace, name, UPDATES_WITHOUT_GRAPHS)])
            rows.append([name, "lowres", *measure(workspace, name, options.updates)])
            if name.startswith("bench") and options.seconds:
                eole_peer.install()
                recipe = load_recipe(name)
                subwords = Subwords.learn([pair[side] for side in (0, 1) for pair in pairs], recipe.subwords)
                eole = eole_peer.Eole(Path(folder) / name, recipe, subwords, pairs)
                figures = eole.train("bf16", options.seconds, on_gpu=True)
                rows.append([name, f"eole {eole_peer.VERSION}", f"{figures['tokens_per_second']:,.0f}", ""])
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print_table(["Recipe", "Trainer", "Target tokens/s", "Peak memory for tensors"], rows)


if __name__ == "__main__":
    main()
