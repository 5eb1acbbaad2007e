"""A sweep's table on one corpus, with its rows and metrics resolved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.metrics import table_metric
from lowres.experiments.tables.rows import Row, build_rows, find_row
from lowres.experiments.tables.table_settings import NOT_IN_LABEL, TableSettings, size_name
from lowres.experiments.tables.tuned_rows import Tuning, WinnerFinder
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class Ablation:
    sweep: Sweep
    settings: TableSettings
    rows: tuple[Row, ...]
    metrics: tuple[MetricInfo, ...]
    """Each gives a table of the same runs."""

    @property
    def label(self) -> str:
        """The key of LaTeX's \\label."""
        return self.settings.label or f"tab:{NOT_IN_LABEL.sub('-', self.sweep.variant)}"

    @property
    def tunings(self) -> list[Tuning]:
        return list(dict.fromkeys(one for row in self.rows for each in row.tunings.values() for one in each))

    def record_folders(self, given: Sequence[Path] | None = None) -> Sequence[Path]:
        """Those given, or else the one beside the sweep's file."""
        for folder in given or []:
            if not folder.is_dir():
                raise InputError(f"--records {folder} is not a folder")
        return [self.sweep.records] if given is None else given

    def seeds(self, sample: int) -> list[int]:
        return self.settings.seeds or [sample if self.settings.seed is None else self.settings.seed]


def load_ablation(
    sweep: Sweep,
    metric: str | Sequence[str] | None = None,
    more_sizes: Sequence[str] | None = None,
    workspace: Workspace | None = None,
    records: Sequence[Path] | None = None,
    **changes: Any,
) -> Ablation:
    """Resolve and check every row. `metric` and `changes` replace settings of `[table]`, unless they are None.

    Studies' winners are looked for in `records`, in the sweep's own records and in `workspace`.
    """
    settings = sweep.section("table", TableSettings)
    if added := {size_name(size) for size in more_sizes or ()} - set(settings.sizes):
        changes["sizes"] = sorted([*settings.sizes, *added], key=lambda size: parse_size(size) or math.inf)
    if metric:
        changes["metrics"] = list(dict.fromkeys([metric] if isinstance(metric, str) else metric))
    settings = settings.model_copy(update={key: value for key, value in changes.items() if value is not None})
    origin = "--metric" if metric else f"{sweep.path}: [table]: metric"
    metrics = tuple(table_metric(name, sweep.recipe, origin) for name in settings.metrics)
    if settings.published:
        table_metric(settings.published.metric, sweep.recipe, f"{sweep.path}: [table]: published.metric")
    ablation = Ablation(sweep, settings, (), metrics)
    finder = WinnerFinder(sweep, workspace, [*(records or ()), *ablation.record_folders()])
    rows = build_rows(sweep, settings, finder)
    if settings.baseline is not None:
        named = find_row(settings.baseline, rows, "baseline" if changes.get("baseline") else f"{sweep.path}: baseline")
        rows = [replace(row, baseline=None if row is named else named.number) for row in rows]
    return replace(ablation, rows=tuple(rows))
