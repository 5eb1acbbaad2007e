"""What a study would cost, for `--dry-run`. It reads the workspace and changes nothing."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from lowres.core.messages import warn
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import parse_size
from lowres.data.corpora.transfer import missing_sources, source_digests, warn_of_missing
from lowres.experiments.budget import Budget, Subtotal, as_priced, known_pairs, unfilled
from lowres.experiments.studies import forecast
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.plan import study_name
from lowres.experiments.studies.settling import settle_to_run
from lowres.experiments.studies.space import Point
from lowres.experiments.workers.resources import Resources
from lowres.runs.estimate import Estimator, Span, aligning_seconds
from lowres.runs.workload import checkpoint_bytes, finished_bytes
from lowres.store.corpora import CorpusInfo
from lowres.store.studies import StudyFolder
from lowres.store.workspace import Workspace

POINTS_TO_AVERAGE = 20


@dataclass(frozen=True)
class StudyCost:
    name: str
    size: str
    trials: int
    finished: int
    """Trials that have ended in this workspace."""
    reruns: int
    """Of finalists and the base recipe, still to come."""
    updates: int
    """For what is left, with no pruning, early stopping or reuse of runs."""
    seconds: float
    """Of all workers together, at most."""
    least_seconds: float
    disk_bytes: int
    basis: str
    """What the estimate of time rests on."""

    @property
    def runs(self) -> int:
        return max(0, self.trials - self.finished) + self.reruns


def check_sources(workspace: Workspace, design: Design) -> None:
    """Whatever is already there is checked as the study would check it. The rest gets a warning."""
    transfers, corpus = design.transfers(), prepared_corpus(workspace, design.sweep.corpus)
    warn_of_missing(workspace, design.sweep.corpus, transfers)
    for transfer in transfers:
        if corpus and not missing_sources(transfer, corpus):
            source_digests(transfer, corpus)


def estimate_studies(
    workspace: Workspace, design: Design, sizes: Sequence[str], total: int, name: str | None, resources: Resources
) -> tuple[list[StudyCost], Budget]:
    """Of the sizes that the corpus can fill."""
    corpus = prepared_corpus(workspace, design.sweep.corpus)
    info = corpus.info if corpus else None
    pairs = known_pairs(design.sweep.corpus, info)
    if left_out := unfilled(sizes, pairs):
        warn(f"corpus {design.sweep.corpus} has {pairs['train']:,} training pairs, too few for {', '.join(left_out)}")
    estimator, costs, chains = Estimator(workspace, resources.setup), [], []
    for size in (size for size in sizes if size not in left_out):
        folder = StudyFolder(workspace.studies / study_name(design, size, name))
        stored = folder.read_info() if folder.has_begun else None
        settled = settle_to_run(design, stored, corpus, has_begun=folder.has_begun)
        cost, chain = _estimate(estimator, settled, folder, size, total, info)
        costs.append(cost)
        chains.append(chain)
    subtotals = [Subtotal(one.size, one.runs, Span(one.least_seconds, one.seconds), one.disk_bytes) for one in costs]
    recipes = [design.recipe(point) for point in _typical_points(design)]
    notes = [estimator.stopping_basis] if any(recipe.train.patience for recipe in recipes) else []
    if _earliest_pruning(design):
        notes.append("the least time has every trial pruned as early as allowed")
    checkpoint = max(map(checkpoint_bytes, recipes))
    return costs, Budget(
        subtotals, resources, Span.total(chains), checkpoint, estimator.basis, "; ".join(notes), left_out
    )


def _estimate(
    estimator: Estimator, design: Design, folder: StudyFolder, size: str, total: int, info: CorpusInfo | None
) -> tuple[StudyCost, Span]:
    """Also the time of the runs that wait for each other: a greedy search's steps, or a trial and the reruns."""
    stored = folder.read_trials()
    finished = sum(trial.state != "RUNNING" and not trial.will_retry for trial in stored.trials)
    recipes = [design.recipe(point) for point in _typical_points(design)]
    if design.steps:  # a candidate that the base recipe already has needs no trial
        total = min(total, 1 + sum(recipe.flat() != design.sweep.recipe.flat() for recipe in recipes))
    left = max(0, total - finished)
    reruns = 0 if stored.winner is not None and not left else most_reruns(design, total)
    recipes, pairs = [as_priced(recipe, info) for recipe in recipes], known_pairs(design.sweep.corpus, info)
    train, valid = parse_size(size) or pairs.get("train"), pairs.get("valid")
    run = Span.total(estimator.span(recipe, train, valid) for recipe in recipes).times(1 / len(recipes))
    prunable, saved = 0, 0.0
    if earliest := _earliest_pruning(design):
        prunable = max(0, total - max(finished, len(design.enqueued), design.settings.pruner.startup))
        pruned = statistics.fmean(estimator.seconds(recipe, train, valid, earliest) for recipe in recipes)
        saved = prunable * max(0.0, run.low - pruned)
    runs = left + reruns
    aligning = {recipe.subwords: taken for recipe in recipes if (taken := aligning_seconds(recipe, train))}
    subsets = bool(left) + (design.settings.reruns if reruns else 0)
    seconds = run.times(runs).plus(min(runs, subsets * len(aligning)) * max(aligning.values(), default=0))
    model = statistics.fmean(map(finished_bytes, recipes))
    checkpoint = statistics.fmean(map(checkpoint_bytes, recipes))  # a pruned run keeps its own
    cost = StudyCost(
        name=folder.path.name,
        size=size,
        trials=total,
        finished=finished,
        reruns=reruns,
        updates=round(runs * statistics.fmean(recipe.train.max_updates for recipe in recipes)),
        seconds=seconds.high,
        least_seconds=seconds.low - saved,
        disk_bytes=round((runs - prunable) * model + prunable * checkpoint),
        basis=estimator.basis,
    )
    return cost, run.times(min(left, len(design.steps) or 1) + bool(reruns))


def _earliest_pruning(design: Design) -> int:
    """The first update at which a trial can be pruned, or 0 if none can."""
    pruner, train = design.settings.pruner, design.sweep.recipe.train
    if not design.settings.has_learning_curve or pruner.kind == "none":
        return 0
    if pruner.is_class:
        return train.validate_every
    default = round(forecast.GRACE_SHARE * train.max_updates) if pruner.kind == "forecast" else pruner.grace(train)
    return max(pruner.grace_updates or default, train.validate_every)


def most_reruns(design: Design, trials: int) -> int:
    """Of the finalists, and of the base recipe if it is not among them."""
    settings = design.settings
    finalists = min(settings.finalists * len(design.networks), trials) if settings.has_one_ranking else 0
    return (finalists + 1) * settings.reruns if finalists else 0


def _typical_points(design: Design) -> list[Point]:
    if design.steps:
        return [candidate for step in design.steps for candidate in step]
    draw = random.Random(0)
    return [design.space.point(lambda each: each.random_value(draw)) for _ in range(POINTS_TO_AVERAGE)]
