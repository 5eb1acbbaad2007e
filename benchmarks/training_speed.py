"""Training speed of lowres, a plain `nn.Transformer` and eole on a CPU. Run it on an idle machine.

It installs eole into an environment of its own, and lets the trainers take turns on the first 5,000 pairs, cut into the
same subwords. lowres runs through `lowres train`. The others get glibc's allocator tuned to reuse memory, as lowres
does for itself; lowres also asks for huge pages. Where the CPU has bf16, they run in both precisions. Speeds are real
target tokens after four updates. The matrix peak is the best of forty large products. The models have 5.0 M parameters
for `bench`; for `bench-rnn`, lowres's has 3.9 M and eole's 3.7 M.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import eole_peer
import torch
from bench_corpus import PAIRS
from measure import TUNED_ALLOCATOR, Figures, alternate, median, print_table, run_json, spread
from revision import AGAINST_HELP, Revision, revisions
from torch.utils.flop_counter import FlopCounterMode

from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.batches import Batch
from lowres.data.batching.subwords import Subwords
from lowres.models.build import build_network
from lowres.store.corpora import Pair
from lowres.store.workspace import read_lines
from lowres.training.hardware import Hardware

UNTIMED_UPDATES = 4
RATE = "tokens_per_second"


def matrix_peak(dtype: torch.dtype) -> float:
    """The best FLOP/s of this machine's torch on one large product."""
    left, right = torch.randn(2048, 1024, dtype=dtype), torch.randn(1024, 1024, dtype=dtype)
    best = float("inf")
    for _ in range(40):
        started = time.perf_counter()
        torch.mm(left, right)
        best = min(best, time.perf_counter() - started)
    return 2 * 2048 * 1024 * 1024 / best


def flops_per_token(recipe: Recipe, subwords: Subwords, pairs: Sequence[Pair]) -> float:
    """Matrix work of training, counted on single sentences so that none of it is padding."""
    network = build_network(recipe, subwords.size)
    tokens = 0
    # The counter sees neither inside oneDNN's LSTM nor in-place products, unless told of them.
    in_place = {torch.ops.aten.addmm_: lambda _, left, right, **__: 2 * left[0] * left[1] * right[1]}
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        FlopCounterMode(display=False, custom_mapping=in_place) as counter,
    ):
        for pair in pairs[:40]:
            source, target = subwords.encode(pair)
            network(Batch.of([(source, target)]))[0].backward()
            tokens += len(target) + 1
    return counter.get_total_flops() / tokens


def compare(name: str, folder: Path, trainers: Sequence[Revision], options: argparse.Namespace) -> None:
    pairs = list(zip(*(read_lines(options.data / f"train.{side}")[:PAIRS] for side in ("de", "en")), strict=True))
    recipe = load_recipe(name)
    hardware = Hardware.choose(Runtime(device="cpu"), recipe.model)
    subwords = Subwords.learn([pair[side] for side in (0, 1) for pair in pairs], recipe.subwords)
    flops = flops_per_token(recipe, subwords, pairs)
    peak = matrix_peak(torch.bfloat16 if hardware.bf16 else torch.float32)
    # Long enough to fill the peers' window if lowres reaches two thirds of the peak.
    updates = UNTIMED_UPDATES + max(4, round(options.seconds * peak * 2 / 3 / flops / recipe.train.batch_tokens))
    settings = (f"train.max_updates={updates}", "train.validation_sentences=2")
    contenders: dict[str, Callable[[], Figures]] = {one.name: partial(one.train, name, *settings) for one in trainers}
    for precision in ("fp32", "bf16") if hardware.bf16 else ("fp32",):
        if name.startswith("bench") and "eole" in options.peers:
            eole_peer.install()
            eole = eole_peer.Eole(folder / "eole", recipe, subwords, pairs)
            contenders[f"eole {eole_peer.VERSION}, {precision}"] = partial(eole.train, precision, options.seconds)
        if name == "bench" and "plain" in options.peers:
            command = [sys.executable, Path(__file__).with_name("plain_transformer.py"), precision, options.seconds]
            environment = TUNED_ALLOCATOR | {"LOWRES_HOME": str(trainers[0].workspace)}
            contenders[f"nn.Transformer, {precision}"] = partial(run_json, command, environment)
    measured = alternate(contenders, options.repeats, RATE)
    print(f"{name}: {hardware.name}, {hardware.threads} threads, torch {torch.__version__}")
    print(f"{flops / 1e6:.1f} MFLOP per target token; matrix peak {peak / 1e9:.0f} GFLOP/s in {hardware.precision}\n")
    print_table(
        ["Trainer", "Parameters", "Target tokens/s", "lowres is", "Peak memory", "Share of peak"],
        [
            [
                contender,
                f"{repeats[0]['parameters'] / 1e6:.2f} M",
                spread(repeats, RATE),
                f"{median(measured['lowres'], RATE) / median(repeats, RATE):.2f}x",
                f"{median(repeats, 'peak_mb'):,.0f} MB",
                f"{median(repeats, RATE) * flops / peak:.0%}",
            ]
            for contender, repeats in measured.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with IWSLT14's tokenized train.de and train.en")
    parser.add_argument("--recipes", nargs="+", default=["bench", "bench-rnn", "lowres-5k", "araabi-5k"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30, help="of steady training in each measurement")
    parser.add_argument("--peers", nargs="*", choices=["eole", "plain"], default=["eole", "plain"])
    parser.add_argument("--against", type=Path, help=AGAINST_HELP)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trainers = revisions(Path(folder), options.data, options.against)
        for name in options.recipes:
            compare(name, Path(folder), trainers, options)


if __name__ == "__main__":
    main()
