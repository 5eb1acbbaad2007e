"""What each pruner would have saved and lost on recorded learning curves. Nothing is trained.

    python benchmarks/pruner_replay.py [FOLDER] [--orders 200]

FOLDER holds the result.json files of an unpruned study, renamed so that they sort in trial order. The first is the
enqueued base recipe, which is never pruned; the others are also replayed in random orders.
"""

import argparse
import random
import statistics
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.trial import TrialState

from lowres.experiments.studies.pruners import CurveReporter, PrunerSettings, make_pruner
from lowres.metrics.catalog import LOSS, find_metric
from lowres.store.runs import RunResult

RECORDED = Path(__file__).parent / "curves" / "iwslt14-5k"


@dataclass(frozen=True)
class Replay:
    saved: float
    """The share of all updates."""
    survivors: list[RunResult]


def read_results(folder: Path) -> list[RunResult]:
    return [RunResult.read(path) for path in sorted(folder.glob("*.json"))]


def replay(settings: PrunerSettings, results: list[RunResult], name: str = "replay") -> Replay:
    """Hyperband's brackets depend on `name`."""
    pruner = make_pruner(settings, results[0].spec.recipe.train, is_enqueued=lambda trial: trial.number == 0)
    study = optuna.create_study(
        study_name=name, direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler()
    )
    spent, survivors = 0, []
    for number, result in enumerate(results):
        trial = study.ask()
        reporter = CurveReporter(trial, find_metric(settings.metric or "bleu", others=[LOSS]))
        if number > 0 and reporter.should_prune(result.curve[:-1]):
            study.tell(trial, state=TrialState.PRUNED)
        else:
            for validation in result.curve:
                reporter.report(validation)
            study.tell(trial, result.best.bleu)
            survivors.append(result)
        spent += reporter.last_update
    return Replay(1 - spent / sum(result.updates for result in results), survivors)


def replay_shuffled(settings: PrunerSettings, results: list[RunResult], orders: int) -> list[Replay]:
    draw, (base, *others) = random.Random(0), results
    return [replay(settings, [base, *draw.sample(others, len(others))], f"order-{order}") for order in range(orders)]


def candidates(max_updates: int) -> dict[str, PrunerSettings]:
    def after(share: float, **settings: object) -> PrunerSettings:
        return PrunerSettings.model_validate({"grace_updates": max(1, round(share * max_updates)), **settings})

    medians = {
        f"median of {metric}, from {share:.0%}": after(share, metric=metric)
        for metric in ("bleu", "chrf", "loss")
        for share in (0.3, 0.5, 0.7)
    }
    return {
        "the default": PrunerSettings(),
        "Optuna's default: median of bleu, from the start": after(0, startup_trials=5),
        **medians,
        "halving": PrunerSettings(kind="halving"),
        "hyperband": PrunerSettings(kind="hyperband"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=RECORDED)
    parser.add_argument("--orders", type=int, default=200)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    results = read_results(arguments.folder)
    top = sorted(results, key=lambda result: -result.best.bleu)[:3]
    print("| Pruner | Saved, as run | Winner kept, as run | Saved | Winner kept | Top 3 kept | BLEU lost |")
    print("|---|---|---|---|---|---|---|")
    for label, settings in candidates(results[0].spec.recipe.train.max_updates).items():
        as_run, shuffled = replay(settings, results), replay_shuffled(settings, results, arguments.orders)
        saved = statistics.fmean(each.saved for each in shuffled)
        kept = [statistics.fmean(result in each.survivors for each in shuffled) for result in top]
        found = statistics.fmean(max(result.best.bleu for result in each.survivors) for each in shuffled)
        print(
            f"| {label} | {as_run.saved:.0%} | {'yes' if top[0] in as_run.survivors else 'no'} | {saved:.0%} "
            f"| {kept[0]:.0%} | {statistics.fmean(kept):.0%} | {max(0, top[0].best.bleu - found):.2f} |"
        )


if __name__ == "__main__":
    main()
