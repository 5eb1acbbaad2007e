"""chrF (Popović, 2015): the F-score of character n-grams alone. The name `chrf` means chrF++."""

from sacrebleu.metrics.chrf import CHRF

from lowres.metrics.from_sacrebleu import ONE_REFERENCE, SacrebleuMetric


class PlainChrf(SacrebleuMetric):
    label = "chrF"

    def setup(self) -> None:
        self.departures = self.unescaping()
        self.inner = CHRF(references=ONE_REFERENCE)
