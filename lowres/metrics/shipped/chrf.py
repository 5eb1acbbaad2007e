"""chrF++ (Popović, 2017): the F-score of character n-grams, words and word pairs."""

from sacrebleu.metrics.chrf import CHRF

from lowres.metrics.from_sacrebleu import ONE_REFERENCE, SacrebleuMetric


class Chrf(SacrebleuMetric):
    label = "chrF++"

    def setup(self) -> None:
        self.departures = self.unescaping()
        self.inner = CHRF(word_order=2, references=ONE_REFERENCE)
