"""BLEU (Papineni et al., 2002), with the tokenizer that fits the corpus."""

import unicodedata
from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from lowres.metrics.from_sacrebleu import ONE_REFERENCE, SacrebleuMetric

BLEU_ORDER = 4
TRANSLATION_LENGTH, REFERENCE_LENGTH = 0, 1  # among its statistics


class Bleu(SacrebleuMetric):
    label = "BLEU"

    def setup(self) -> None:
        # BLEU is 0 for a perfect translation if no reference has an n-gram of the highest order.
        order = min(BLEU_ORDER, max(token_counts(self.references, self.bleu_tokenizer), default=0) or BLEU_ORDER)
        self.departures = {"order": str(order)} if order < BLEU_ORDER else {}
        # `force` silences the warning about tokenized text.
        self.inner = BLEU(tokenize=self.bleu_tokenizer, force=True, max_ngram_order=order, references=ONE_REFERENCE)


def token_counts(lines: Sequence[str], bleu_tokenizer: str) -> list[int]:
    tokenize = BLEU(tokenize=bleu_tokenizer).tokenizer
    return [len(tokenize(unicodedata.normalize("NFC", line)).split()) for line in lines]
