"""The sentences of a split with each system's translation, from the greatest gain to the greatest loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.from_sacrebleu import without_escapes
from lowres.metrics.scoring import Scorer
from lowres.store.corpora import CorpusInfo, Pair

FIRST_COLUMNS = ("line", "source", "reference")


@dataclass(frozen=True)
class Sentence:
    line: int
    source: str
    reference: str
    translations: list[str]
    scores: list[float]
    gain: float
    """Above 0 if the second system is the better, whichever way the metric points. Alone, its oriented score."""


@dataclass(frozen=True)
class RankedSentences:
    """Of one system, or of a baseline and a second one."""

    metric: MetricInfo
    sentences: list[Sentence]

    @property
    def is_pair(self) -> bool:
        return len(self.sentences[0].scores) == 2

    def tally(self) -> tuple[int, int, int]:
        """In how many the second system is better, worse and level."""
        gains = [one.gain for one in self.sentences]
        return sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains), gains.count(0)

    def extremes(self, count: int) -> list[Sentence]:
        """The greatest gains, then the greatest losses. A sentence that the split repeats is shown once."""
        first_lines = {(one.source, one.reference): one for one in reversed(self.sentences)}
        distinct = sorted(first_lines.values(), key=lambda one: (-one.gain, one.line))
        best = [one for one in distinct if one.gain > 0 or not self.is_pair][:count]
        worst = [one for one in reversed(distinct[len(best) :]) if one.gain < 0 or not self.is_pair][:count]
        return [*best, *worst]

    def columns(self) -> list[str]:
        name = self.metric.name
        of_systems = ["a", "b", f"{name}_a", f"{name}_b", "gain"] if self.is_pair else ["translation", name]
        return [*FIRST_COLUMNS, *of_systems]

    def rows(self, chosen: Sequence[Sentence] | None = None) -> list[dict[str, Any]]:
        """Under `columns`, for a DataFrame or a file."""
        columns, rows = self.columns(), []
        for one in self.sentences if chosen is None else chosen:
            values = [one.line, one.source, one.reference, *one.translations, *one.scores]
            rows.append(dict(zip(columns, [*values, one.gain] if self.is_pair else values, strict=True)))
        return rows


def readable(text: str, corpus: CorpusInfo) -> str:
    """For a screen or a page. DataFrames and files keep the text that was scored, with Moses's `&apos;`."""
    return without_escapes(text) if corpus.tokenized else text


def sentence_scores(
    metric: MetricInfo, pairs: Sequence[Pair], lines: Sequence[str], bleu_tokenizer: str
) -> list[float]:
    sources, references = zip(*pairs, strict=True)
    scorer = Scorer(metric, references, bleu_tokenizer, sources)
    return [scorer.value(statistics) for statistics in scorer.statistics(lines)]


def rank_sentences(
    metric: MetricInfo, pairs: Sequence[Pair], systems: Sequence[Sequence[str]], scores: Sequence[Sequence[float]]
) -> RankedSentences:
    """`systems` and `scores` have a list for each of one or two systems, in the order of `pairs`."""
    sentences = []
    for row, (source, reference) in enumerate(pairs):
        *baseline, last = values = [of_system[row] for of_system in scores]
        gain = metric.oriented(last) - sum(map(metric.oriented, baseline))
        sentences.append(Sentence(row + 1, source, reference, [lines[row] for lines in systems], values, gain))
    return RankedSentences(metric, sorted(sentences, key=lambda one: -one.gain))
