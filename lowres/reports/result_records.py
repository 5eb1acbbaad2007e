"""Result records: all that a table needs to know of one evaluation, with no corpus text and no path.

A record's file is named by its evaluation's id, so folders from several machines merge by copying. The WinoMT
counts of the same runs and decoding are a file of the same name in the subfolder `bias`.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self, cast

import numpy as np
from pydantic import Field, model_validator

from lowres.bias.measures import BiasResult, is_bias
from lowres.records import Evaluation, RunResult
from lowres.reports.table_metrics import TableMetric
from lowres.significance import METRIC_NAMES, RESAMPLES, Resampled, SentenceStatistics
from lowres.workspace import Stored

MAX_CURVE_POINTS = 200  # keeps a record under about 100 kB


class ResultRecord(Stored):
    evaluation: Evaluation
    runs: Annotated[list[RunResult], Field(min_length=1)]
    """One run, or the members of an ensemble. Long learning curves are thinned."""
    draw: str
    """A digest of the bootstrap resamples."""
    resampled: dict[str, str]
    """Each metric's score on each resample, separated by spaces: as a list, they would take a line each."""
    bias: BiasResult | None = Field(default=None, exclude=True)
    """Stored apart, so that copying a record without it loses nothing. The bias metrics need it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for measure in map(self.measure, METRIC_NAMES):
            if len(measure.scores) != RESAMPLES or not np.isfinite(measure.scores + measure.score).all():
                raise ValueError("scores are missing")
        return self

    def score(self, metric: TableMetric) -> float | None:
        return self._bias.score(metric) if is_bias(metric) else getattr(self.evaluation.scores, metric)

    def measure(self, metric: TableMetric) -> Resampled:
        if is_bias(metric):
            return self._bias.measure(metric)
        scores = np.array(self.resampled[metric].split(), dtype=np.float64)
        return Resampled(getattr(self.evaluation.scores, metric), scores, self.draw)

    def signature(self, metric: TableMetric) -> str:
        if is_bias(metric):
            return self._bias.signature
        scores = self.evaluation.scores
        return {"bleu": scores.signature, "chrf": scores.chrf_signature}[metric]

    def write_into(self, folder: Path) -> None:
        path = record_path(folder, self.evaluation.id)
        if self.bias:
            self.bias.write(_bias_path(path))
        self.write(path)

    @property
    def _bias(self) -> BiasResult:
        return cast(BiasResult, self.bias)


def make_record(
    evaluation: Evaluation, runs: Sequence[RunResult], hypotheses: Sequence[str], references: Sequence[str]
) -> ResultRecord:
    measures = SentenceStatistics(hypotheses, references, evaluation.spec.bleu_tokenizer).resample()
    resampled: dict[str, str] = {
        metric: " ".join(f"{score:.4f}" for score in measure.scores) for metric, measure in measures.items()
    }
    kept = [_with_short_curve(run, MAX_CURVE_POINTS // len(runs) or 1) for run in runs]
    return ResultRecord(evaluation=evaluation, runs=kept, draw=measures["bleu"].draw, resampled=resampled)


def record_path(folder: Path, evaluation_id: str) -> Path:
    return folder / f"{evaluation_id}.json"


def read_record(path: Path) -> ResultRecord:
    record, bias = ResultRecord.read(path), _bias_path(path)
    return record.model_copy(update={"bias": BiasResult.read(bias)}) if bias.exists() else record


def read_records(folders: Iterable[Path]) -> dict[str, ResultRecord]:
    """By evaluation id. Of several folders with the same evaluation the first counts, or the first with its bias."""
    records: dict[str, ResultRecord] = {}
    for folder in folders:
        for path in sorted(folder.glob("[!.]*.json")):
            record = read_record(path)
            first = records.setdefault(record.evaluation.id, record)
            if record.bias and not first.bias:
                records[record.evaluation.id] = record
    return records


def _bias_path(record: Path) -> Path:
    return record.parent / "bias" / record.name


def _with_short_curve(run: RunResult, points: int) -> RunResult:
    """Evenly spaced points, ending with the last."""
    step = math.ceil(len(run.curve) / points) or 1
    return run.model_copy(update={"curve": run.curve[::-step][::-1]})
