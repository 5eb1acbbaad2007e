"""Which runs and evaluations a table consists of, and which of them exist. It trains and downloads nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product, repeat
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import TransferSettings
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import parse_size, select_subset
from lowres.data.corpora.transfer import Transfer, missing_sources, named_corpora, resolves_to, run_spec, stand_in
from lowres.experiments.bias.challenge import Challenge
from lowres.experiments.bias.judge import signature
from lowres.experiments.bias.languages import target_language
from lowres.experiments.bias.measures import is_bias
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.outside import OutsideScores, recorded_corpora
from lowres.experiments.tables.result_records import ResultRecord
from lowres.experiments.tables.results import Found, TableResults
from lowres.experiments.tables.rows import Row
from lowres.metrics.catalog import STANDARD
from lowres.runs.earlier_defaults import EarlierRun, earlier_run
from lowres.runs.evaluate import evaluation_spec
from lowres.store.corpora import CorpusInfo
from lowres.store.identity import EvaluationSpec, RunSpec
from lowres.store.lengths import Lengths, with_limits
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class Selection:
    rows: Sequence[int]
    sizes: Sequence[str]
    samples: Sequence[int]


@dataclass(frozen=True)
class Entry:
    """One row at one size on one sample, with one seed."""

    row: Row
    size: str
    sample: int
    seed: int
    run_ids: tuple[str, ...]
    evaluation_id: str
    parent_ids: tuple[str, ...] = ()
    """Of the runs that `transfer.parent_corpus` trains first."""

    @property
    def recipes(self) -> tuple[Recipe, ...]:
        return self.row.recipes[self.size]

    @property
    def lack(self) -> str:
        """Why its recipes are not known yet, or nothing."""
        return next((tuning.lack for tuning in self.row.tunings[self.size] if tuning.lack), "")

    @property
    def seeds(self) -> tuple[int, ...]:
        """One for each of `recipes`."""
        return self.row.seeds or (self.seed,) * len(self.recipes)


class TablePlan:
    """Without a prepared corpus, the digests of the data come from the result records of a corpus of that name."""

    def __init__(
        self,
        workspace: Workspace,
        ablation: Ablation,
        selection: Selection,
        folders: Iterable[Path],
        challenge: Challenge | None = None,
        precision: str = "auto",
    ) -> None:
        self.workspace, self.ablation, self.selection = workspace, ablation, selection
        self.challenge, self.precision = challenge, precision
        self.shows_bias = any(map(is_bias, ablation.settings.metrics))
        further = [metric for metric in ablation.metrics if metric not in STANDARD and not is_bias(metric.name)]
        self.results = TableResults(workspace, folders, further)
        self.imported = self.results.imported
        self.find_entries()

    def find_entries(self) -> None:
        """Run ids follow from the data, so call it again after preparing a corpus."""
        self.corpus = prepared_corpus(self.workspace, self.ablation.sweep.corpus)
        self.info = self.corpus.info if self.corpus else self._recorded_corpus()
        self._language = target_language(self.info) if self.shows_bias and self.info else None
        columns = product(self.selection.sizes, self.selection.samples)
        self._subsets = {column: self._subset_digest(*column) for column in columns}
        self.every_entry = [
            self._entry(row, size, sample, seed)
            for size, sample in self._subsets
            for seed in self.ablation.seeds(sample)
            for row in self.ablation.rows
            if row.translations is None
        ]
        self.every_entry.sort(key=lambda entry: bool(entry.row.seeds))  # after the rows that train their runs
        self.entries = [entry for entry in self.every_entry if self._is_selected(entry.row)]
        part = self.selection.sizes, self.selection.samples
        self.outside = OutsideScores(self.workspace, self.ablation, *part, self.results.folders, self.info, self.corpus)

    def find(self, entry: Entry) -> Found | None:
        wanted = signature(self.challenge, self._language) if self.challenge and self._language else None
        for found in self.results.of(entry.evaluation_id):
            if found.record.is_in(self.precision) and (not self.shows_bias or found.record.has_bias(wanted)):
                return found
        return None

    def record(self, entry: Entry) -> ResultRecord | None:
        found = self.find(entry)
        return found.record if found else None

    def every_found(self) -> list[Found]:
        """Each record once, those of the rows outside the selection too."""
        distinct = {entry.evaluation_id: entry for entry in self.every_entry}
        return [found for found in map(self.find, distinct.values()) if found]

    def entries_with_records(self) -> list[tuple[Entry, ResultRecord]]:
        """As `every_found`."""
        distinct = {entry.evaluation_id: entry for entry in self.every_entry}
        return [(entry, record) for entry in distinct.values() if (record := self.record(entry))]

    def mixes_scorers(self, metric: MetricInfo) -> bool:
        return len({(record.signature(metric), record.draw) for record, _ in self.every_found()}) > 1

    def records(self) -> list[ResultRecord]:
        distinct = {entry.evaluation_id: entry for entry in self.entries}
        return [record for record in map(self.record, distinct.values()) if record]

    def unprepared(self) -> list[str]:
        """The corpora that the selected rows need and the workspace lacks."""
        helpers = (named_corpora(recipe.transfer) for entry in self.entries for recipe in entry.recipes)
        names = dict.fromkeys([self.ablation.sweep.corpus, *chain.from_iterable(helpers)])
        return [name for name in names if not prepared_corpus(self.workspace, name)]

    def unscored(self) -> list[Entry]:
        entries: dict[str, Entry] = {}
        for entry in self.entries:
            if not self.record(entry):
                entries.setdefault(entry.evaluation_id, entry)
        return list(entries.values())

    def fits_imported(self) -> bool:
        """Whether any imported record is this table's, be it of a size or a sample outside the selection."""
        is_used = any(entry.evaluation_id in self.imported for entry in self.every_entry)
        return is_used or any(map(self._is_of_unselected_cell, self.imported.values()))

    def earlier_runs(self) -> list[EarlierRun]:
        """Those that stood in the empty cells before a default changed."""
        recorded = {run.id for record in self.imported.values() for run in record.runs}
        found = []
        for entry in self.unscored():
            if (subset := self._subsets[entry.size, entry.sample]) and not (entry.lack or self.is_trained(entry)):
                for recipe, seed in zip(entry.recipes, entry.seeds, strict=True):
                    spec_of = partial(self._resolve, train_digest=subset, seed=seed)
                    found.append(earlier_run(self.workspace, recipe, spec_of, recorded))
        return [run for run in found if run]

    def is_trained(self, entry: Entry) -> bool:
        return all(run_folder(self.workspace, run_id).result.exists() for run_id in entry.run_ids)

    def oversized(self) -> list[str]:
        total = self.info.pairs["train"] if self.info else None
        return [size for size in self.selection.sizes if total and (parse_size(size) or 0) > total]

    def knows_ids(self, entry: Entry) -> bool:
        """A run's id needs the digest of its subset, and its recipe."""
        return bool(self._subsets[entry.size, entry.sample]) and not entry.lack

    def _is_selected(self, row: Row) -> bool:
        """An ensemble of replicates would train the samples that the selection leaves out."""
        has_every_sample = len(self.selection.samples) == len(self.ablation.settings.samples)
        return row.number in self.selection.rows and (has_every_sample or not row.seeds)

    def _is_of_unselected_cell(self, record: ResultRecord) -> bool:
        """Judged by the record's settings, since only the selection's subsets are drawn."""
        first, info, split = record.runs[0], self.info, self.ablation.settings.split
        if not info or first.corpus.digest != info.digest or first.spec.seed not in self.ablation.seeds(first.sample):
            return False
        if any((self._pairs(size), sample) == (first.size, first.sample) for size, sample in self._subsets):
            return False
        recipes, scored = tuple(run.spec.recipe for run in record.runs), record.evaluation.spec
        rows = (
            row
            for row in self.ablation.rows
            for written in row.recipes.values()
            if recipes == tuple(with_limits(recipe, info.lengths) for recipe in written)
        )
        return any(evaluation_spec(scored.runs, info, split, row.decoding) == scored for row in rows)

    def _recorded_corpus(self) -> CorpusInfo | None:
        name = self.ablation.sweep.corpus
        corpora = [record.evaluation.corpus for record in self.imported.values()]
        corpora += recorded_corpora(self.results.folders)
        corpora.sort(key=lambda info: info.lengths is not None)  # ids need them, and earlier records have none
        named = {info.digest: info for info in corpora if info.name == name}
        if len(named) > 1:
            raise InputError(
                f"the result records come from {len(named)} different corpora named {name}; "
                "prepare the one you mean, and only its records will count"
            )
        return next(iter(named.values()), None)

    def _pairs(self, size: str) -> int | None:
        return parse_size(size) or (self.info.pairs["train"] if self.info else None)

    def _subset_digest(self, size: str, sample: int) -> str | None:
        if self.info is None or size in self.oversized():
            return None
        if self.corpus:
            return select_subset(self.corpus, size, sample).manifest.digest
        if self._pairs(size) == self.info.pairs["train"]:
            return self.info.digests["train"]
        wanted = (self.info.digests["train"], self._pairs(size), sample)
        runs = (run for record in self.imported.values() for run in record.runs)
        matches = (run for run in runs if (run.corpus.digests["train"], run.size, run.sample) == wanted)
        return next((run.spec.train_digest for run in matches), None)

    def _resolve(self, recipe: Recipe, train_digest: str, seed: int) -> RunSpec:
        """What `[transfer]` names is here, or else in a record."""
        spec = run_spec(recipe, self.info, train_digest, seed)
        if recipe.transfer == TransferSettings():
            return spec
        if self.corpus and not missing_sources(recipe.transfer, self.corpus):
            return Transfer(recipe, self.corpus, seed).run_spec(train_digest)
        for recorded in (run.spec for record in self.imported.values() for run in record.runs):
            named = spec
            if recipe.transfer.parent_corpus and self.info:  # the parent's text had a say in the limits
                info = self.info.model_copy(update={"lengths": Lengths.behind(recorded.recipe)})
                named = run_spec(recipe, info, train_digest, seed)
            if resolves_to(named, recorded):
                return recorded
        return stand_in(spec)

    def _entry(self, row: Row, size: str, sample: int, seed: int) -> Entry:
        # A stand-in for an unknown digest gives ids that match nothing, but still tell which runs are the same.
        subset = self._subsets[size, sample] or (size if size == "full" else f"{size} {sample}")
        subset += "".join(tuning.lack for tuning in row.tunings[size])  # its recipe is a stand-in too
        members = zip(row.recipes[size], row.seeds or repeat(seed), strict=False)
        specs = [self._resolve(recipe, subset, own_seed) for recipe, own_seed in members]
        run_ids = tuple(spec.id for spec in specs)
        parents = tuple(spec.parent for spec in specs if spec.recipe.transfer.parent_corpus and self.corpus)
        if self.info:
            evaluation = evaluation_spec(run_ids, self.info, self.ablation.settings.split, row.decoding)
        else:
            evaluation = EvaluationSpec(runs=run_ids, split_digest="", decoding=row.decoding)
        return Entry(row, size, sample, seed, run_ids, evaluation.id, parents)
