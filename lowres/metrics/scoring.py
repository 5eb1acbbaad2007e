"""BLEU and chrF++ from sacrebleu. A score always travels with its signature."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict
from sacrebleu.metrics.base import Metric as SacrebleuMetric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from lowres.core.errors import InputError

TextMetric = Literal["bleu", "chrf"]
BLEU_ORDER = 4
MOSES_ESCAPE = re.compile(r"&(amp|lt|gt|apos|quot|#91|#93|#124);")


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    bleu: float
    chrf: float
    length_ratio: float
    signature: str
    chrf_signature: str


@dataclass(frozen=True)
class Measure:
    """One of sacrebleu's metrics, fitted to a set of references."""

    metric: SacrebleuMetric
    departures: dict[str, str]
    """From what sacrebleu's command would compute on these references."""

    @property
    def signature(self) -> str:
        settings, version = str(self.metric.get_signature()).rsplit("|", 1)
        return "|".join([settings, *(f"{name}:{value}" for name, value in self.departures.items()), version])

    def clean(self, lines: Sequence[str]) -> list[str]:
        """Translations or references as the metric must see them."""
        if "unescaped" in self.departures:
            lines = [MOSES_ESCAPE.sub(lambda escape: html.unescape(escape[0]), line) for line in lines]
        return [unicodedata.normalize("NFC", line) for line in lines]


def measures(references: Sequence[str], bleu_tokenizer: str) -> dict[TextMetric, Measure]:
    """They depend on the references alone, so that all systems on one test set share a signature."""
    composed = {} if all(unicodedata.is_normalized("NFC", line) for line in references) else {"norm": "nfc"}
    # chrF++ would count the six characters of "&apos;", which always match together.
    unescaped = {"unescaped": "yes"} if any(map(MOSES_ESCAPE.search, references)) else {}
    # BLEU is 0 for a perfect translation if no reference has an n-gram of the highest order.
    order = min(BLEU_ORDER, max(token_counts(references, bleu_tokenizer), default=0) or BLEU_ORDER)
    lowered = {"order": str(order)} if order < BLEU_ORDER else {}
    # A metric has no signature until it has seen a reference. `force` silences the warning about tokenized text.
    bleu = BLEU(tokenize=bleu_tokenizer, force=True, max_ngram_order=order, references=[[""]])
    return {
        "bleu": Measure(bleu, composed | lowered),
        "chrf": Measure(CHRF(word_order=2, references=[[""]]), composed | unescaped),
    }


def token_counts(lines: Sequence[str], bleu_tokenizer: str) -> list[int]:
    tokenize = BLEU(tokenize=bleu_tokenizer).tokenizer
    return [len(tokenize(unicodedata.normalize("NFC", line)).split()) for line in lines]


def score(hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str = "13a") -> Scores:
    # sacrebleu's Python API would silently score the shorter list's lines alone.
    if len(hypotheses) != len(references):
        raise InputError(f"cannot score {len(hypotheses):,} translations against {len(references):,} references")
    if not references:
        raise InputError("there are no sentences to score")
    if not all(isinstance(line, str) for line in (*hypotheses, *references)):
        raise TypeError("translations and references must each be a flat sequence of strings")
    fitted = measures(references, bleu_tokenizer)
    found = {
        name: one.metric.corpus_score(one.clean(hypotheses), [one.clean(references)]) for name, one in fitted.items()
    }
    return Scores(
        bleu=found["bleu"].score,
        chrf=found["chrf"].score,
        length_ratio=found["bleu"].ratio,
        signature=fitted["bleu"].signature,
        chrf_signature=fitted["chrf"].signature,
    )
