"""The resident memory of one worker over a long study of a very small model. Linux only.

python benchmarks/study_memory.py [--trials 100]
"""

import argparse
import os
import resource
import tempfile
from pathlib import Path

from lowres.core.settings.runtime import Runtime
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.plan import plan_studies
from lowres.experiments.studies.worker import work
from lowres.experiments.sweep import load_sweep
from lowres.store.workspace import Workspace

SWEEP = """
corpus = "generated"
recipe = "tiny"

[set]
subwords.size = 300
model = { layers = 1, width = 128, feedforward = 256 }
train = { max_updates = 4, batch_tokens = 64, warmup_updates = 1, validate_every = 2, validation_sentences = 1 }

[study]
sizes = [100]
pruner = { metric = "loss" }
finalists = 0

[study.space]
"regularization.dropout" = { low = 0.0, high = 0.5 }
"""


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", LOWRES_STORAGE="")
    with tempfile.TemporaryDirectory() as folder:
        sweep = Path(folder) / "memory.toml"
        sweep.write_text(SWEEP)
        design = load_design(load_sweep(sweep))
        for total in range(10, arguments.trials + 1, 10):
            work(plan_studies(Workspace(folder), design, total), Runtime(device="cpu", threads=1))
            print(f"after {total} trials: {resident_megabytes():.0f} MB", flush=True)


if __name__ == "__main__":
    main()
