"""What a study would cost, for `--dry-run`. It reads the workspace and changes nothing."""

import random
import statistics
from dataclasses import dataclass

from lowres.core.messages import warn
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import parse_size
from lowres.data.corpora.transfer import missing_sources, source_digests, warn_of_missing
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.plan import study_name
from lowres.experiments.studies.settling import settle_to_run
from lowres.experiments.studies.space import Point
from lowres.runs.estimate import Estimator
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
    basis: str
    """What the estimate of time rests on."""


def check_sources(workspace: Workspace, design: Design) -> None:
    """Whatever is already there is checked as the study would check it. The rest gets a warning."""
    transfers, corpus = design.transfers(), prepared_corpus(workspace, design.sweep.corpus)
    warn_of_missing(workspace, design.sweep.corpus, transfers)
    for transfer in transfers:
        if corpus and not missing_sources(transfer, workspace):
            source_digests(transfer, corpus)


def estimate_cost(workspace: Workspace, design: Design, size: str, total: int, name: str | None) -> StudyCost:
    folder = StudyFolder(workspace.studies / study_name(design, size, name))
    corpus = prepared_corpus(workspace, design.sweep.corpus)
    design = settle_to_run(design, folder.read_info() if folder.has_begun else None, corpus)
    stored = folder.read_trials()
    finished = sum(trial.state != "RUNNING" and not trial.will_retry for trial in stored.trials)
    recipes = [design.recipe(point) for point in _typical_points(design)]
    if design.steps:  # a candidate that the base recipe already has needs no trial
        total = min(total, 1 + sum(recipe.flat() != design.sweep.recipe.flat() for recipe in recipes))
    left = max(0, total - finished)
    is_concluded = stored.winner is not None and not left
    reruns = 0 if is_concluded else most_reruns(design, total)
    pairs = parse_size(size) or (corpus.info.pairs["train"] if corpus else None)
    if corpus and pairs and pairs > corpus.info.pairs["train"]:
        warn(f"corpus {corpus.info.name} has {corpus.info.pairs['train']:,} training pairs, too few for {size}")
    updates = statistics.fmean(recipe.train.max_updates for recipe in recipes)
    estimator = Estimator(workspace)
    seconds = statistics.fmean(estimator.seconds(recipe, pairs) for recipe in recipes)
    runs = left + reruns
    return StudyCost(
        folder.path.name, size, total, finished, reruns, round(runs * updates), runs * seconds, estimator.basis
    )


def most_reruns(design: Design, trials: int) -> int:
    """Of the finalists, and of the base recipe if it is not among them."""
    settings = design.settings
    finalists = min(settings.finalists, trials) if settings.has_one_ranking else 0
    return (finalists + 1) * settings.reruns if finalists else 0


def _typical_points(design: Design) -> list[Point]:
    if design.steps:
        return [candidate for step in design.steps for candidate in step]
    draw = random.Random(0)
    return [design.space.point(lambda each: each.random_value(draw)) for _ in range(POINTS_TO_AVERAGE)]
