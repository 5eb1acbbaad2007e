"""The records of a run and of an evaluation. Reading them needs no torch."""

import math
import operator
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

from pydantic import BaseModel, ConfigDict, Field

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.catalog import LOSS, STANDARD, deciding_metric
from lowres.metrics.scoring import Score, Scores
from lowres.store.corpora import CorpusInfo
from lowres.store.identity import EvaluationSpec, RunSpec
from lowres.store.workspace import Stored

RunState = Literal["running", "interrupted", "pruned", "failed", "finished"]


class Validation(BaseModel):
    """One point of a learning curve. Both losses are unsmoothed negative log-likelihoods per token."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    update: int
    seconds: float
    """Time spent on the run so far, validation included."""
    train_loss: float
    """Mean since the previous validation, with the regularizers on."""
    loss: float
    bleu: float
    chrf: float
    length_ratio: float
    distinct_share: float
    """Distinct translations per distinct source; near zero when the model ignores its input."""
    extra: dict[str, float] = Field(default={}, exclude_if=operator.not_)
    """Further metrics, by their keys."""

    def value(self, metric: MetricInfo) -> float | None:
        """None if the run did not measure it then. The metric that picks checkpoints always has one."""
        return cast(float, getattr(self, metric.name)) if metric in (LOSS, *STANDARD) else self.extra.get(metric.key)

    def oriented(self, metric: MetricInfo) -> float:
        """Signed so that higher is better, and lowest where it was not measured."""
        value = self.value(metric)
        return -math.inf if value is None else metric.oriented(value)

    def without_earlier_versions(self, metrics: Sequence[MetricInfo]) -> "Validation":
        """An edited plug-in's old values must not pass for its own."""
        keys = {metric.name: metric.key for metric in metrics}
        extra = {key: value for key, value in self.extra.items() if keys.get(key.partition("@")[0], key) == key}
        return self.model_copy(update={"extra": extra})

    def flat(self) -> dict[str, float]:
        """Every number under its name."""
        return self.model_dump(exclude={"extra"}) | {key.partition("@")[0]: value for key, value in self.extra.items()}

    def logged(self) -> dict[str, float]:
        """Under the names that an observer gets."""
        scores = {name: value for name, value in self.flat().items() if name not in ("update", "seconds", "train_loss")}
        return {f"valid/{name}": value for name, value in (scores | {"loss_gap": self.loss - self.train_loss}).items()}


def best_validation(curve: Sequence[Validation], metric: MetricInfo) -> Validation:
    """Ties, as between the early scores of zero BLEU, go to the lower loss."""
    return max(curve, key=lambda point: (point.oriented(metric), -point.loss))


class Provenance(BaseModel):
    """Where and with what one stretch of a run was trained. Recorded, never hashed."""

    model_config = ConfigDict(frozen=True)

    started: str
    from_update: int
    versions: dict[str, str]
    revision: str | None
    hardware: str
    threads: int
    processes: int
    precision: str
    edited_code: str | None = None
    """A digest of the training code, if some of it was not committed."""


class HelperInfo(BaseModel):
    """A helper corpus as a run used it."""

    model_config = ConfigDict(frozen=True)

    corpus: str
    languages: tuple[str, str]
    pairs: int
    left_out: int
    """For sharing text with the main pair's validation or test set."""


class BackTranslation(BaseModel):
    """The synthetic pairs that a run trains on."""

    model_config = ConfigDict(frozen=True)

    reverse_run: str
    sentences: int
    digest: str


class RunInfo(Stored):
    """What a run is; written before it starts."""

    id: str
    spec: RunSpec
    corpus: CorpusInfo
    size: int
    sample: int
    helpers: list[HelperInfo] = []
    back_translation: BackTranslation | None = Field(default=None, exclude_if=operator.not_)
    extra_metrics: list[MetricInfo] = Field(default=[], exclude_if=operator.not_)
    """What its validations measure beside the loss and the standard metrics."""
    plain_scores: bool = Field(default=False, exclude_if=operator.not_)
    """It is validated without our departures from sacrebleu, since it or its study began before them."""

    @property
    def validation_metrics(self) -> list[MetricInfo]:
        """Those that it has a curve of. The first picks its checkpoint."""
        return list(dict.fromkeys([deciding_metric(self.spec.recipe), *STANDARD, *self.extra_metrics, LOSS]))

    @property
    def further_targets(self) -> set[str]:
        """The languages that its helpers taught it to write, beside the main pair's."""
        return {helper.languages[1] for helper in self.helpers} - {self.corpus.languages[1]}

    @classmethod
    def remedy(cls, path: Path) -> str:
        return "repeat the command that started the run, which writes it again"


class RunProgress(Stored):
    """How far an unfinished run has come, as of its last checkpoint."""

    state: RunState = "running"
    message: str = ""
    update: int = 0
    curve: list[Validation] = []


class RunResult(RunInfo):
    """A finished run. It holds no corpus text and no path."""

    updates: int
    best: Validation
    curve: list[Validation]
    weights_sha256: str
    """Of the parameter values after the last update. The stored weights are those of `best`."""
    model_digest: str = ""
    """Of the stored weights and subwords. Scores belong to it, since one run id can stand for several models."""
    digest_added_later: bool = False
    """The run finished without one, so evaluations without one may be its own."""
    parameters: int
    vocabulary_size: int
    tokens_per_second: float
    seconds: float
    validation_seconds: float
    provenance: list[Provenance]
    left_out: int | None = None
    """Of the `size` training pairs, those too long to train on. None where it was not recorded."""

    def best_scores(self) -> dict[MetricInfo, float]:
        """On validation data."""
        values = {metric: self.best.value(metric) for metric in (*STANDARD, *self.extra_metrics, LOSS)}
        return {metric: value for metric, value in values.items() if value is not None}

    def describe_best(self) -> str:
        return ", ".join(f"{metric.label} {metric.figure(value)}" for metric, value in self.best_scores().items())

    @classmethod
    def remedy(cls, path: Path) -> str:
        if is_in_workspace(folder := path.parent):
            return f"restore it from a copy, or train it anew with `lowres train {folder.resolve().name}`"
        return f"copy it again, or export the run again with `lowres export RUN {shlex.quote(f'{folder}-new')}`"


class Evaluation(Stored):
    id: str
    spec: EvaluationSpec
    corpus: CorpusInfo
    split: str
    scores: Scores
    seconds: float
    precision: str = "fp32"
    model_digests: tuple[str, ...] = ()
    """In the order of `spec.runs`."""
    hypotheses_digest: str = ""
    extra: tuple[Score, ...] = Field(default=(), exclude_if=operator.not_)
    """Of other metrics than the standard ones."""

    def all_scores(self) -> list[Score]:
        return [*self.scores.standard(), *self.extra]

    def score_of(self, metric: MetricInfo) -> Score | None:
        return next((score for score in self.all_scores() if score.metric.key == metric.key), None)


def check_precision(run_id: str, provenance: Sequence[Provenance], precision: str, way_out: str | None = None) -> None:
    """Refuse to answer an explicit precision with a run that was trained, even partly, in another."""
    if precision != "auto" and (others := {stretch.precision for stretch in provenance} - {precision}):
        way_out = way_out or f"train in {precision} in another workspace (set LOWRES_HOME)"
        raise InputError(
            f"run {run_id} was trained in {' and '.join(sorted(others))}, not {precision}; "
            f"leave out --precision to use it, or {way_out}"
        )


def is_in_workspace(run: Path) -> bool:
    """As opposed to an exported folder, or a run's folder that was copied elsewhere."""
    path = run.resolve()
    return path.parent.name == "runs" and (path.parent.parent / "corpora").is_dir()
