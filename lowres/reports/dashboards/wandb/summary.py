"""What W&B shows of a whole sweep: a summary run for each study and table, and the contents of a workspace."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import full_keys
from lowres.core.settings.runtime import Runtime
from lowres.core.settings.sections import Regularization
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.cells import Table
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.metrics.catalog import LOSS, STANDARD, extra_metrics
from lowres.reports.dashboards.wandb.media import Rows
from lowres.reports.dashboards.wandb.results import log_scores, log_summary
from lowres.reports.tables.caption import caption
from lowres.reports.tables.grid import table_grid
from lowres.store.studies import trial_state
from lowres.store.workspace import Workspace

if TYPE_CHECKING:  # a table needs no Optuna
    from lowres.experiments.studies.answer import Answer
    from lowres.experiments.studies.design import Design

TABLES = {"study": ("trials", "importances"), "table": ("table", "cells")}


class WorkspaceContents(NamedTuple):
    name: str
    groups: list[str]
    settings: list[str]
    summary_tables: list[str]
    metrics: Sequence[MetricInfo] = STANDARD


def log_study(workspace: Workspace, runtime: Runtime, design: "Design", answer: "Answer") -> None:
    objectives, keys = design.settings.objectives, list(design.space.distributions)
    trials = [
        {"trial": trial.number, "state": trial_state(workspace, answer.name, trial)}
        | trial.value_of_each(objectives)
        | {key: trial.params.get(key) for key in keys}
        | {"updates": trial.updates, "run": trial.run, "message": trial.message}
        for trial in answer.trials
    ]
    shares = [{"setting": key, "importance": share} for key, share in (answer.importances or {}).items()]
    values: dict[str, Any] = {"updates_saved": answer.updates_saved}
    if best := answer.best:
        winner = {"trial": best.number, "run": best.run, **best.value_of_each(objectives)}
        values |= {f"winner/{key}": value for key, value in (winner | best.params).items()}
    log_summary(workspace, runtime, answer.name, values, dict(zip(TABLES["study"], (trials, shares), strict=True)))


def log_table(workspace: Workspace, runtime: Runtime, group: str, table: Table) -> None:
    """`table` is as a paper prints it, and `cells` has the same as numbers, to chart."""
    for row in table.rows:  # scored by an earlier command, perhaps
        for record in (record for cell in row.cells for record in cell.records if record.runs):
            # The loss is of the validation set, whatever the evaluation's split.
            extra = tuple(one.score for one in record.further.values() if one.score.metric != LOSS_PER_CHARACTER)
            log_scores(workspace, runtime, row.number, row.label, record.evaluation.model_copy(update={"extra": extra}))
    grid = table_grid(table)
    printed: Rows = [dict(zip(grid.header, map(str, row), strict=True)) for row in grid.rows]
    whole = table.corpus.pairs["train"] if table.corpus else None
    cells: Rows = [
        {"row": row.number, "system": row.label, "size": parse_size(cell.size) or whole}
        | {"corpus": table.corpus_name, "metric": table.metric.name}  # a group's summaries are shown together
        | {name: getattr(cell, name) for name in ("mean", "deviation", "found", "p_adjusted", "published", "collapses")}
        for row in table.rows
        for cell in row.cells
    ]
    values = {"title": table.title, "caption": " ".join(caption(table)), "signature": table.signature}
    log_summary(workspace, runtime, group, values, dict(zip(TABLES["table"], (printed, cells), strict=True)))


def workspace_contents(
    workspace: Workspace, sweep: Sweep | None, sizes: Sequence[str] | None, name: str | None
) -> WorkspaceContents:
    """The groups that a sweep's runs are in, and the settings that it varies. Without one, every regularizer."""
    if sweep is None:
        rates = [f"regularization.{key}" for key in Regularization.model_fields]
        return WorkspaceContents("lowres", [], rates, [*TABLES["study"], *TABLES["table"]])
    groups: list[str] = []
    keys: list[str] = []
    metrics = [*STANDARD, *extra_metrics(sweep.recipe)]
    if "study" in sweep.sections:
        from lowres.experiments.studies.design import load_design
        from lowres.experiments.studies.reading import find_studies

        design = load_design(sweep)
        metrics += [metric for metric in design.measured if metric != LOSS]
        studies, absent = find_studies(workspace, design, sizes, name)
        groups += [*(study.info.name for study in studies), *absent]
        keys += [part for key in design.space.distributions for part in full_keys(key)]
    if "table" in sweep.sections:
        groups.append(sweep.variant)
        cells = (cell for row in load_ablation(sweep, workspace=workspace).rows for cell in row.recipes.values())
        recipes = [recipe.flat() for cell in cells for recipe in cell]
        for key in dict.fromkeys(key for recipe in recipes for key in recipe):
            values = {repr(recipe.get(key)) for recipe in recipes}
            is_of_one_kind = key.startswith("model.") and not all(key in recipe for recipe in recipes)
            if len(values) > 1 and not is_of_one_kind:  # `model.kind` is the axis for those
                keys.append(key)
    tables = [table for section in sweep.sections for table in TABLES[section]]
    return WorkspaceContents(
        name or sweep.variant, groups, list(dict.fromkeys(keys)), tables, list(dict.fromkeys(metrics))
    )
