"""How many models the default sampler evaluates before it is within 0.5 BLEU of the best, on Zhang & Duh's tables.

    python benchmarks/sampler_replay.py FOLDER [--pairs sw-en] [--seeds 100]

FOLDER holds PAIR.hyps and PAIR.evals from datasets/ of https://github.com/Este1le/hpo_nmt. Nothing is trained.
"""

import argparse
import statistics
from pathlib import Path

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState, create_trial

from lowres.experiments.studies.samplers import SamplerSettings, propose
from lowres.experiments.studies.space import Dimension, Space

COLUMNS = ("subwords", "layers", "width", "feedforward", "heads", "learning_rate")
TOLERANCE = 0.5

Table = dict[tuple[float, ...], float]


def read_table(folder: Path, pair: str) -> Table:
    settings, scores = ((folder / f"{pair}.{suffix}").read_text().splitlines() for suffix in ("hyps", "evals"))
    rows = zip(settings, scores, strict=True)
    return {tuple(map(float, setting.split())): float(score.split()[0]) for setting, score in rows}


def good_rows(table: Table) -> set[tuple[float, ...]]:
    best = max(table.values())
    return {row for row, bleu in table.items() if round(best - bleu, 6) <= TOLERANCE}


def replay(table: Table, seed: int) -> tuple[int, int]:
    """Models evaluated and trials made until the first hit. A hole in the table is a failed trial."""
    columns = zip(COLUMNS, zip(*table, strict=True), strict=True)
    space = Space(tuple(Dimension(key, CategoricalDistribution(sorted(set(values))), {}) for key, values in columns))
    good = good_rows(table)
    trials = []
    while True:
        point = propose(SamplerSettings(), space, ["maximize"], trials, seed)
        row = tuple(point[key] for key in COLUMNS)
        state = TrialState.COMPLETE if row in table else TrialState.FAIL
        trials.append(create_trial(state=state, value=table.get(row), params=point, distributions=space.distributions))
        if row in good:
            return sum(trial.state == TrialState.COMPLETE for trial in trials), len(trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", nargs="+", default=["sw-en", "zh-en", "ja-en", "en-ja"])
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| Pair | Models | Within 0.5 | Random search | Default sampler | Ratio | Median | Worst | With holes |")
    print("|---|---|---|---|---|---|---|---|---|")
    for pair in arguments.pairs:
        table = read_table(arguments.folder, pair)
        good = len(good_rows(table))
        random_search = (len(table) + 1) / (good + 1)  # the exact expectation, without replacement
        models, trials = zip(*(replay(table, seed) for seed in range(1, arguments.seeds + 1)), strict=True)
        mean, error = statistics.fmean(models), statistics.stdev(models) / len(models) ** 0.5
        print(
            f"| {pair} | {len(table)} | {good} | {random_search:.1f} | {mean:.1f} ± {error:.1f} "
            f"| {mean / random_search:.2f} | {statistics.median(models):g} | {max(models)} "
            f"| {statistics.fmean(trials):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
