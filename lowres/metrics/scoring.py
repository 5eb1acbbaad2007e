"""Scoring translations with any metric. A score always travels with its signature."""

import math
import unicodedata
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from lowres.core.errors import InputError
from lowres.core.plugins.sources import own_traceback
from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.catalog import STANDARD, metric_class
from lowres.metrics.shipped.bleu import REFERENCE_LENGTH, TRANSLATION_LENGTH

Floats = NDArray[np.float64]


class Score(BaseModel):
    model_config = ConfigDict(frozen=True)

    metric: MetricInfo
    value: float
    signature: str


class Scores(BaseModel):
    """Those that every evaluation stores."""

    model_config = ConfigDict(frozen=True)

    bleu: float
    chrf: float
    length_ratio: float
    signature: str
    chrf_signature: str

    def standard(self) -> list[Score]:
        stored = zip(STANDARD, (self.bleu, self.chrf), (self.signature, self.chrf_signature), strict=True)
        return [Score(metric=metric, value=value, signature=signature) for metric, value, signature in stored]


class Scorer:
    """A metric fitted to references. It depends on them alone, so all systems on one test set share a signature."""

    def __init__(
        self, metric: MetricInfo, references: Sequence[str], bleu_tokenizer: str, sources: Sequence[str] = ()
    ) -> None:
        self.metric, self._sources = metric, _composed(sources)
        self._references = _composed(references)
        with self._own_traceback():
            self._fitted = metric_class(metric)(self._references, bleu_tokenizer)
            parts = [f"{name}:{value}" for name, value in self._fitted.signature().items()]
        if self._references != list(references):  # where stored signatures have it
            own = [index for index, part in enumerate(parts) if part.startswith(("order:", "unescaped:", "version:"))]
            parts.insert(min(own, default=len(parts)), "norm:nfc")
        self.signature = "|".join([*parts, f"plugin:{metric.key}"] if metric.source else parts)

    def statistics(self, translations: Sequence[str]) -> Floats:
        """[sentences, statistics]"""
        # sacrebleu's Python API would silently score the shorter list's lines alone.
        if len(translations) != (count := len(self._references)):
            raise InputError(f"cannot score {len(translations):,} translations against {count:,} references")
        if not count:
            raise InputError("there are no sentences to score")
        composed = _composed(translations)
        with self._own_traceback():
            rows = [np.asarray(row, float).ravel() for row in self._fitted.all_statistics(composed, self._sources)]
            if len(rows) != count or len({len(row) for row in rows}) > 1 or not np.isfinite(rows).all():
                raise ValueError("statistics must be finite numbers, and equally many for each sentence")
        return np.array(rows)

    def value(self, totals: Floats) -> float:
        """From the sum of some rows of `statistics`."""
        with self._own_traceback():
            if not math.isfinite(value := float(self._fitted.score(totals.tolist()))):
                raise ValueError(f"score must be a finite number, but is {value} for the totals {totals.tolist()}")
        return value

    def score(self, translations: Sequence[str]) -> Score:
        value = self.value(self.statistics(translations).sum(axis=0))
        return Score(metric=self.metric, value=value, signature=self.signature)

    def _own_traceback(self) -> AbstractContextManager[None]:
        return own_traceback(self.metric.name) if self.metric.source else nullcontext()


def score(hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str = "13a") -> Scores:
    bleu, chrf = (Scorer(metric, references, bleu_tokenizer) for metric in STANDARD)
    totals = bleu.statistics(hypotheses).sum(axis=0)
    return Scores(
        bleu=bleu.value(totals),
        chrf=chrf.score(hypotheses).value,
        length_ratio=totals[TRANSLATION_LENGTH] / totals[REFERENCE_LENGTH] if totals[REFERENCE_LENGTH] else 0,
        signature=bleu.signature,
        chrf_signature=chrf.signature,
    )


def plain_scores(hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str) -> dict[str, float]:
    """The standard metrics with none of our departures from sacrebleu."""
    metrics = BLEU(tokenize=bleu_tokenizer, force=True), CHRF(word_order=2)
    return {
        info.name: metric.corpus_score(hypotheses, [references]).score
        for info, metric in zip(STANDARD, metrics, strict=True)
    }


def scored_as_today(scores: Scores, references: Sequence[str], bleu_tokenizer: str) -> bool:
    """Whether the installed sacrebleu, and our use of it, would sign them alike."""
    return all(one.signature == Scorer(one.metric, references, bleu_tokenizer).signature for one in scores.standard())


def _composed(lines: Sequence[str]) -> list[str]:
    if not all(isinstance(line, str) for line in lines):
        raise TypeError("translations and references must each be a flat sequence of strings")
    return [unicodedata.normalize("NFC", line) for line in lines]
