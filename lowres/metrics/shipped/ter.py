"""TER (Snover et al., 2006): the insertions, deletions, substitutions and shifts per 100 reference words."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.ter import TER

from lowres.metrics.from_sacrebleu import ONE_REFERENCE, SacrebleuMetric


class Ter(SacrebleuMetric):
    label = "TER"
    higher_is_better = False

    def setup(self) -> None:
        # TER splits at spaces, so in a script without them a sentence would be one word, right or wrong.
        self.departures = {} if self.bleu_tokenizer in ("13a", "none") else {"split": self.bleu_tokenizer}
        self.inner = TER(references=ONE_REFERENCE)

    def clean(self, lines: Sequence[str]) -> Sequence[str]:
        return list(map(BLEU(tokenize=self.bleu_tokenizer).tokenizer, lines)) if self.departures else lines
