"""What a table still costs, for `--dry-run`, and the order in which its cells are trained."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from lowres.core.messages import counted
from lowres.core.settings.recipe import Recipe
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.budget import Budget, Subtotal, as_priced, known_pairs, unfilled
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.workers.resources import Resources
from lowres.runs.estimate import ASSUMED_PAIRS, Estimator, Span, aligning_seconds
from lowres.runs.workload import checkpoint_bytes, finished_bytes
from lowres.store.runs import run_folder, run_state

RESAMPLING_SECONDS_PER_SENTENCE = 0.001  # to score a translation, and again for its resamples
RECORD_BYTES, TRANSLATION_BYTES = 30_000, 120


@dataclass(frozen=True)
class RunStatus:
    row: int
    size: str
    sample: int
    seed: int
    run: str | None
    """None while the subset is unknown, since its digest is part of the id."""
    state: str
    seconds: float
    """The most training that it still needs."""
    least_seconds: float
    corpus: str

    @property
    def span(self) -> Span:
        return Span(self.least_seconds, self.seconds)


@dataclass(frozen=True)
class TableCost:
    """A table's runs with their states, and what training and scoring the missing ones would take."""

    runs: list[RunStatus]
    budget: Budget

    @property
    def counts(self) -> dict[str, int]:
        states = Counter(run.state for run in self.runs)
        known = {state: states[state] for state in ("finished", "recorded")}
        return {"runs": len(self.runs), **known, "missing": len(self.runs) - sum(known.values())}

    @property
    def seconds(self) -> float:
        """Of all workers together, at most."""
        return self.budget.seconds.high

    @property
    def basis(self) -> str:
        return self.budget.basis

    def summary(self) -> Iterator[str]:
        runs, finished, recorded, missing = self.counts.values()
        total = counted(runs, "run")
        yield f"{total}: {finished} finished here, {recorded} known from result records, {missing} to train"
        yield from self.budget.summary()

    def to_dict(self) -> dict[str, Any]:
        estimate = {"estimated_seconds": self.seconds, "estimate_basis": self.basis, **self.budget.to_dict()}
        return self.counts | estimate | {"plan": [asdict(run) for run in self.runs]}


def table_cost(plans: Sequence[TablePlan], resources: Resources) -> TableCost:
    """Of a plan for each corpus. A run known only from a record is trained again if a score needs its weights."""
    estimator = Estimator(plans[0].workspace, resources.setup)
    tallies, subtotals, left_out = [_Tally(plan, estimator) for plan in plans], [], []
    for tally in tallies:
        too_large = unfilled(sizes := tally.plan.selection.sizes, tally.pairs)
        subtotals += [tally.add_size(size) for size in sizes if size not in too_large]
        left_out += list(map(tally.name, too_large))
    runs = [run for tally in tallies for run in tally.statuses.values()]
    chain = Span.total(tally.longest for tally in tallies)  # one corpus is trained after another
    checkpoint = max((checkpoint_bytes(recipe) for tally in tallies for recipe in tally.to_train), default=0)
    stopping = estimator.stopping_basis if any(run.least_seconds < run.seconds for run in runs) else ""
    return TableCost(runs, Budget(subtotals, resources, chain, checkpoint, estimator.basis, stopping, left_out))


def cheapest_first(plan: TablePlan, entries: Sequence[Entry]) -> list[Entry]:
    """Every cell gets one replicate before any gets a second, the smallest size and the cheapest row first.

    A table that is stopped early then shows the most. Ensembles follow the rows that train their runs.
    """
    estimator, pairs = Estimator(None), known_pairs(plan.ablation.sweep.corpus, plan.info)
    replicates = list(dict.fromkeys((entry.sample, entry.seed) for entry in plan.entries))

    def place(entry: Entry) -> tuple[float, ...]:
        size = parse_size(entry.size) or pairs.get("train", 0)
        seconds = sum(estimator.span(recipe, size).high for recipe in entry.recipes)
        turn = len(replicates) if entry.row.seeds else replicates.index((entry.sample, entry.seed))
        return not plan.is_trained(entry), turn, size, seconds

    return sorted(entries, key=place)


class _Tally:
    def __init__(self, plan: TablePlan, estimator: Estimator) -> None:
        self.plan, self.estimator, self.corpus = plan, estimator, plan.ablation.sweep.corpus
        self.pairs = known_pairs(self.corpus, plan.info)
        self.unscored = plan.unscored()
        self.needed = {run_id for entry in self.unscored for run_id in entry.run_ids}
        self.statuses: dict[str, RunStatus] = {}
        self.to_train: list[Recipe] = []

    def name(self, size: str) -> str:
        return f"{self.corpus} {size}" if len(self.plan.ablation.sweep.corpora) > 1 else size

    @property
    def longest(self) -> Span:
        return Span(*map(max, zip(Span(), *(run.span for run in self.statuses.values()), strict=True)))

    def add_size(self, size: str) -> Subtotal:
        pairs, before = parse_size(size) or self.pairs.get("train"), len(self.to_train)
        spans, aligning = [], {}
        for entry in (entry for entry in self.plan.entries if entry.size == size):
            priced = (as_priced(recipe, self.plan.info) for recipe in entry.recipes)
            for run_id, recipe, seed in zip(entry.run_ids, priced, entry.seeds, strict=True):
                if run_id not in self.statuses:
                    spans.append(span := self._add_run(entry, run_id, recipe, seed, pairs))
                    if span.high and (seconds := aligning_seconds(recipe, pairs)):
                        aligning[entry.sample, recipe.subwords] = seconds
        recipes, unscored = self.to_train[before:], [entry for entry in self.unscored if entry.size == size]
        sentences = self.pairs.get(self.plan.ablation.settings.split, ASSUMED_PAIRS)
        scoring = len(unscored) * sentences * RESAMPLING_SECONDS_PER_SENTENCE + sum(
            self.estimator.decoding_seconds(recipe, sentences, entry.row.decoding.beam)
            for entry in unscored
            for recipe in entry.recipes
        )
        disk = sum(map(finished_bytes, recipes))
        disk += len(unscored) * (RECORD_BYTES + sentences * TRANSLATION_BYTES)
        return Subtotal(self.name(size), len(recipes), Span.total(spans).plus(scoring + sum(aligning.values())), disk)

    def _add_run(self, entry: Entry, run_id: str, recipe: Recipe, seed: int, pairs: int | None) -> Span:
        workspace, span = self.plan.workspace, Span()
        folder = run_folder(workspace, run_id)
        state: str = run_state(workspace, run_id) if any(folder.path.glob("*.json")) else "missing"
        if state != "finished" and run_id in self.needed:
            span = self.estimator.span(recipe, pairs, self.pairs.get("valid"), folder.read_progress().update)
            self.to_train.append(recipe)
        elif state != "finished":
            state = "recorded"
        known = run_id if self.plan.knows_ids(entry) else None
        self.statuses[run_id] = RunStatus(
            entry.row.number, entry.size, entry.sample, seed, known, state, span.high, span.low, self.corpus
        )
        return span
