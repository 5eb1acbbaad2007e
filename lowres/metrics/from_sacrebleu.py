"""One of sacrebleu's metrics as one of ours."""

import html
import re
from collections.abc import Sequence

import sacrebleu.metrics.base

from lowres.metrics.base import Metric

MOSES_ESCAPE = re.compile(r"&(amp|lt|gt|apos|quot|#91|#93|#124);")
# A metric has no signature until it has seen a reference.
ONE_REFERENCE = [[""]]


def without_escapes(line: str) -> str:
    return MOSES_ESCAPE.sub(lambda escape: html.unescape(escape[0]), line)


class SacrebleuMetric(Metric):
    """Its `setup` sets `inner`, and the departures from what sacrebleu's command would compute."""

    higher_is_better = True
    decimals = 1
    inner: sacrebleu.metrics.base.Metric
    departures: dict[str, str]

    def clean(self, lines: Sequence[str]) -> Sequence[str]:
        if "unescaped" not in self.departures:
            return lines
        return [without_escapes(line) for line in lines]

    def unescaping(self) -> dict[str, str]:
        """For a metric of characters, which would count the six of "&apos;" that always match together."""
        return {"unescaped": "yes"} if any(map(MOSES_ESCAPE.search, self.references)) else {}

    # sacrebleu has no public calls for these two; its own significance tests use them.
    def all_statistics(self, translations: Sequence[str], sources: Sequence[str]) -> Sequence[Sequence[float]]:
        rows: list[list[float]]
        rows = self.inner._extract_corpus_statistics(self.clean(translations), [self.clean(self.references)])  # noqa: SLF001
        return rows

    def score(self, totals: Sequence[float]) -> float:
        return float(self.inner._compute_score_from_stats([int(total) for total in totals]).score)  # noqa: SLF001

    def signature(self) -> dict[str, str]:
        *settings, version = (part.split(":", 1) for part in str(self.inner.get_signature()).split("|"))
        return dict(settings) | self.departures | dict([version])
