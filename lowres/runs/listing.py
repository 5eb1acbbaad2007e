"""Every run of a workspace with what tells it from the others. It loads no model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

from lowres.core.errors import InputError
from lowres.core.settings.loading import shipped_folder, shipped_names
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.data.corpora.storing import stored_corpus
from lowres.metrics.catalog import LOSS, STANDARD
from lowres.runs.evaluate import belongs_to, stored_evaluations
from lowres.store.identity import Decoding
from lowres.store.lengths import with_limits
from lowres.store.origins import Origin, read_origins
from lowres.store.run_records import Evaluation, RunInfo, RunResult, Validation, best_validation
from lowres.store.runs import RunFolder, model_digest, run_folder, run_ids, run_state
from lowres.store.studies import study_folders
from lowres.store.workspace import Workspace, disk_use

NEAR = "~"
"""Before a recipe's name: none is on file, and this shipped one is the nearest."""
MAX_NEAR_CHANGES = 10


@dataclass(frozen=True)
class ListedRun:
    id: str
    state: str
    """A `RunState`, or "damaged"."""
    names: list[str]
    bytes: int
    message: str = ""
    info: RunInfo | None = None
    """None if it is damaged, and a `RunResult` if it has finished."""
    origins: list[Origin] = field(default_factory=list)
    started: datetime | None = None
    updates: int | None = None
    curve: list[Validation] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    """Of this very model on its own, oldest first."""
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def recipes(self) -> list[str]:
        return _distinct(origin.recipe for origin in self.origins)

    @property
    def sweeps(self) -> list[str]:
        return _distinct(origin.sweep for origin in self.origins)

    @property
    def studies(self) -> list[str]:
        return _distinct(origin.study for origin in self.origins)

    @property
    def best(self) -> Validation | None:
        """Of an unfinished run, the validation that it would keep so far."""
        if isinstance(self.info, RunResult):
            return self.info.best
        return best_validation(self.curve, self.info.validation_metrics[0]) if self.info and self.curve else None

    @property
    def test(self) -> Evaluation | None:
        """On its own corpus's test set: with the default search if there is one, or else the newest."""
        own = self.info.corpus.digests["test"] if self.info else None
        found = [one for one in reversed(self.evaluations) if one.spec.split_digest == own]
        return min(found, key=lambda one: one.spec.decoding != Decoding(), default=None)

    def scores(self) -> dict[str, tuple[MetricInfo, float]]:
        """Those that it has, under the names of their columns."""
        best, tested = self.best, self.test.all_scores() if self.test else []
        values = {one: best.value(one) for one in self.info.validation_metrics} if self.info and best else {}
        valid = {f"valid_{metric}": (metric, value) for metric, value in values.items() if value is not None}
        return valid | {f"test_{one.metric}": (one.metric, one.value) for one in tested}

    def facts(self) -> dict[str, Any]:
        """All but its settings, under the names of the list's columns. What it lacks is None or absent."""
        info, test = self.info, self.test
        return {
            "run": self.id,
            "name": ", ".join(self.names),
            "state": self.state,
            "recipe": ", ".join(self.recipes),
            "sweep": ", ".join(self.sweeps),
            "model": info.spec.recipe.model.kind if info else None,
            "corpus": info.corpus.name if info else None,
            "size": info.size if info else None,
            "sample": info.sample if info else None,
            "seed": info.spec.seed if info else None,
            "started": self.started,
            "updates": self.updates,
            **dict.fromkeys(f"valid_{one}" for one in (*STANDARD, LOSS)),
            **dict.fromkeys(f"test_{one}" for one in STANDARD),
            **{key: value for key, (_, value) in self.scores().items()},
            "test_decoding": describe_decoding(test.spec.decoding) if test else None,
            "test_overlap": test.corpus.overlap_note("test") if test else None,
            "seconds": info.seconds if isinstance(info, RunResult) else None,
            "parameters": info.parameters if isinstance(info, RunResult) else None,
            "bytes": self.bytes,
            "message": self.message,
        }


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


FACTS = tuple(ListedRun("", "", [], 0).facts())


def describe_decoding(decoding: Decoding) -> str:
    """The beam, and whatever else departs from the default search."""
    stated = {"beam": decoding.beam} | decoding.model_dump(exclude_defaults=True)
    return " ".join(f"{key}={value}" for key, value in stated.items())


def read_runs(workspace: Workspace, folders: Sequence[RunFolder] | None = None) -> list[ListedRun]:
    """Those in `folders`, which may be exported ones, or else all of the workspace. Oldest first."""
    if folders is None:
        folders = [run_folder(workspace, run_id) for run_id in run_ids(workspace)]
    evaluations = defaultdict(list)
    for evaluation in stored_evaluations(workspace):
        evaluations[evaluation.spec.runs].append(evaluation)
    trials = _origins_of_trials(workspace)
    runs = []
    for folder in folders:
        try:
            runs.append(_read_run(workspace, folder, evaluations, trials))
        except (InputError, OSError) as error:  # one unreadable run must not hide the others
            runs.append(ListedRun(folder.path.name, "damaged", folder.read_names(), disk_use(folder.path), str(error)))
    _fill_in_idle_plugins(runs)
    return sorted(runs, key=lambda run: run.started or datetime.max)


def changed_keys(info: RunInfo, recipe: str) -> list[str] | None:
    """The settings in which a run departs from the shipped recipe of this name. None if there is no such recipe."""
    if not (shipped := _shipped_recipes().get(recipe.removeprefix(NEAR))):
        return None
    theirs = with_limits(shipped, info.corpus.lengths).flat()
    return [key for key, value in info.spec.recipe.flat().items() if theirs.get(key) != value]


def _read_run(
    workspace: Workspace,
    folder: RunFolder,
    evaluations: dict[tuple[str, ...], list[Evaluation]],
    trials: dict[str, list[Origin]],
) -> ListedRun:
    info, progress = folder.read_info(), folder.read_progress()
    origins = read_origins(folder)
    origins += [origin for origin in trials.get(info.id, []) if all(origin.study != one.study for one in origins)]
    if not any(origin.recipe for origin in origins):
        origins.append(Origin(recipe=_nearest_recipe(info)))
    own: list[Evaluation] = []
    if isinstance(info, RunResult):
        started = datetime.fromisoformat(info.provenance[0].started).timestamp()
        state, updates, curve = "finished", info.updates, info.curve
        if found := evaluations.get((info.id,)):
            model = [(info.id, info.model_digest or model_digest(folder))]
            own = [one for one in found if belongs_to(workspace, one, model)]
    else:
        started = folder.info.stat().st_mtime
        state, updates, curve = run_state(workspace, folder.path.name), progress.update, progress.curve
    return ListedRun(
        id=info.id,
        state=state,
        names=folder.read_names(),
        bytes=disk_use(folder.path),
        message=progress.message,
        info=info,
        origins=origins,
        started=datetime.fromtimestamp(int(started)),
        updates=updates,
        curve=curve,
        # An evaluation of the first release does not say what its corpus shares with training.
        evaluations=[one.model_copy(update={"corpus": stored_corpus(workspace, one.corpus).info}) for one in own],
        settings=info.spec.recipe.flat(),
    )


def _origins_of_trials(workspace: Workspace) -> dict[str, list[Origin]]:
    """For runs that have no origin on file. A study is named after its sweep, its corpus and its size."""
    origins = defaultdict(list)
    for folder in study_folders(workspace):
        with suppress(InputError, OSError):
            info = folder.read_info()
            origin = Origin(sweep=info.name.rpartition(f"-{info.corpus}-")[0], study=info.name)
            for run_id in {trial.run for trial in folder.read_trials().trials}:
                origins[run_id].append(origin)
    return origins


def _nearest_recipe(info: RunInfo) -> str:
    kind = info.spec.recipe.model.kind
    names = [name for name, recipe in _shipped_recipes().items() if recipe.model.kind == kind]
    changes, name = min((len(changed_keys(info, name) or ()), name) for name in names)
    return "" if changes > MAX_NEAR_CHANGES else f"{NEAR}{name}" if changes else name


@cache
def _shipped_recipes() -> dict[str, Recipe]:
    return {name: load_recipe(shipped_folder("recipes") / f"{name}.toml") for name in shipped_names("recipes")}


def _fill_in_idle_plugins(runs: Sequence[ListedRun]) -> None:
    """A run without a plug-in is one that has it at its defaults, unless its versions disagree on those."""
    defaults = defaultdict(set)
    for plugin in (plugin for run in runs if run.info for plugin in run.info.spec.recipe.plugins):
        for key, value in plugin.defaults.items():
            defaults[f"{plugin.name}.{key}"].add(value)
    for run in (run for run in runs if run.info):
        for key, (value, *others) in defaults.items():
            if not others:
                run.settings.setdefault(key, value)
