"""From result records to a table's figures: means, the best of each column, and significance."""

import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.bias.measures import MIN_FOUND, is_bias
from lowres.experiments.tables.metrics import BALANCE, UNTESTED, difference_in_quality, quality, table_metric
from lowres.experiments.tables.result_records import ResultRecord
from lowres.metrics.significance import LEVEL, Difference, holm
from lowres.store.corpora import CorpusInfo, Split

Outcome = ResultRecord | Literal["missing", "failed", "n/a"]
CellState = Literal["complete", "partial", "failed", "missing", "n/a"]


@dataclass
class Cell:
    """One row at one size. Only a ranked cell can be the best, or be tested."""

    size: str
    metric: MetricInfo
    outcomes: Mapping[int, Outcome]
    """By replicate: the sample's number, or the seed in a table with `seeds`."""
    published: float | None = None
    imported: Collection[int] = ()
    """The replicates whose record was not made in this workspace."""
    best: bool = False
    difference: Difference | None = None
    p_adjusted: float | None = None
    untested: Literal["one run", "two systems", "other pairs"] | None = None
    """Why a cell that has a difference from its baseline has no `p_adjusted`."""
    detectable: float | None = None
    """The smallest difference that would have earned a mark, had no other row of the column got one."""
    shows_difference: bool = False
    fixed: bool = False
    """One system stands in every replicate, as their ensemble or a file of translations does."""
    outside_text: bool = False
    """Its runs also learned from helpers, a parent or monolingual text."""

    @property
    def records(self) -> list[ResultRecord]:
        return [outcome for outcome in self.outcomes.values() if isinstance(outcome, ResultRecord)]

    @property
    def failures(self) -> int:
        return sum(outcome == "failed" for outcome in self.outcomes.values())

    @property
    def state(self) -> CellState:
        if self.records:
            return "complete" if len(self.records) == len(self.outcomes) else "partial"
        return "failed" if self.failures else "n/a" if "n/a" in self.outcomes.values() else "missing"

    @property
    def scores(self) -> list[float]:
        return self._scores(self.metric)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def found(self) -> float | None:
        """The mean share of WinoMT's entities that were found, in a table of a bias metric."""
        return (
            statistics.fmean(self._scores(table_metric("found")))
            if is_bias(self.metric.name) and self.records
            else None
        )

    @property
    def is_noise(self) -> bool:
        return self.metric.name != "found" and self.found is not None and self.found < MIN_FOUND

    @property
    def collapses(self) -> int:
        return sum(record.is_collapsed(self.metric) for record in self.records)

    @property
    def left_out(self) -> list[int]:
        """How many training pairs each run left out for their length, as far as that is recorded."""
        return [run.left_out for record in self.records for run in record.runs if run.left_out is not None]

    @property
    def run_ids(self) -> set[str]:
        return {run.id for record in self.records for run in record.runs}

    @property
    def ranked(self) -> bool:
        return self.state == "complete" and not self.is_noise and not self.collapses

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def from_published(self) -> float | None:
        return None if self.mean is None or self.published is None else self.mean - self.published

    @property
    def significant(self) -> Literal["better", "worse"] | None:
        if self.mean is None or self.difference is None or self.p_adjusted is None or self.p_adjusted >= LEVEL:
            return None
        baseline = self.mean - self.difference.value
        return "better" if quality(self.metric, self.mean) > quality(self.metric, baseline) else "worse"

    def _scores(self, metric: MetricInfo) -> list[float]:
        """One for each distinct run: with a fixed seed, every sample of the whole corpus is the same run.

        None at all if one is undefined, since a mean of the others would hide the most lopsided run.
        """
        scores = {record.evaluation.id: record.score(metric) for record in self.records}.values()
        return [] if None in scores else [score for score in scores if score is not None]


@dataclass(frozen=True)
class TableRow:
    number: int
    label: str
    baseline: int | None
    beam: int | None
    """None for another system's translations."""
    cells: Sequence[Cell]
    latex_label: str = ""
    """Written in LaTeX, unlike all other text."""


@dataclass(frozen=True)
class Table:
    title: str
    metric: MetricInfo
    split: Split
    corpus_name: str
    corpus: CorpusInfo | None
    sizes: Sequence[str]
    samples: Sequence[int]
    rows: Sequence[TableRow]
    published_source: str = ""
    """Empty unless published figures are shown."""
    published_note: str = ""
    sweep_samples: Sequence[int] = ()
    """All that the sweep lists, of which `samples` are shown."""
    seeds: Sequence[int] = ()
    """If the runs are repeated on one sample."""
    lacking_note: str = ""
    """Why some finished runs have no score of this metric, and how to get it."""
    tuning_note: str = ""
    """Each row's budget, if one comes from a study."""
    own_settings: Mapping[str, list[int]] = field(default_factory=dict)
    """By a key in the title, the rows that have another value."""
    label: str = ""
    """The key of LaTeX's \\label."""
    seed: int | None = None
    """If all samples have the same."""

    @property
    def whole_sizes(self) -> list[str]:
        """Those that take the whole corpus, so that their samples differ in their seeds alone."""
        total = self.corpus.pairs["train"] if self.corpus else None
        return [size for size in self.sizes if parse_size(size) in (None, total)]

    @property
    def replicate_name(self) -> str:
        return "seed" if self.seeds or self.whole_sizes == list(self.sizes) else "sample"

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row.cells]

    @property
    def mixes_precisions(self) -> bool:
        runs = (run for cell in self.cells for record in cell.records for run in record.runs)
        return len({stretch.precision for run in runs for stretch in run.provenance}) > 1

    @property
    def overlap_note(self) -> str | None:
        """What the scored split shares with the training set, if anything."""
        if self.corpus is None or is_bias(self.metric.name):
            return None
        return self.corpus.overlap_note(self.split) or None

    @property
    def signature(self) -> str | None:
        return next((record.signature(self.metric) for cell in self.cells for record in cell.records), None)


def check_comparable(records: Sequence[ResultRecord], metric: MetricInfo) -> None:
    """Refuse to put scores side by side that were not computed in the same way."""
    way_out = "`lowres table --no-records` leaves out imported records and scores this workspace's own again"
    if is_bias(metric.name):
        way_out += ", if --winomt names the challenge set"
    for first, record in pairwise(records):
        names = f"records {first.evaluation.id} and {record.evaluation.id}"
        if record.signature(metric) != first.signature(metric):
            signatures = f"{first.signature(metric)} and {record.signature(metric)}"
            scorer = "WinoMT" if is_bias(metric.name) else metric.label if metric.source else "sacrebleu"
            raise InputError(f"{names} have different {scorer} signatures, {signatures}; {way_out}")
        if not is_bias(metric.name) and record.measure(metric).draw != first.measure(metric).draw:
            raise InputError(f"{names} were resampled differently, by different NumPy versions; {way_out}")


def mark_significance(rows: Sequence[TableRow]) -> None:
    """Test each cell against its baseline row's, correcting within each column.

    A comparison that cannot be made yet still counts in the correction.
    """
    by_number = {row.number: row for row in rows}
    for column in range(len(rows[0].cells)):
        pairs = [(row.cells[column], by_number[row.baseline].cells[column]) for row in rows if row.baseline]
        pairs = [pair for pair in pairs if "n/a" not in (pair[0].state, pair[1].state)]
        for cell, baseline in pairs:
            if cell.ranked and baseline.ranked and cell.metric.name not in UNTESTED:
                _compare(cell, baseline, [row.cells[column] for row in rows])
        tests = [None if cell.untested else cell.difference for cell, _ in pairs]
        adjusted = holm([test.p_two_sided if test else 1.0 for test in tests])
        for (cell, _), test, p_value in zip(pairs, tests, adjusted, strict=True):
            cell.p_adjusted = p_value if test else None
            if test and test.noise and cell.metric.name not in BALANCE:
                cell.detectable = float(test.noise.half_width(LEVEL / len(pairs)))


def _compare(cell: Cell, baseline: Cell, column: Sequence[Cell]) -> None:
    """Samples that are one and the same run count once."""
    by_sample = zip(cell.records, baseline.records, strict=True)
    pairs = {(ours.evaluation.id, theirs.evaluation.id): (ours, theirs) for ours, theirs in by_sample}.values()
    system, other = ([pair[side].measure(cell.metric) for pair in pairs] for side in (0, 1))
    lent = [one.scores for one in _independent_of(cell, baseline, column) if len(one.scores) == len(pairs)]
    cell.difference = difference_in_quality(cell.metric, system, other, lent)
    if any(len({run.left_out for record in pair for run in record.runs} - {None}) > 1 for pair in pairs):
        cell.untested = "other pairs"
    elif len(pairs) == 1:
        cell.untested = "two systems" if cell.fixed and baseline.fixed else "one run"


def _independent_of(cell: Cell, baseline: Cell, column: Sequence[Cell]) -> list[Cell]:
    """The cells that tell of training's noise: single runs, each counted once.

    Two decodings of the same runs differ by far less than that noise, so their comparison gets none. Nor does one
    with a fixed or another system: what a replicate adds to every row does not cancel there.
    """
    if cell.run_ids & baseline.run_ids or any(one.fixed or not one.run_ids for one in (cell, baseline)):
        return []
    seen, independent = cell.run_ids | baseline.run_ids, []
    for other in column:
        if other.ranked and len(other.records[0].runs) == 1 and not other.run_ids & seen:
            independent.append(other)
            seen |= other.run_ids
    return independent


def mark_best(rows: Sequence[TableRow]) -> None:
    """Cells that print the same figure share the honor, and a cell with no rival gets none.

    Cells with outside text compete only in a column that has no others.
    """
    for cells in zip(*(row.cells for row in rows), strict=True):
        column = [cell for cell in cells if not cell.outside_text] or cells
        rivals = [
            (cell, quality(cell.metric, round(cell.mean, cell.metric.decimals)))
            for cell in column
            if cell.mean is not None and cell.ranked
        ]
        for cell, shown in rivals:
            cell.best = len(rivals) > 1 and shown == max(other for _, other in rivals)
