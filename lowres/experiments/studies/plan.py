"""From a sweep to its studies, one for each corpus size, and what must stay the same while one goes on."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lowres.core.errors import InputError
from lowres.core.version import NUMERICS_VERSION
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import Size, Subset, format_size, parse_size, select_subset
from lowres.data.corpora.transfer import source_digests
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.settling import scores_plainly, settle_to_run
from lowres.experiments.studies.space import Point
from lowres.experiments.studies.storage import storage_name, stored_info
from lowres.runs.train import DEPARTING, PLAIN, RunRequest
from lowres.store.origins import Origin
from lowres.store.studies import StudyFolder, StudyInfo, study_stem
from lowres.store.workspace import Workspace, check_name


@dataclass(frozen=True)
class StudyPlan:
    """All that a worker needs to open a study. It is pickled, so it holds no password."""

    workspace: Workspace
    design: Design
    """Settled for this study."""
    name: str
    size: str
    subset: Subset
    total: int
    plain_scores: bool | None
    """None if our departures from sacrebleu change nothing that it reads."""

    def request(self, point: Point, rerun: int = 0) -> RunRequest:
        settings = self.design.settings
        subset = select_subset(self.subset.corpus, self.size, settings.sample + rerun) if rerun else self.subset
        origin = Origin(recipe=self.design.sweep.recipe_name, sweep=self.design.sweep.name, study=self.name)
        scoring = "" if self.plain_scores else None
        shared = RunRequest(self.design.recipe(point), subset, settings.seed + rerun, origin, scoring)
        # An id covers only the scoring that picks the checkpoint, and the study may read another metric.
        if self.plain_scores is None or shared.is_scored_plainly(self.workspace) == self.plain_scores:
            return shared
        return replace(shared, scoring=PLAIN if self.plain_scores else DEPARTING)

    def run_id(self, point: Point) -> str:
        try:
            return self.request(point).id
        except InputError:  # in a space too large to check in full; the trial fails with the message
            return ""

    def describe(self) -> StudyInfo:
        design, settings, subset = self.design, self.design.settings, self.subset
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
            name=self.name,
            token=uuid.uuid4().hex,
            corpus=design.sweep.corpus,
            size=subset.manifest.size,
            objectives=settings.objectives,
            recipe=design.sweep.recipe,
            facts=facts,
            pruner=settings.pruner.in_use(design.sweep.recipe.train),
            network_defaults=design.network_defaults | design.earlier_defaults,
            scores_depart=True,
        )


def size_labels(design: Design, sizes: Sequence[Size] | None) -> list[str]:
    return list(dict.fromkeys(format_size(parse_size(size)) for size in sizes or design.settings.sizes))


def study_name(design: Design, size: str, name: str | None) -> str:
    stem = study_stem(design.sweep.variant) if name is None else check_name(name, "study")
    return check_name(f"{stem}-{check_name(design.sweep.corpus, 'corpus')}-{size}", "study")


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
    plans = []
    for size, study in names.items():
        folder = StudyFolder(workspace.studies / study)
        stored = stored_info(workspace, folder)
        settled = settle_to_run(design, stored, corpus, has_begun=folder.has_begun)
        subset = select_subset(corpus, size, design.settings.sample)
        plans.append(StudyPlan(workspace, settled, study, size, subset, total, scores_plainly(settled, stored, corpus)))
    return plans


def design_facts(design: Design) -> dict[str, str]:
    """Those of a study's facts that its sweep file settles."""
    settings = design.settings
    return {f"the space of {dimension.key}": str(dimension) for dimension in design.space.dimensions} | {
        "the greedy order": "; ".join(" with ".join(sorted(set().union(*step))) for step in design.steps) or "none",
        "objectives": ", ".join(map(str, settings.objectives)),
        "seed": str(settings.seed),
        "sample": str(settings.sample),
        **metric_sources(design),
    }


def metric_sources(design: Design) -> dict[str, str]:
    """Scores from before and after an edit cannot be ranked together."""
    return {f"the source of the metric {one}": one.source.digest[:16] for one in design.measured if one.source}


def differences_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} was {old.get(key, 'absent')} and is now {new.get(key, 'absent')}"
        for key in {**old, **new}
        if old.get(key) != new.get(key) and key != "train.checkpoint_every"
    ]
