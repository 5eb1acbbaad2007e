"""Validation scores of one recipe in fp32 and in bf16, over several seeds. bf16 is emulated where it is not native."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import print_table, run_lowres

KEYS = {"valid_bleu": ".1f", "valid_loss": ".3f"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="tiny")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    command = ("train", options.recipe, "--corpus", "generated", "regularization.dropout=0.1")
    rows = []
    for precision in ("fp32", "bf16"):
        with tempfile.TemporaryDirectory() as workspace:  # one each, since precision is not part of a run's id
            runs = [
                run_lowres(Path(workspace), *command, "--precision", precision, "--seed", seed)
                for seed in range(1, options.seeds + 1)
            ]
        cells = [
            f"{statistics.mean(values):{form}} ± {statistics.stdev(values):{form}}"
            for key, form in KEYS.items()
            for values in [[run[key] for run in runs]]
        ]
        rows.append([precision, *cells])
    print_table(["Precision", "Validation BLEU", "Validation loss"], rows)


if __name__ == "__main__":
    main()
