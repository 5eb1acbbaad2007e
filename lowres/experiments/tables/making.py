"""From a sweep's table to its figures: plan it, fetch what it needs, and train and score what it lacks."""

from collections.abc import Sequence
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.transfer import missing_sources
from lowres.experiments.bias.challenge import available_challenge, open_challenge
from lowres.experiments.bias.measures import is_bias
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.checks import check_plan
from lowres.experiments.tables.further_scores import add_further_scores
from lowres.experiments.tables.plan import Entry, Selection, TablePlan
from lowres.experiments.tables.rescoring import rescore_outdated
from lowres.experiments.tables.work import complete
from lowres.experiments.workers.launch import Launch
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


def plan_table(
    workspace: Workspace,
    ablation: Ablation,
    selection: Selection,
    *,
    training: bool,
    records: Sequence[Path] | None = None,
    winomt: Path | None = None,
    precision: str = "auto",
) -> TablePlan:
    """A checked plan. Only for `training` does it prepare corpora and download WinoMT, and only if a score needs them.

    `records` are folders to import instead of the sweep's own.
    """
    shows_bias = any(map(is_bias, ablation.settings.metrics))
    if winomt and not shows_bias:
        raise InputError(f"--winomt would be ignored in a table of {ablation.settings.metric}; add --metric accuracy")
    challenge = available_challenge(workspace, winomt) if shows_bias else None
    plan = TablePlan(workspace, ablation, selection, ablation.record_folders(records), challenge, precision)
    if training and plan.unscored() and (names := plan.unprepared()):
        for name in names:
            open_corpus(workspace, name)
        plan.find_entries()
    if training and plan.shows_bias and not challenge and plan.unscored():
        plan.challenge = open_challenge(workspace, winomt)
    check_plan(plan, training)
    plan.outside.check(selection.rows, required=training)
    return plan


def fill_table(plan: TablePlan, runtime: Runtime, launch: Launch, *, training: bool) -> None:
    """Make the missing scores; without `training`, those of finished runs alone. `plan.unscored()` has the rest."""
    _note_origins(plan)
    tried: set[str] = set()

    def untried() -> list[Entry]:
        entries = (entry for entry in plan.unscored() if entry.evaluation_id not in tried)
        return [entry for entry in entries if plan.corpus and (training or _is_at_hand(plan, entry))]

    if untried() and plan.shows_bias and plan.challenge is None:
        warn("finished runs were not scored, since WinoMT is not downloaded; give --winomt, or leave out --no-train")
        add_further_scores(plan, runtime)
        return
    rescore_outdated(plan, required=bool(untried()))  # now, not after hours of training
    # A recorded run that a new row has to train again may come out with other weights, which outdates its record.
    while entries := untried():
        tried.update(entry.evaluation_id for entry in entries)
        complete(plan, entries, runtime, launch)
        plan.results.refresh()
    add_further_scores(plan, runtime)


def _note_origins(plan: TablePlan) -> None:
    """A run that another sweep has trained and scored is this table's too, though nothing asks for it again."""
    for entry in plan.entries:
        for run_id, origin in zip(entry.run_ids, entry.row.origins[entry.size], strict=True):
            if (folder := run_folder(plan.workspace, run_id)).has_begun:
                origin.note_in(folder)


def _is_at_hand(plan: TablePlan, entry: Entry) -> bool:
    """Scoring looks up a run's helpers and parent, and would download a corpus that is not prepared."""
    lacking = not plan.corpus or any(missing_sources(recipe.transfer, plan.corpus) for recipe in entry.recipes)
    return plan.is_trained(entry) and not lacking
