"""The interface of every metric of translations, shipped or a user's."""

from collections.abc import Callable, Sequence

from lowres.core.errors import InputError
from lowres.core.plugins.arguments import named_arguments
from lowres.core.settings.metric_info import MetricPlugin

TEXTS = ("translation", "reference", "source")


class Metric(MetricPlugin):
    """Numbers for each sentence, and a score from their sums. That makes any selection of sentences quick to score.

    The class's name in snake case is its name. It sets `higher_is_better`, and may set `label` and `decimals`.

        statistics(translation, reference, source)   one sentence's numbers, as many for each; it gets the texts that
                                                     it names, in NFC
        score(totals)                                from the sum of each statistic over some sentences, or just one
    """

    statistics: Callable[..., float | Sequence[float]]

    @classmethod
    def check_definition(cls) -> None:
        """Now, since the first validation may be hours away."""
        name = cls.__name__
        if "__init__" in vars(cls):
            raise InputError(f"{name} defines __init__; do that work in `setup`")
        if not isinstance(getattr(cls, "higher_is_better", None), bool):
            raise InputError(f"{name} must say which way is better; set higher_is_better = True or False in the class")
        if cls.all_statistics is Metric.all_statistics:
            if not hasattr(cls, "statistics"):
                raise InputError(f"{name} needs a method statistics(self, translation, reference)")
            named_arguments(cls, "statistics", TEXTS)
        if cls.score is Metric.score:
            raise InputError(f"{name} needs a method score(self, totals)")

    def __init__(self, references: Sequence[str], bleu_tokenizer: str) -> None:
        self.references = references
        self.bleu_tokenizer = bleu_tokenizer
        self.setup()

    def setup(self) -> None:
        """Prepare for `self.references`, before any translation is seen."""

    def score(self, totals: Sequence[float]) -> float:
        raise NotImplementedError

    def all_statistics(self, translations: Sequence[str], sources: Sequence[str]) -> Sequence[float | Sequence[float]]:
        """Of each of `self.references`. Override it in place of `statistics` to work in batches."""
        named = named_arguments(type(self), "statistics", TEXTS)
        texts = dict(zip(TEXTS, (translations, self.references, sources), strict=True))
        return [self.statistics(**{name: texts[name][row] for name in named}) for row in range(len(translations))]

    def signature(self) -> dict[str, str]:
        """What decides the score, beside a plug-in's text and the references. Scores with two are never mixed."""
        return {}
