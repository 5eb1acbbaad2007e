"""`lowres.study`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lowres.api.arguments import (
    Changes,
    Choices,
    PathArgument,
    Plugins,
    SweepArgument,
    choice_words,
    make_launch,
    make_runtime,
    open_sweep,
    open_workspace,
    optional_path,
    sweep_call,
)
from lowres.api.results import DataFrame, SweepCall, SweepResult, data_frame
from lowres.api.sweep_export import export_study, prepare_export
from lowres.api.train import Run
from lowres.api.verb import verb
from lowres.core.errors import InputError, RunFailed
from lowres.core.settings.runtime import Precision
from lowres.experiments.budget import Budget
from lowres.experiments.studies.answer import Answer, conclude
from lowres.experiments.studies.cost import StudyCost, check_sources, estimate_studies
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.minutes import check_auto_size, fit_study
from lowres.experiments.studies.plan import plan_studies, size_labels
from lowres.experiments.studies.storage import database_errors
from lowres.experiments.studies.worker import run_studies
from lowres.experiments.workers.resources import planned_resources
from lowres.reports.dashboards.wandb.summary import log_study
from lowres.store.corpora import CorpusInfo
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.studies import objective_name
from lowres.store.workspace import Workspace


@dataclass(frozen=True, repr=False)
class StudyResult(SweepResult):
    """What a sweep's studies found, one for each size. After a dry run it has only their `cost`."""

    call: SweepCall
    workspace: Path
    answers: Sequence[Answer] = ()
    corpus: CorpusInfo | None = None
    estimates: Sequence[StudyCost] = ()
    budget: Budget | None = None

    in_repr = ("names",)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.answers] or [each.name for each in self.estimates]

    @property
    def trials(self) -> DataFrame:
        """A line for each trial, with a column for each objective and each searched setting."""
        return data_frame(
            {"size": answer.size, "number": trial.number, "state": trial.state, "value": trial.value}
            | trial.value_of_each(answer.design.settings.objectives)
            | {key: trial.params.get(key) for key in answer.design.space.distributions}
            | {"updates": trial.updates, "run": trial.run, "best": trial == answer.best}
            | {"collapsed": trial.collapsed, "message": trial.message}
            for answer in self.answers
            for trial in answer.trials
        )

    @property
    def winners(self) -> DataFrame:
        """The best settings: a line for each size and network, with its tuning budget."""
        return data_frame(
            {key: held for key, held in one.items() if key != "params"} | one["params"] for one in self.winner_dicts()
        )

    def winner_dicts(self) -> list[dict[str, Any]]:
        """As in --json. `params` has each searched setting that the winner's recipe has, whether chosen or kept."""
        return [
            {"size": found.size, "network": winner.network, "trial": winner.trial, "run": winner.run}
            | {"value": winner.value, **found.budget(winner.network).model_dump()}
            | {"params": answer.design.searched_settings(winner.params)}
            for answer in self.answers
            if (found := answer.winners)
            for winner in found.winners
        ]

    @property
    def ladders(self) -> dict[str, Path]:
        """By size, the sweep for `lowres.table` that leads from the base recipe to that size's winners."""
        return {answer.size: answer.ablation_file for answer in self.answers if answer.ablation_file}

    @property
    def finalists(self) -> DataFrame:
        """The best trials, with the mean of their reruns on other samples and seeds."""
        lines = (
            {"size": answer.size, "number": one.trial.number, "value": one.trial.value} | vars(one) | {"mean": one.mean}
            for answer in self.answers
            for one in answer.finalists
        )
        return data_frame(lines, ["size", "number", "value", "mean", "values", "runs", "collapsed"])

    @property
    def margins(self) -> DataFrame:
        """The winner's lead over the base recipe and the runner-up, and whether that is within noise."""
        lines = (
            {"size": answer.size, **asdict(margin), "within_noise": margin.within_noise}
            for answer in self.answers
            for margin in answer.margins
        )
        return data_frame(lines, ["size", "over", "lead", "interval", "within_noise"])

    @property
    def importances(self) -> DataFrame:
        """Empty until a study has enough trials to tell."""
        lines = (
            {"size": answer.size, "setting": key, "importance": share}
            for answer in self.answers
            for key, share in (answer.importances or {}).items()
        )
        return data_frame(lines, ["size", "setting", "importance"])

    @property
    def cost(self) -> DataFrame:
        """After a dry run, a line for each study with the updates, worker time and disk space that it needs."""
        return data_frame(map(asdict, self.estimates))

    @property
    def best(self) -> Run:
        """The winner's run; with several sizes, that of the last."""
        if not self.answers:
            raise InputError("a dry run has no best trial")
        if not (trial := self.answers[-1].best):
            raise RunFailed(self.failure)
        folder = run_folder(Workspace(self.workspace), trial.run)
        if not folder.result.exists():
            raise InputError(f"the best trial's run {trial.run} has been removed; the same call trains it again")
        return Run(RunResult.read(folder.result), folder.path, self.workspace)

    @property
    def failure(self) -> str:
        """Why a study has no winner, or nothing."""
        for answer in self.answers:
            if not answer.best:
                reason = next((trial.message for trial in answer.trials if trial.message), "all were pruned")
                return f"no trial of {answer.name} completed: {reason}"
        return ""

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield f"study {', '.join(self.names)}"
        if not self.corpus:
            yield self.cost
            yield from self.budget.summary() if self.budget else ()
            return
        yield from (self.corpus.overlap_note("valid"), self.failure)
        for answer in self.answers:
            if best := answer.best:
                objective = objective_name(answer.design.settings.objectives[0])
                yield f"best at size {answer.size} by {objective}: trial {best.number}, run {best.run}"
                yield from (margin.sentence(answer.design.settings.objectives[0]) for margin in answer.margins)
        yield from (self.winners, self.trials.drop(columns="value"), self.finalists, self.importances)


@verb
def study(
    sweep: SweepArgument,
    *,
    settings: Changes = None,
    trials: int | None = None,
    minutes: float | None = None,
    corpus: str | None = None,
    sizes: Choices = None,
    name: str | None = None,
    plugins: Plugins = (),
    dry_run: bool = False,
    export: PathArgument | None = None,
    workers: int = 1,
    slurm: bool = False,
    sbatch: Sequence[str] | str = (),
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> StudyResult:
    """Search for the best settings, or go on after any stop. `lowres study --help` explains the options.

    `sweep` is a shipped sweep's name, a TOML file, or a dict with what such a file would hold.
    """
    home, started = open_workspace(workspace), time.monotonic()
    design = load_design(open_sweep(home, sweep, corpus, settings, plugins))
    runtime, launch = make_runtime(device, precision, threads), make_launch(workers, slurm, sbatch)
    labels = size_labels(design, choice_words(sizes))
    check_auto_size(home, design, labels)
    if minutes is not None:
        fitted = fit_study(home, design, labels, trials, minutes, started, runtime, launch, dry_run)
        settings = design.sweep.settings | fitted
        design = load_design(open_sweep(home, sweep, corpus, settings, plugins))
    call = sweep_call(home, sweep, settings, section="study", corpus=corpus, plugins=plugins, sizes=sizes, name=name)
    if destination := optional_path(export):
        prepare_export(home, destination, dry_run)
    if dry_run:
        check_sources(home, design)
        resources = planned_resources(home, runtime, launch)
        estimates, budget = estimate_studies(home, design, labels, design.total(trials), name, resources)
        return StudyResult(call, home.root, estimates=estimates, budget=budget)
    with database_errors():
        plans = plan_studies(home, design, trials, labels, name)
        answers = [conclude(finished, labels) for finished in run_studies(plans, runtime, launch)]
    if destination:
        export_study(home, answers, design.sweep, trials, name, destination)
    for answer in answers:
        log_study(home, runtime, answer.design, answer)
    return StudyResult(call, home.root, answers, plans[0].subset.corpus.info)
