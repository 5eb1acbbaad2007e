"""What each pruner would have saved and lost on recorded learning curves. Nothing is trained.

A cell has the percentages of updates saved, of orders whose winner is within 0.3 BLEU or 2% in perplexity of the best
run, and of the best three runs that were kept. Each order replays a bank's runs in a random sequence.

The default was chosen on the first three banks, and the others were held out. The published banks are Zhang & Duh's
(2024) curves of validation perplexity, of which each order draws 24 of one language pair. Those runs stopped early, so
a pruner that waits for a share of `max_updates` is given that share of their median length.
"""

import argparse
import gzip
import json
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optuna
from measure import print_table
from optuna.trial import TrialState

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.sections import TrainSettings
from lowres.experiments.studies.pruners import GRACE_SHARE, CurveReporter, PrunerSettings, make_pruner
from lowres.metrics.catalog import BLEU, LOSS
from lowres.store.run_records import RunResult, Validation
from lowres.store.runs import run_folder
from lowres.store.studies import StudyFolder
from lowres.store.workspace import Workspace

RECORDED = Path(__file__).parent / "curves"
ENQUEUED = {"generated": 1, "iwslt14-5k": 1, "multi30k-5k": 0}  # leading runs that stay first and are never pruned
PUBLISHED = {"sw-en": ["material-sw-en"], "zh-en, ja-en, en-ja": ["ted-zh-en", "robust19-ja-en", "robust19-en-ja"]}
COLUMNS = ["generated", "iwslt14-5k", "sw-en", "zh-en, ja-en, en-ja", "multi30k-5k"]
KINDS = ["forecast", "median", "halving", "hyperband"]
DRAWN = 24
TOLERANCE = {BLEU: 0.3, LOSS: math.log(1.02)}

Curve = list[Validation]


@dataclass(frozen=True)
class Bank:
    order: Callable[[int], list[Curve]]
    metric: MetricInfo
    max_updates: int
    usual_updates: float
    enqueued: int = 0


def recorded_bank(folder: Path, enqueued: int) -> Bank:
    results = [RunResult.read(path) for path in sorted(folder.glob("*.json"))]
    first, others = ([result.curve for result in part] for part in (results[:enqueued], results[enqueued:]))
    updates = results[0].spec.recipe.train.max_updates
    return Bank(lambda seed: first + random.Random(seed).sample(others, len(others)), BLEU, updates, updates, enqueued)


def published_bank(path: Path, names: list[str]) -> Bank:
    unknown = dict.fromkeys(Validation.model_fields.keys() - {"update", "loss", "extra"}, 0.0)
    pairs: dict[str, list[Curve]] = {name: [] for name in names}
    for record in json.loads(gzip.decompress(path.read_bytes())):
        if record["dataset_name"] in pairs:
            points = enumerate(record["perplexity_curve"], 1)
            pairs[record["dataset_name"]].append(
                [Validation(update=at, loss=math.log(p), **unknown) for at, p in points]
            )
    lengths = [len(curve) for curves in pairs.values() for curve in curves]

    def order(seed: int) -> list[Curve]:
        return random.Random(seed).sample(pairs[names[seed % len(names)]], DRAWN)

    return Bank(order, LOSS, max(lengths) + 1, statistics.median(lengths))


def replay(kind: str, bank: Bank, seed: int) -> tuple[float, float, float]:
    """One order's three shares."""
    grace = {"grace_updates": round(GRACE_SHARE[kind] * bank.usual_updates)} if kind in GRACE_SHARE else {}
    settings, train = PrunerSettings(kind=kind, **grace), TrainSettings(max_updates=bank.max_updates)
    pruner = make_pruner(settings, train, is_enqueued=lambda trial: trial.number < bank.enqueued)
    study = optuna.create_study(
        study_name=f"order-{seed}", direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler()
    )
    curves, spent, kept = bank.order(seed), 0, []
    scores = [max(point.oriented(bank.metric) for point in curve) for curve in curves]
    for number, curve in enumerate(curves):
        trial = study.ask()
        reporter = CurveReporter(trial, bank.metric, spared=number < bank.enqueued)
        if reporter.should_prune(curve[:-1]):
            study.tell(trial, state=TrialState.PRUNED)
        else:
            reporter.report(curve[-1])
            study.tell(trial, scores[number])
            kept.append(number)
        spent += reporter.last_update
    top = sorted(range(len(curves)), key=lambda number: -scores[number])[:3]
    is_close = max(scores) - study.best_value <= TOLERANCE[bank.metric]
    return 1 - spent / sum(curve[-1].update for curve in curves), is_close, len(set(top) & set(kept)) / 3


def record(study: Path, folder: Path) -> None:
    """Result records hold settings, scores and digests, and no text."""
    workspace, trials = Workspace(study.parents[1]), StudyFolder(study).read_trials().trials
    if any(trial.state != "COMPLETE" for trial in trials):
        raise SystemExit(f"{study} has trials that are not complete")
    folder.mkdir(exist_ok=True)
    for trial in trials:
        result = RunResult.read(run_folder(workspace, trial.run).result)
        rounded = json.loads(result.model_dump_json(), parse_float=lambda text: float(f"{float(text):.6g}"))
        (folder / f"{trial.number:02}.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("published", type=Path, nargs="?", help="nmtlc.pkl's records, as a gzipped JSON list")
    parser.add_argument("--orders", type=int, default=60)
    parser.add_argument("--pruners", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument(
        "--record", type=Path, nargs=2, metavar=("STUDY", "FOLDER"), help="only store an unpruned study as a bank"
    )
    options = parser.parse_args()
    if options.record:
        record(options.record[0].resolve(), options.record[1])
        return
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    banks = {
        name: recorded_bank(RECORDED / name, first) for name, first in ENQUEUED.items() if (RECORDED / name).exists()
    }
    if options.published:
        banks |= {name: published_bank(options.published, names) for name, names in PUBLISHED.items()}
    columns = [name for name in COLUMNS if name in banks]

    def cell(kind: str, bank: Bank) -> str:
        shares = zip(*(replay(kind, bank, seed) for seed in range(options.orders)), strict=True)
        return ", ".join(f"{100 * statistics.fmean(share):.0f}" for share in shares)

    rows = [[f"`{kind}`", *(cell(kind, banks[name]) for name in columns)] for kind in options.pruners]
    print_table(["Pruner", *columns], rows)


if __name__ == "__main__":
    main()
