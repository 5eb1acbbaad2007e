"""BLEU and chrF++ from sacrebleu. A score always travels with its signature."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from lowres.errors import InputError


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    bleu: float
    chrf: float
    length_ratio: float
    signature: str
    chrf_signature: str


def score(hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str = "13a") -> Scores:
    # sacrebleu's Python API would silently score the shorter list's lines alone.
    if len(hypotheses) != len(references):
        raise InputError(f"cannot score {len(hypotheses):,} translations against {len(references):,} references")
    if not references:
        raise InputError("there are no sentences to score")
    if not all(isinstance(line, str) for line in (*hypotheses, *references)):
        raise TypeError("translations and references must each be a flat sequence of strings")
    # `force` silences the warning about tokenized text; a corpus's own label says that instead.
    bleu, chrf = BLEU(tokenize=bleu_tokenizer, force=True), CHRF(word_order=2)
    bleu_score = bleu.corpus_score(hypotheses, [references])
    chrf_score = chrf.corpus_score(hypotheses, [references])
    return Scores(
        bleu=bleu_score.score,
        chrf=chrf_score.score,
        length_ratio=bleu_score.ratio,
        signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
    )
