"""How often the 95% intervals of `lowres plot regularizers` and `interaction` cover effects that were planted.

python benchmarks/effects_coverage.py    (about a minute)
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import optuna

from lowres.experiments.effects.estimates import effects_of, interaction_of
from lowres.experiments.effects.factors import choose_factors, find_factors
from lowres.experiments.effects.observations import Observation, grouped
from lowres.metrics.noise import Floats
from lowres.metrics.significance import Resampled

KEYS = [f"regularization.{name}" for name in ("dropout", "label_smoothing", "decoder_layerdrop", "target_word_dropout")]
NOISE = 0.5
Design = Callable[[np.random.Generator], list[Observation]]


def truth(point: Floats) -> float:
    """Dropout 0.2 gains 2. No two settings interact."""
    return float(10 + 16 * point[0] - 30 * point[0] ** 2 - 5 * point[1] + 3 * point[2] - 20 * point[3] ** 2)


def observed(point: Floats, scores: Floats, in_table: bool = False) -> Observation:
    settings = {"model.kind": "rnn"} | dict(zip(KEYS, point.tolist(), strict=True))
    replicates = [Resampled(score, np.full(2, score), "") for score in scores] if in_table else []
    return Observation(5000, settings, float(scores.mean()), replicates)


def table(rows: list[tuple[int, ...]], replicates: int) -> Design:
    """A replicate moves all its rows alike."""

    def design(rng: np.random.Generator) -> list[Observation]:
        shifts, points = rng.normal(0, 1, replicates), 0.2 * np.array(rows)
        return [observed(point, rng.normal(truth(point) + shifts, NOISE), in_table=True) for point in points]

    return design


def unbalanced(noise_with_dropout: float) -> Design:
    """Dropout is on in a quarter of the trials, and there mostly with label smoothing."""

    def design(rng: np.random.Generator) -> list[Observation]:
        has_dropout = np.arange(32) < 8
        has_smoothing = rng.random(32) < np.where(has_dropout, 0.75, 0.25)
        points = np.column_stack([0.2 * has_dropout, 0.2 * has_smoothing, rng.uniform(0, 0.3, (32, 2))])
        return [observed(each, rng.normal(truth(each), noise_with_dropout if each[0] else NOISE, 1)) for each in points]

    return design


def tpe(rng: np.random.Generator) -> list[Observation]:
    """Its choices depend on the noise of earlier scores. A point that it repeats keeps its score, as a run does."""
    seen: dict[tuple[float, ...], Observation] = {}

    def score(trial: optuna.Trial) -> float:
        point = np.round([trial.suggest_float(key, 0, 0.4, step=0.1) for key in KEYS], 1)
        return seen.setdefault(tuple(point), observed(point, rng.normal(truth(point), NOISE, 1))).score

    sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(dict.fromkeys(KEYS, 0.0))
    study.optimize(score, n_trials=30)
    return list(seen.values())


def coverage(design: Design, draws: int) -> list[str]:
    rng, effects, interactions = np.random.default_rng(0), [], []
    for _ in range(draws):
        groups = grouped(design(rng))
        factors = find_factors(groups)
        dropout, smoothing = choose_factors(factors, ["dropout=0,0.2", "label_smoothing"])
        effects += [estimate.interval for _, estimate in effects_of(groups, factors, dropout)[0].estimates]
        interactions += [each.excess.interval for each in interaction_of(groups, factors, dropout, smoothing).crossings]
    hits = (
        [interval[0] <= planted <= interval[1] for interval in intervals if interval]
        for intervals, planted in ((effects, 2), (interactions, 0))
    )
    return [f"{np.mean(each):.1%} of {len(each)}" if each else "not estimated" for each in hits]


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    ten_rows = [row for row in product((0, 1), repeat=4) if sum(row) != 2]
    ladder = [tuple(int(step < row) for step in range(4)) for row in range(5)]
    designs = {
        "the ten rows of regularizers_by_size": (table(ten_rows, 1), 1000),
        "a ladder with three samples": (table(ladder, 3), 1000),
        "32 unbalanced trials": (unbalanced(NOISE), 1000),
        "those, with thrice the noise where dropout is on": (unbalanced(3 * NOISE), 1000),
        "30 trials of TPE": (tpe, 200),
    }
    print("| Design | Effect | Interaction |\n|---|---|---|")
    for name, (design, draws) in designs.items():
        print(f"| {name} | {' | '.join(coverage(design, draws))} |", flush=True)
