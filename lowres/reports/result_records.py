"""Result records: all that a table needs to know of one evaluation, with no corpus text and no path.

A record's file is named by its evaluation's id, so folders from several machines merge by copying.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from lowres.records import Evaluation, RunResult
from lowres.significance import METRIC_NAMES, RESAMPLES, Metric, Resampled, SentenceStatistics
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

    @model_validator(mode="after")
    def _check(self) -> Self:
        for measure in map(self.measure, METRIC_NAMES):
            if len(measure.scores) != RESAMPLES or not np.isfinite(measure.scores + measure.score).all():
                raise ValueError("scores are missing")
        return self

    def measure(self, metric: Metric) -> Resampled:
        scores = np.array(self.resampled[metric].split(), dtype=np.float64)
        return Resampled(getattr(self.evaluation.scores, metric), scores, self.draw)

    def signature(self, metric: Metric) -> str:
        scores = self.evaluation.scores
        return {"bleu": scores.signature, "chrf": scores.chrf_signature}[metric]

    def write_into(self, folder: Path) -> None:
        self.write(record_path(folder, self.evaluation.id))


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


def read_records(folders: Iterable[Path]) -> dict[str, ResultRecord]:
    """By evaluation id. Where several folders hold the same evaluation, the first one's counts."""
    records: dict[str, ResultRecord] = {}
    for folder in folders:
        for path in sorted(folder.glob("[!.]*.json")):
            record = ResultRecord.read(path)
            records.setdefault(record.evaluation.id, record)
    return records


def _with_short_curve(run: RunResult, points: int) -> RunResult:
    """Evenly spaced points, ending with the last."""
    step = math.ceil(len(run.curve) / points) or 1
    return run.model_copy(update={"curve": run.curve[::-step][::-1]})
