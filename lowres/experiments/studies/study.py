"""One study at one corpus size: its stored trials, and handing them out to workers."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import optuna
from filelock import BaseFileLock, Timeout
from optuna.trial import FrozenTrial, TrialState, create_trial

from lowres.core.errors import InputError
from lowres.core.settings.recipe import LOADED
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.files import remove_outdated_plugins
from lowres.experiments.studies.greedy import greedy_progress
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.plan import StudyPlan, differences_between, metric_sources
from lowres.experiments.studies.pruners import CurveReporter, WithinNetwork, make_pruner
from lowres.experiments.studies.samplers import propose
from lowres.experiments.studies.space import Point
from lowres.experiments.studies.storage import current_trials, open_storage, storage_name, stored_info, trial_record
from lowres.store.studies import (
    StudyFolder,
    StudyInfo,
    TrialList,
    TrialRecord,
    contenders,
    direction,
    ranked,
    trial_curve,
    trial_lock_name,
)
from lowres.store.workspace import Damaged


def choose_finalists(design: Design, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """Each network's best trials with distinct runs, best first."""
    settings, objective = design.settings, design.settings.objectives[0]
    chosen = []
    for network in design.networks if settings.has_one_ranking else ():
        first_of_run: dict[str, TrialRecord] = {}
        for trial in contenders((one for one in trials if design.network_of(one.params) == network), objective):
            first_of_run.setdefault(trial.run, trial)
        chosen += list(first_of_run.values())[: settings.finalists]
    return ranked(sorted(chosen, key=lambda trial: trial.number), objective)


class Study:
    """Opening one creates it, or checks that it is still the same study and mends its files from each other."""

    def __init__(self, plan: StudyPlan) -> None:
        self.plan = plan
        self.design = plan.design
        self.settings = plan.design.settings
        self.folder = StudyFolder(plan.workspace.studies / plan.name)
        self._directions = [direction(objective) for objective in self.settings.objectives]
        self._lock = plan.workspace.lock(f"study-{plan.name}")
        # One lock for all studies, which may share a database whose tables are new.
        with plan.workspace.lock("studies"), self._lock, quiet_optuna():
            info, stored = plan.describe(), stored_info(plan.workspace, self.folder)
            listed = TrialList.read_if_intact(self.folder.trials)
            if stored:
                mended = self._with_mended_plugins(stored, info, listed.trials) if listed else stored
                _check_unchanged(mended, info)
                remove_outdated_plugins(stored.recipe, info.recipe, self.folder.path)
                recipe = mended.recipe.model_copy(update={"metrics": info.recipe.metrics})  # some decide nothing
                info = mended.model_copy(update={"recipe": recipe, "pruner": info.pruner})
            self._storage = open_storage(plan.workspace, self.folder)
            if not stored:
                self._check_runs(listed.trials if listed else [])
            pruner = make_pruner(self.settings.pruner, self.design.sweep.recipe.train, self.is_enqueued)
            self.optuna = optuna.create_study(
                study_name=plan.name,
                storage=self._storage,
                directions=self._directions,
                pruner=pruner if self.settings.pruner.is_class else WithinNetwork(pruner, self.design.network_of),
                load_if_exists=True,
            )
            self._store(info, is_known=bool(stored))
            if listed:
                self._restore(listed.trials)
            elif self.folder.trials.exists() or self.trials():
                self.write_trial_list()

    def trials(self) -> list[TrialRecord]:
        return [trial_record(trial, self.settings.objectives[0]) for trial in current_trials(self.optuna)]

    def is_enqueued(self, trial: FrozenTrial) -> bool:
        return trial.params in self.design.enqueued

    def is_searched(self) -> bool:
        with self._lock:
            trials = current_trials(self.optuna)
        if not all(trial.state.is_finished() for trial in trials):
            return False
        return self._listed_point(trials) is None and not self._wants_proposal(trials)

    def finalists(self) -> list[TrialRecord]:
        return choose_finalists(self.design, self.trials())

    @contextmanager
    def claim(self) -> Iterator[FrozenTrial | None]:
        """Hold a trial that lost its worker, or else a new one. None when there is neither just now."""
        claimed = self._claim_running() or self._claim_new()
        if claimed is None:
            yield None
            return
        trial, lock = claimed
        try:
            yield trial
        finally:
            lock.release()

    def live(self, trial: FrozenTrial) -> optuna.Trial:
        study_id = self._storage.get_study_id_from_name(self.plan.name)
        return optuna.Trial(self.optuna, self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number))

    def reporter(self, trial: FrozenTrial) -> CurveReporter | None:
        """Known recipes are the yardstick, so enqueued trials report but are never pruned."""
        if not self.settings.has_learning_curve:
            return None
        metric = self.design.pruned_by
        return CurveReporter(self.live(trial), metric, trial.intermediate_values, spared=self.is_enqueued(trial))

    def finish(self, trial: optuna.Trial, state: TrialState, values: list[float] | None = None, **facts: Any) -> None:
        """`facts` are fields of its TrialRecord."""
        with self._lock:
            self._tell(trial, state, values, facts)
            self.write_trial_list()

    def set_aside(self, trial: optuna.Trial, updates: int, message: str) -> None:
        """Count a trial as failed until `reopen`. Optuna never reopens one, so there it stays running."""
        with self._lock:
            trial.set_user_attr("setback", {"updates": updates, "message": message})
            self.write_trial_list()

    def reopen(self) -> None:
        with self._lock:
            for trial in current_trials(self.optuna):
                if trial.user_attrs.get("setback"):
                    self.live(trial).set_user_attr("setback", {})

    def amend(self, number: int, facts: dict[str, Any]) -> None:
        """Replace fields of a complete trial, which Optuna keeps as it was told."""
        with self._lock:
            self.optuna.set_user_attr(f"trial {number}", facts)
            self.write_trial_list()

    def write_trial_list(self, winner: int | None = None) -> None:
        with self._lock:
            TrialList(trials=self.trials(), winner=winner).write(self.folder.trials)

    def _tell(self, trial: optuna.Trial, state: TrialState, values: list[float] | None, facts: dict[str, Any]) -> None:
        for name, fact in facts.items():
            if fact:
                trial.set_user_attr(name, fact)
        self.optuna.tell(trial, values, state)

    def _claim_running(self) -> tuple[FrozenTrial, BaseFileLock] | None:
        with self._lock:
            for trial in current_trials(self.optuna):
                if trial.state == TrialState.RUNNING:
                    lock = self.plan.workspace.lock(trial_lock_name(self.plan.name, trial.number))
                    with suppress(Timeout):
                        lock.acquire(timeout=0)
                        return copy.deepcopy(trial), lock
        return None

    def _claim_new(self) -> tuple[FrozenTrial, BaseFileLock] | None:
        # A proposal can take many seconds, in which other workers must be able to end their trials.
        with self.plan.workspace.lock(f"proposal-{self.plan.name}"):
            with self._lock:
                trials = current_trials(self.optuna)
            point, settings = self._listed_point(trials), self.settings
            if point is None and self._wants_proposal(trials):
                point = propose(settings.sampler, self.design.space, self._directions, trials, settings.seed)
            if point is None:
                return None
            run = self.plan.run_id(point)
            with self._lock:
                self._add(point, run)
                self.write_trial_list()
                return self._claim_running()

    def _add(self, point: Point, run: str) -> None:
        distributions = {key: value for key, value in self.design.space.distributions.items() if key in point}
        # One write, where `ask` and `suggest` make several: a worker that dies leaves a whole trial or none.
        self.optuna.add_trial(
            create_trial(state=TrialState.RUNNING, params=point, distributions=distributions, user_attrs={"run": run})
        )

    def _wants_proposal(self, trials: list[FrozenTrial]) -> bool:
        return len(trials) < self.plan.total and not self.design.everything

    def _listed_point(self, trials: list[FrozenTrial]) -> Point | None:
        design, total = self.design, self.plan.total
        # A whole greedy search may need more trials than it has candidates: a retried one can change a step's winner.
        if len(trials) >= total and not (design.steps and total == design.everything):
            return None
        if design.steps:
            objective = self.settings.objectives[0]
            return greedy_progress(design, [trial_record(trial, objective) for trial in trials]).next_point
        # Optuna's grid sampler knows no conditions and works only inside `optimize`, so the grid is a list too.
        tried = {frozenset(trial.params.items()) for trial in trials}
        return next((point for point in design.enqueued + design.grid if frozenset(point.items()) not in tried), None)

    def _with_mended_plugins(self, stored: StudyInfo, now: StudyInfo, trials: Sequence[TrialRecord]) -> StudyInfo:
        """A plug-in that stopped the study may have been mended since. It may change until a result depends on it."""
        ended = [trial for trial in trials if trial.state != "RUNNING" and not trial.will_retry]
        if not ended:
            recipe = stored.recipe.model_copy(update={name: getattr(now.recipe, name) for name in LOADED})
            facts = stored.facts | metric_sources(self.design)
            return stored.model_copy(update={"recipe": recipe, "facts": facts, "objectives": now.objectives})
        if stored.recipe.plugins != now.recipe.plugins and all(self.plan.run_id(t.params) == t.run for t in ended):
            recipe = stored.recipe.model_copy(update={"plugins": now.recipe.plugins})  # they were off in those trials
            return stored.model_copy(update={"recipe": recipe})
        return stored

    def _store(self, info: StudyInfo, is_known: bool) -> None:
        held = self.optuna.user_attrs
        if held.get("token", info.token) != info.token:
            if is_known or not (self.folder.has_begun or self.folder.journal.exists()):
                raise InputError(
                    f"{storage_name()} holds a study {info.name} whose runs are in another workspace, or whose folder "
                    "was deleted; set $LOWRES_HOME to that workspace, or start a new study with --name"
                )
            self._check_runs(self.trials(), self.optuna.directions[0].name.lower())
            info = info.model_copy(update={"token": held["token"]})
        if StudyInfo.read_if_intact(self.folder.info) != info:
            info.write(self.folder.info)
        for name, value in {"token": info.token, "info": info.model_dump_json()}.items():
            if held.get(name) != value:
                self.optuna.set_user_attr(name, value)

    def _check_runs(self, trials: Sequence[TrialRecord], way: str | None = None) -> None:
        """With no record of what the study was, its trials' runs show whether the sweep still describes it."""
        is_same = all(self.plan.run_id(trial.params) == trial.run for trial in trials)
        if not is_same or way not in (None, self._directions[0]):
            remedy = "restore it from a copy, or start a new study with --name; it reuses every finished run"
            raise Damaged(self.folder.info, remedy, "is missing or damaged, and the sweep gives other runs than it did")

    def _restore(self, listed: Sequence[TrialRecord]) -> None:
        """The list is written after the storage, so it is ahead only of one that was cut or deleted."""
        held = {trial.number for trial in current_trials(self.optuna)}
        for record in listed:
            if record.number not in held:
                self._add(record.params, record.run)
        for trial, record in zip(current_trials(self.optuna), listed, strict=False):
            if trial.state == TrialState.RUNNING and record.state in ("COMPLETE", "PRUNED"):
                if reporter := self.reporter(trial):
                    for validation in trial_curve(self.plan.workspace, record):
                        reporter.report(validation)
                facts = record.model_dump(include={"run", "updates", "collapsed", "tiebreak"})
                self._tell(self.live(trial), TrialState[record.state], record.values, facts)


def _check_unchanged(stored: StudyInfo, current: StudyInfo) -> None:
    if differences := differences_between(*(info.recipe.flat() | info.facts for info in (stored, current))):
        raise InputError(
            f"study {stored.name} cannot resume: {'; '.join(differences)}. "
            "Undo that, or start a new study with --name; it reuses every finished run"
        )
