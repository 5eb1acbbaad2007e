"""A ready W&B workspace: the panels for what lowres logs."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import wandb_workspaces.workspaces as workspaces
from wandb_workspaces import expr
from wandb_workspaces.reports.v2 import interface as panels

from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.catalog import STANDARD

CURVES = {
    "valid/loss": "Validation loss",
    "valid/loss_gap": "Over-fitting: validation minus training loss",
    "train/loss": "Training loss",
    "valid/length_ratio": "Length ratio",
    "valid/distinct_share": "Distinct translations per source",
    "train/learning_rate": "Learning rate",
    "train/tokens_per_second": "Target tokens per second",
}
SCORE = "best/bleu"


class _SettingColumn(panels.ParallelCoordinatesPlotColumn):
    """wandb-workspaces takes a dot for nesting, but our settings are flat keys, whose address ends in `.value`."""

    def _to_model(self) -> Any:
        assert isinstance(self.metric, panels.Config)
        column = super()._to_model()
        column.accessor = f"config:{self.metric.name}.value"
        return column


def _is_refused(letter: str) -> bool:
    """In a view's name, wandb-workspaces takes every symbol, such as a plus, for an emoji."""
    return unicodedata.category(letter).startswith(("S", "Cs"))


def build_workspace(
    entity: str,
    project: str,
    name: str,
    groups: Sequence[str],
    settings: Sequence[str],
    summary_tables: Sequence[str],
    metrics: Sequence[MetricInfo] = STANDARD,
    *,
    with_text: bool,
) -> Any:
    """Of the runs in `groups`, or of all. `settings` are the axes of the parallel coordinates."""
    columns = [_SettingColumn(panels.Config(key), display_name=key.rpartition(".")[2]) for key in settings]
    score = panels.SummaryMetric(SCORE)
    curves = {f"valid/{metric}": f"Validation {metric.label}" for metric in metrics} | CURVES
    test_scores = {f"test/{metric}": f"Test {metric.label}" for metric in metrics}
    sections: dict[str, list[Any]] = {
        "Learning curves": [panels.LinePlot(title=title, x="update", y=[key]) for key, title in curves.items()],
        "Settings": [
            panels.ParallelCoordinatesPlot(
                title="Settings and best validation BLEU",
                columns=[*columns, panels.ParallelCoordinatesPlotColumn(score)],
            ),
            panels.ParameterImportancePlot(with_respect_to=SCORE),
            panels.ScatterPlot(title="BLEU against corpus size", x=panels.Config("size"), y=score, log_x=True),
        ],
        "Test scores": [
            panels.ScatterPlot(
                title=f"{title} against corpus size", x=panels.Config("size"), y=panels.SummaryMetric(key), log_x=True
            )
            for key, title in test_scores.items()
        ],
        "Translations": [
            panels.WeavePanelSummaryTable(table_name="samples"),
            panels.MediaBrowser(title="Attention", media_keys=["attention"]),
        ],
        "Summary": [panels.WeavePanelSummaryTable(table_name=table) for table in summary_tables],
    }
    if not with_text:
        del sections["Translations"]
    if "table" not in summary_tables:  # a study never touches the test set
        del sections["Test scores"]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="".join("_" if _is_refused(letter) else letter for letter in name),
        sections=[workspaces.Section(title, each, is_open=True) for title, each in sections.items()],
        settings=workspaces.WorkspaceSettings(x_axis="update", max_runs=30),
        runset_settings=workspaces.RunsetSettings(
            filters=expr.And(expr.Metric("Group").isin(list(groups))) if groups else ""
        ),
    )
