"""A sweep's studies as the workspace holds them, finished or not. It opens no database, and creates no study."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowres.core.messages import warn
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.data.corpora.transfer import missing_sources
from lowres.experiments.studies.answer import Finalist, rerun_finalists
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.plan import StudyPlan, design_facts, differences_between, size_labels, study_name
from lowres.experiments.studies.settling import scores_plainly, settle
from lowres.experiments.studies.study import choose_finalists
from lowres.store.corpora import CorpusInfo
from lowres.store.run_records import RunInfo
from lowres.store.runs import run_folder
from lowres.store.studies import StudyFolder, StudyInfo, TrialRecord, best_trial, ranked, study_folders
from lowres.store.workspace import Damaged, Workspace


@dataclass(frozen=True)
class StoredStudy:
    folder: StudyFolder
    info: StudyInfo
    design: Design
    """The sweep's, settled for this study."""
    size: str
    trials: list[TrialRecord]
    winner: int | None
    """None until a `lowres study` has ended."""
    corpus: CorpusInfo | None
    """As its runs recorded it; None before the first has begun."""
    changes: list[str]
    """How the sweep file differs from the one that the study ran with."""

    @property
    def complete(self) -> list[TrialRecord]:
        """Best first."""
        return ranked(self.trials, self.info.objectives[0])

    @property
    def best(self) -> TrialRecord | None:
        return best_trial(self.trials, self.info.objectives[0], self.winner)

    @property
    def corpus_title(self) -> str:
        return self.corpus.title(self.info.corpus) if self.corpus else self.info.corpus

    @property
    def title(self) -> str:
        return f"{self.corpus_title}, {self.info.size:,} pairs"

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for trial in self.trials for key in trial.params))


def find_studies(
    workspace: Workspace, design: Design, sizes: Sequence[str] | None, name: str | None
) -> tuple[list[StoredStudy], list[str]]:
    """The studies that have begun, smallest first, and the names of the others.

    Without `sizes` these are the sweep's own sizes, and any other that `lowres study --sizes` was given.
    """
    labels = size_labels(design, sizes)
    if sizes is None:
        for held in (folder.path.name for folder in study_folders(workspace)):
            size = held.rpartition("-")[2]
            if size not in labels and held == study_name(design, size, name):
                labels.append(size)
    folders = {size: StudyFolder(workspace.studies / study_name(design, size, name)) for size in labels}
    studies, damage = [], []
    for size, folder in folders.items():
        try:
            studies += [_read(workspace, design, folder, size)] if folder.has_begun else []
        except Damaged as error:
            damage.append(error)
    if damage and not studies:
        raise damage[0]
    for each in damage:
        warn(f"a study is left out: {each}")
    absent = [folder.path.name for folder in folders.values() if not folder.has_begun]
    return sorted(studies, key=lambda study: study.info.size), absent


def stored_finalists(workspace: Workspace, study: StoredStudy) -> list[Finalist]:
    """Empty unless the study has named a winner and its corpora and parents are still there, as run ids need them."""
    design = study.design
    corpus = prepared_corpus(workspace, design.sweep.corpus)
    if study.winner is None or study.changes or not (corpus and study.corpus):
        return []
    if corpus.info.digest != study.corpus.digest:
        return []
    recipes = [design.recipe(trial.params) for trial in choose_finalists(design, study.trials)]
    if any(missing_sources(recipe.transfer, corpus) for recipe in recipes):
        return []
    subset = select_subset(corpus, study.size, design.settings.sample)
    plain = scores_plainly(design, study.info, subset.corpus)
    plan = StudyPlan(workspace, design, study.info.name, study.size, subset, len(study.trials), plain)
    return rerun_finalists(plan, study.trials)


def absent_hint(workspace: Workspace) -> str:
    held = [folder.path.name for folder in study_folders(workspace)]
    ways = "--name, --corpus, --sizes and a study's KEY=VALUE settings"
    return f" The workspace has {', '.join(held)}; {ways} choose among them." if held else ""


def _read(workspace: Workspace, design: Design, folder: StudyFolder, size: str) -> StoredStudy:
    info, stored = folder.read_info(), folder.read_trials()
    design = settle(design, info, None, has_begun=True)
    facts = design_facts(design)
    old_facts = {key: fact for key, fact in info.facts.items() if key in facts or key.startswith("the space of")}
    changes = differences_between(info.recipe.flat() | old_facts, design.sweep.recipe.flat() | facts)
    begun = (RunInfo.read_if_intact(run_folder(workspace, trial.run).info) for trial in stored.trials)
    corpus = next((run.corpus for run in begun if run), None)
    return StoredStudy(folder, info, design, size, stored.trials, stored.winner, corpus, changes)
