"""The interface of every metric of translations, shipped or a user's."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lowres.core.settings.metric_info import MetricPlugin


class Metric(MetricPlugin):
    """Numbers for each sentence, and a score from their sums. That makes any selection of sentences quick to score.

    The class's name in snake case is the metric's name. It may set `label`, `higher_is_better` and `decimals`.
    """

    def __init__(self, references: Sequence[str], bleu_tokenizer: str) -> None:
        self.references = references
        self.bleu_tokenizer = bleu_tokenizer
        self.setup()

    def setup(self) -> None:
        """Prepare for `self.references`, before any translation is seen."""

    if TYPE_CHECKING:  # a subclass chooses its arguments
        statistics: Callable[..., float | Sequence[float]]
    else:

        def statistics(self, translation, reference):
            """One sentence's numbers, as many for each. It may also name `source`. All text is in NFC."""
            raise NotImplementedError(f"{type(self).__name__} needs a method statistics(self, translation, reference)")

    def score(self, totals: Sequence[float]) -> float:
        """From the sum of each statistic over some sentences. Studies print two decimals, so prefer percent."""
        raise NotImplementedError(f"{type(self).__name__} needs a method score(self, totals)")

    def all_statistics(self, translations: Sequence[str], sources: Sequence[str]) -> Sequence[float | Sequence[float]]:
        """Of each of `self.references`. Override it in place of `statistics` to work in batches."""
        if "source" not in inspect.signature(self.statistics).parameters:
            return [self.statistics(*texts) for texts in zip(translations, self.references, strict=True)]
        sentences = zip(translations, self.references, sources, strict=True)
        return [self.statistics(translation, reference, source=source) for translation, reference, source in sentences]

    def signature(self) -> dict[str, str]:
        """What decides the score, beside a plug-in's text and the references. Scores with two are never mixed."""
        return {}
