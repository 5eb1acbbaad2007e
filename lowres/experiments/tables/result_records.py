"""Result records: all that a table needs to know of one evaluation, with no corpus text and no path.

A record's file is named by its evaluation's id, so folders from several machines merge by copying. The WinoMT
counts of the same runs and decoding are a file of the same name in the subfolder `bias`, and each further
metric's score is `metrics/EVALUATION/KEY.json`.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Self, cast

import numpy as np
from pydantic import Field, model_validator

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.metric_info import MetricInfo
from lowres.experiments.bias.measures import BiasResult, is_bias
from lowres.metrics.catalog import STANDARD
from lowres.metrics.collapse import is_collapsed
from lowres.metrics.scoring import Score, score, scored_as_today
from lowres.metrics.significance import RESAMPLES, Resampled, SentenceStatistics, draw_digest
from lowres.store.identity import digest_of
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.workspace import Damaged, Stored

MAX_CURVE_POINTS = 200  # keeps a record under about 100 kB
IMPORTED_REMEDY = "it does not count. Restore it from a copy, or delete it and let `lowres table` make its score"


class FurtherScore(Stored):
    """Of a metric that not every record has."""

    score: Score
    draw: str
    resampled: str
    made_from: str
    """A digest of the weights and the translations."""

    @property
    def measure(self) -> Resampled:
        return Resampled(self.score.value, np.array(self.resampled.split(), dtype=np.float64), self.draw)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_whole(self.measure)
        return self

    def write_into(self, folder: Path, evaluation_id: str) -> None:
        self.write(_further_path(folder, evaluation_id, self.score.metric))


class ResultRecord(Stored):
    evaluation: Evaluation
    runs: Annotated[list[RunResult], Field(min_length=1)]
    """One run, or the members of an ensemble. Long learning curves are thinned."""
    draw: str
    """A digest of the bootstrap resamples."""
    resampled: dict[str, str]
    """Each metric's score on each resample, separated by spaces: as a list, they would take a line each."""
    collapsed: bool | None = None
    """Judged from the translations. None in a record from before that was done."""
    bias: BiasResult | None = Field(default=None, exclude=True)
    """Stored apart, so that copying a record without it loses nothing. The bias metrics need it."""
    further: dict[str, FurtherScore] = Field(default={}, exclude=True)
    """Stored apart too. By their metrics' keys; `with_further` reads them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for measure in map(self.measure, STANDARD):
            _check_whole(measure)
        return self

    def is_in(self, precision: str) -> bool:
        """Whether it was trained and decoded in this precision alone. Any answers "auto"."""
        used = {self.evaluation.precision, *(stretch.precision for run in self.runs for stretch in run.provenance)}
        return precision == "auto" or used == {precision}

    def has(self, metric: MetricInfo) -> bool:
        return self.bias is not None if is_bias(metric.name) else metric in STANDARD or metric.key in self.further

    def has_bias(self, signature: str | None) -> bool:
        """Without a signature to hold them against, counts on any challenge set will do."""
        return self.bias is not None and signature in (None, self.bias.signature)

    def is_collapsed(self, metric: MetricInfo) -> bool:
        if is_bias(metric.name) and self._bias.collapse:
            return True
        if self.collapsed is not None:
            return self.collapsed
        # Only validation counted distinct translations, but the length is that of the scored ones.
        length = {"length_ratio": self.evaluation.scores.length_ratio}
        return all(is_collapsed(run.best.model_copy(update=length)) for run in self.runs)

    def score(self, metric: MetricInfo) -> float | None:
        if not is_bias(metric.name):
            return self._score(metric).value
        return None if metric.name != "found" and self.is_collapsed(metric) else self._bias.score(metric.name)

    def measure(self, metric: MetricInfo) -> Resampled:
        if is_bias(metric.name):
            return self._bias.measure(metric.name)
        if metric not in STANDARD:
            return self.further[metric.key].measure
        scores = np.array(self.resampled[metric.name].split(), dtype=np.float64)
        return Resampled(self._score(metric).value, scores, self.draw)

    def signature(self, metric: MetricInfo) -> str:
        return self._bias.signature if is_bias(metric.name) else self._score(metric).signature

    def further_score(self, score: Score, measure: Resampled) -> FurtherScore:
        resampled = " ".join(f"{each:.8g}" for each in measure.scores)
        return FurtherScore(score=score, draw=measure.draw, resampled=resampled, made_from=self._made_from)

    def with_further(self, metrics: Sequence[MetricInfo], folders: Sequence[Path]) -> Self:
        """For each metric, the first of the folders' scores that is of these very weights and translations."""
        further: dict[str, FurtherScore] = {}
        for metric, folder in product(metrics, folders):
            stored = FurtherScore.read_if_intact(_further_path(folder, self.evaluation.id, metric))
            if stored and (stored.score.metric.key, stored.made_from) == (metric.key, self._made_from):
                further.setdefault(metric.key, stored)
        return self.model_copy(update={"further": further})

    def write_into(self, folder: Path) -> None:
        """Replace what the folder has for this evaluation, its WinoMT counts included."""
        path = record_path(folder, self.evaluation.id)
        if self.bias:
            self.bias.write(_bias_path(path))
        else:
            _bias_path(path).unlink(missing_ok=True)
        self.write(path)

    def _score(self, metric: MetricInfo) -> Score:
        if metric not in STANDARD:
            return self.further[metric.key].score
        return self.evaluation.scores.standard()[STANDARD.index(metric)]

    @property
    def _made_from(self) -> str:
        return digest_of([sorted(run.weights_sha256 for run in self.runs), self.evaluation.hypotheses_digest])

    @property
    def _bias(self) -> BiasResult:
        return cast(BiasResult, self.bias)


def make_record(
    evaluation: Evaluation, runs: Sequence[RunResult], hypotheses: Sequence[str], references: Sequence[str]
) -> ResultRecord:
    """Scores that another version computed are computed again, so that they agree with the resamples."""
    tokenizer, scores = evaluation.spec.bleu_tokenizer, evaluation.scores
    statistics = SentenceStatistics(hypotheses, references, tokenizer)
    if not scored_as_today(scores, references, tokenizer):
        evaluation = evaluation.model_copy(update={"scores": score(hypotheses, references, tokenizer)})
    evaluation, measures = evaluation.model_copy(update={"extra": ()}), statistics.resample()
    resampled: dict[str, str] = {
        metric: " ".join(f"{each:.4f}" for each in measure.scores) for metric, measure in measures.items()
    }
    kept = [_with_short_curve(run, MAX_CURVE_POINTS // len(runs) or 1) for run in runs]
    draw, collapsed = draw_digest(len(references)), is_collapsed(evaluation.scores, hypotheses, references)
    return ResultRecord(evaluation=evaluation, runs=kept, draw=draw, resampled=resampled, collapsed=collapsed)


def record_path(folder: Path, evaluation_id: str) -> Path:
    return folder / f"{evaluation_id}.json"


def is_same_model(one: RunResult, other: RunResult) -> bool:
    """Of two results of one run id. Where either lacks the digest of its stored files, the last weights decide."""
    digests = {one.model_digest, other.model_digest} - {""}
    return one.weights_sha256 == other.weights_sha256 and len(digests) < 2


def read_record(path: Path, remedy: str = IMPORTED_REMEDY) -> ResultRecord:
    """With its WinoMT counts, unless they are damaged or belong to other weights."""
    record = ResultRecord.read(path, remedy)
    try:
        bias = BiasResult.read(_bias_path(path), remedy)
    except FileNotFoundError:
        return record
    except Damaged as damage:
        warn(str(damage))
        return record
    fits = not bias.weights or sorted(bias.weights) == sorted(run.weights_sha256 for run in record.runs)
    return record.model_copy(update={"bias": bias}) if fits else record


def read_records(folders: Iterable[Path]) -> dict[str, ResultRecord]:
    """By evaluation id. Of several folders with the same evaluation the first counts, or the first with its bias."""
    records: dict[str, ResultRecord] = {}
    for folder in folders:
        for path in sorted(folder.glob("[!.]*.json")):
            try:
                record = read_record(path)
            except InputError as error:
                warn(str(error))
                continue
            first = records.setdefault(record.evaluation.id, record)
            if record.bias and not first.bias:
                records[record.evaluation.id] = record
    return records


def export_records(records: Iterable[ResultRecord], folder: Path) -> None:
    """Add what the folder lacks. A file that says something else is kept, and named once the rest is written."""
    differing: list[Path] = []
    for record in records:
        path = record_path(folder, record.evaluation.id)
        bias = _bias_path(path)
        if path.exists() and not _is_same_result(record, ResultRecord.read_if_intact(path)):
            differing += filter(Path.exists, (path, bias))
            continue
        if record.bias and not bias.exists():
            record.bias.write(bias)
        elif record.bias and not _are_same_counts(record.bias, BiasResult.read_if_intact(bias)):
            differing.append(bias)
        for further in record.further.values():
            own = _further_path(folder, record.evaluation.id, further.score.metric)
            if not own.exists():
                further.write(own)
            elif not (theirs := FurtherScore.read_if_intact(own)) or theirs.score != further.score:
                differing.append(own)
        if not path.exists():
            record.write(path)
    if differing:
        raise InputError(
            f"--export added what {folder} lacked, but kept the files that are damaged or hold other results; "
            f"export to another folder, or delete them first: {' '.join(map(str, differing))}"
        )


def _is_same_result(ours: ResultRecord, theirs: ResultRecord | None) -> bool:
    """Times and machines may differ."""
    if theirs is None or (ours.evaluation.scores, ours.draw) != (theirs.evaluation.scores, theirs.draw):
        return False
    recorded = {run.id: run for run in theirs.runs}
    return all(run.id in recorded and is_same_model(run, recorded[run.id]) for run in ours.runs)


def _are_same_counts(ours: BiasResult, theirs: BiasResult | None) -> bool:
    return theirs is not None and (ours.signature, ours.counts) == (theirs.signature, theirs.counts)


def _check_whole(measure: Resampled) -> None:
    if len(measure.scores) != RESAMPLES or not np.isfinite(measure.scores + measure.score).all():
        raise ValueError("scores are missing")


def _further_path(folder: Path, evaluation_id: str, metric: MetricInfo) -> Path:
    return folder / "metrics" / evaluation_id / f"{metric.key}.json"


def _bias_path(record: Path) -> Path:
    return record.parent / "bias" / record.name


def _with_short_curve(run: RunResult, points: int) -> RunResult:
    """Evenly spaced points, ending with the last."""
    step = math.ceil(len(run.curve) / points) or 1
    return run.model_copy(update={"curve": run.curve[::-step][::-1]})
