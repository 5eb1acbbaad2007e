"""One study at one corpus size: its stored trials, and handing them out to workers."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from filelock import BaseFileLock, Timeout
from optuna.trial import FrozenTrial, TrialState, create_trial

from lowres.data.catalog import open_corpus
from lowres.data.subsets import Size, Subset, format_size, parse_size, select_subset
from lowres.errors import InputError
from lowres.experiments.greedy import greedy_progress
from lowres.experiments.pruners import make_pruner
from lowres.experiments.samplers import propose
from lowres.experiments.space import Point
from lowres.experiments.study_design import Design
from lowres.experiments.study_status import (
    StudyFolder,
    StudyInfo,
    TrialList,
    TrialRecord,
    direction,
    ranked,
    trial_lock_name,
)
from lowres.experiments.study_storage import open_storage, storage_name
from lowres.runs import RunRequest
from lowres.transfer import source_digests
from lowres.version import NUMERICS_VERSION
from lowres.workspace import Workspace, check_name

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass(frozen=True)
class StudyPlan:
    """All that a worker needs to open a study. It is pickled, so it holds no password."""

    workspace: Workspace
    design: Design
    name: str
    size: str
    subset: Subset
    total: int

    def request(self, point: Point, rerun: int = 0) -> RunRequest:
        settings = self.design.settings
        subset = select_subset(self.subset.corpus, self.size, settings.sample + rerun) if rerun else self.subset
        return RunRequest(self.design.recipe(point), subset, settings.seed + rerun)


def size_labels(design: Design, sizes: Sequence[Size] | None) -> list[str]:
    return list(dict.fromkeys(format_size(parse_size(size)) for size in sizes or design.settings.sizes))


def study_name(design: Design, size: str, name: str | None) -> str:
    stem = re.sub(r"[^\w.+-]+", "-", design.sweep.name).lstrip(".+-") if name is None else check_name(name, "study")
    return check_name(f"{stem or 'study'}-{check_name(design.sweep.corpus, 'corpus')}-{size}", "study")


def plan_studies(
    workspace: Workspace,
    design: Design,
    trials: int | None = None,
    sizes: Sequence[Size] | None = None,
    name: str | None = None,
) -> list[StudyPlan]:
    """One study per size. `trials`, `sizes` and `name` replace the sweep's own."""
    total = design.total(trials)
    names = {size: study_name(design, size, name) for size in size_labels(design, sizes)}
    corpus = open_corpus(workspace, design.sweep.corpus)
    return [
        StudyPlan(workspace, design, names[size], size, select_subset(corpus, size, design.settings.sample), total)
        for size in names
    ]


def choose_finalists(design: Design, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The best trials with distinct runs."""
    settings = design.settings
    first_of_run: dict[str, TrialRecord] = {}
    for trial in ranked(trials, settings.objectives[0]):
        first_of_run.setdefault(trial.run, trial)
    return list(first_of_run.values())[: settings.finalists if settings.has_one_ranking else 0]


def design_facts(design: Design) -> dict[str, str]:
    """Those of a study's facts that its sweep file settles."""
    settings = design.settings
    return {f"the space of {dimension.key}": str(dimension) for dimension in design.space.dimensions} | {
        "the greedy order": "; ".join(" with ".join(sorted(set().union(*step))) for step in design.steps) or "none",
        "objectives": ", ".join(settings.objectives),
        "seed": str(settings.seed),
        "sample": str(settings.sample),
    }


def differences_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} was {old.get(key, 'absent')} and is now {new.get(key, 'absent')}"
        for key in {**old, **new}
        if old.get(key) != new.get(key) and key != "train.checkpoint_every"
    ]


class Study:
    """Opening one creates it, or checks that it is still the same study."""

    def __init__(self, plan: StudyPlan) -> None:
        self.plan = plan
        self.design = plan.design
        self.settings = plan.design.settings
        self.folder = StudyFolder(plan.workspace.studies / plan.name)
        self._directions = [direction(objective) for objective in self.settings.objectives]
        self._lock = plan.workspace.lock(f"study-{plan.name}")
        with plan.workspace.lock("studies"):  # for all studies, which may share a database whose tables are new
            info = self._describe()
            if self.folder.info.exists():
                info = self._check_unchanged(StudyInfo.read(self.folder.info), info)
            self._storage = open_storage(self.folder.journal, plan.workspace.lock(f"journal-{plan.name}"))
            self.optuna = optuna.create_study(
                study_name=plan.name,
                storage=self._storage,
                directions=self._directions,
                pruner=make_pruner(self.settings.pruner, self.design.sweep.recipe.train),
                load_if_exists=True,
            )
            if self.optuna.user_attrs.get("token", info.token) != info.token:
                raise InputError(
                    f"{storage_name()} holds a study {plan.name} whose runs are in another workspace; "
                    "set $LOWRES_HOME to that one, or start a new study with --name"
                )
            if "token" not in self.optuna.user_attrs:
                info.write(self.folder.info)
                self.optuna.set_user_attr("token", info.token)

    def trials(self) -> list[TrialRecord]:
        return [_record(trial) for trial in self._frozen_trials()]

    def is_searched(self) -> bool:
        with self._lock:
            trials = self._frozen_trials()
            return all(trial.state.is_finished() for trial in trials) and self._next_point(trials) is None

    def finalists(self) -> list[TrialRecord]:
        return choose_finalists(self.design, self.trials())

    @contextmanager
    def claim(self) -> Iterator[FrozenTrial | None]:
        """Hold a trial that lost its worker, or else a new one. None when there is neither just now."""
        with self._lock:
            claimed = self._claim_running() or (self._claim_running() if self._add_trial() else None)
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

    def finish(
        self, trial: optuna.Trial, state: TrialState, updates: int, values: list[float] | None = None, message: str = ""
    ) -> None:
        with self._lock:
            trial.set_user_attr("updates", updates)
            if message:
                trial.set_user_attr("message", message)
            self.optuna.tell(trial, values, state)
            self.write_trial_list()

    def write_trial_list(self, winner: int | None = None) -> None:
        with self._lock:
            TrialList(trials=self.trials(), winner=winner).write(self.folder.trials)

    def _frozen_trials(self) -> list[FrozenTrial]:
        return [trial for trial in self.optuna.get_trials(deepcopy=False) if "run" in trial.user_attrs]

    def _claim_running(self) -> tuple[FrozenTrial, BaseFileLock] | None:
        for trial in self._frozen_trials():
            if trial.state == TrialState.RUNNING:
                lock = self.plan.workspace.lock(trial_lock_name(self.plan.name, trial.number))
                try:
                    lock.acquire(timeout=0)
                except Timeout:
                    continue
                return trial, lock
        return None

    def _add_trial(self) -> bool:
        point = self._next_point(self._frozen_trials())
        if point is None:
            return False
        try:
            run = self.plan.request(point).id
        except InputError:  # in a space too large to check in full; the trial fails with the message
            run = ""
        distributions = {key: value for key, value in self.design.space.distributions.items() if key in point}
        # One write, where `ask` and `suggest` make several: a worker that dies leaves a whole trial or none.
        self.optuna.add_trial(
            create_trial(state=TrialState.RUNNING, params=point, distributions=distributions, user_attrs={"run": run})
        )
        self.write_trial_list()
        return True

    def _next_point(self, trials: list[FrozenTrial]) -> Point | None:
        design, settings = self.design, self.settings
        if len(trials) >= self.plan.total:
            return None
        if design.steps:
            return greedy_progress(design, [_record(trial) for trial in trials]).next_point
        # Optuna's grid sampler knows no conditions and works only inside `optimize`, so the grid is a list too.
        tried = {frozenset(trial.params.items()) for trial in trials}
        listed = next((point for point in design.enqueued + design.grid if frozenset(point.items()) not in tried), None)
        if listed is not None or design.grid:
            return listed
        return propose(settings.sampler, design.space, self._directions, trials, settings.seed)

    def _describe(self) -> StudyInfo:
        design, settings, subset = self.design, self.settings, self.plan.subset
        facts = design_facts(design) | {
            "the training data": f"{subset.manifest.size} pairs with digest {subset.manifest.digest[:16]}",
            "the validation data": f"digest {subset.corpus.info.digests['valid'][:16]}",
            "the BLEU tokenizer": subset.corpus.info.bleu_tokenizer,
            "the numerics version": str(NUMERICS_VERSION),
            "the storage": storage_name(),
        }
        for transfer in design.transfers():
            facts |= {f"the data of {name}": now for name, now in source_digests(transfer, subset.corpus).items()}
        return StudyInfo(
            name=self.plan.name,
            token=uuid.uuid4().hex,
            corpus=design.sweep.corpus,
            size=subset.manifest.size,
            objectives=settings.objectives,
            recipe=design.sweep.recipe,
            facts=facts,
        )

    def _check_unchanged(self, stored: StudyInfo, current: StudyInfo) -> StudyInfo:
        if differences := differences_between(*(info.recipe.flat() | info.facts for info in (stored, current))):
            raise InputError(
                f"study {stored.name} cannot resume: {'; '.join(differences)}. "
                "Undo that, or start a new study with --name; it reuses every finished run"
            )
        return stored


def _record(trial: FrozenTrial) -> TrialRecord:
    return TrialRecord(
        number=trial.number,
        state=trial.state.name,
        params=trial.params,
        # Optuna gives a pruned trial its last report as a value.
        values=trial.values if trial.state == TrialState.COMPLETE else None,
        run=trial.user_attrs["run"],
        updates=trial.user_attrs.get("updates", 0),
        message=trial.user_attrs.get("message", ""),
    )
