"""The F1 score of words, as a metric: `train.validation_metric=word_f1`, or `lowres table SWEEP --metric word_f1`."""

from collections import Counter

import lowres


class WordF1(lowres.Metric):
    label = "word F1"
    higher_is_better = True
    decimals = 1

    def statistics(self, translation, reference):
        written, wanted = Counter(translation.split()), Counter(reference.split())
        return (written & wanted).total(), written.total() + wanted.total()

    def score(self, totals):
        matches, words = totals
        return 200 * matches / words if words else 100
