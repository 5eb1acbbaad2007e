"""What a table and a study have in common: recipes with their scores, in groups of one network at one size."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lowres.core.settings.loading import flatten
from lowres.experiments.studies.reading import StoredStudy
from lowres.experiments.tables.cells import Cell, Table
from lowres.metrics.significance import Resampled
from lowres.store.identity import Decoding

NETWORK_NAMES = {"transformer": "Transformer", "rnn": "RNN"}


@dataclass(frozen=True)
class Observation:
    pairs: int
    settings: Mapping[str, Any]
    score: float
    replicates: Sequence[Resampled] = ()
    """A table's, of which `score` is the mean. A trial has none."""


@dataclass(frozen=True)
class Group:
    """What one fit is made of."""

    network: str
    pairs: int
    observations: Sequence[Observation]
    logarithmic: Collection[str] = ()

    def __str__(self) -> str:
        return f"the {self.network} at {self.pairs:,} pairs"

    @property
    def is_table(self) -> bool:
        return bool(self.observations[0].replicates)

    def values(self, key: str) -> list[Any]:
        return [observation.settings.get(key) for observation in self.observations]


def grouped(observations: Iterable[Observation], logarithmic: Collection[str] = ()) -> list[Group]:
    """By network, then size. A recipe that was scored twice counts once, or it would hide the noise."""
    distinct = {(each.pairs, repr(sorted(each.settings.items()))): each for each in observations}.values()
    return [
        Group(name, pairs, members, logarithmic)
        for kind, name in NETWORK_NAMES.items()
        for pairs in sorted({each.pairs for each in distinct})
        if (members := [each for each in distinct if (each.settings["model.kind"], each.pairs) == (kind, pairs)])
    ]


def table_groups(table: Table) -> list[Group]:
    """Of the ranked cells that are one recipe's, as an ensemble's is not."""
    single = (cell for cell in table.cells if cell.ranked and all(len(record.runs) == 1 for record in cell.records))
    cells = [cell for cell in single if cell.scores and not cell.fixed]
    # A run's record lacks the plug-ins that were off in it.
    plugins = (plugin for cell in cells for plugin in cell.records[0].runs[0].spec.recipe.plugins)
    off = {key: value for plugin in plugins for key, value in plugin.with_values(plugin.defaults).flat().items()}
    return grouped(_of_cell(cell, off) for cell in _without_repeated_decodings(cells))


def study_groups(studies: Sequence[StoredStudy]) -> list[Group]:
    """Of the complete trials that did not collapse. The studies must have run with the sweep as it is."""
    observations = (
        Observation(study.info.size, study.design.recipe(trial.params).flat(), trial.value)
        for study in studies
        for trial in study.complete
        if trial.value is not None and not trial.collapsed
    )
    spaces = (study.design.space.distributions for study in studies)
    return grouped(observations, {key for space in spaces for key in space if getattr(space[key], "log", False)})


def _without_repeated_decodings(cells: Iterable[Cell]) -> Iterator[Cell]:
    """One cell tells what a change of decoding does. More would pass for further runs, and so hide training's noise."""
    first: dict[str, Decoding] = {}
    changes = set()
    for cell in cells:
        (run,), decoding = cell.records[0].runs, cell.records[0].evaluation.spec.decoding
        change = run.size, run.spec.recipe.model.kind, frozenset({first.setdefault(run.id, decoding), decoding})
        if first[run.id] == decoding or change not in changes:
            yield cell
        changes.add(change)


def _of_cell(cell: Cell, off: Mapping[str, Any]) -> Observation:
    """`off` has the settings of the table's plug-ins at their defaults."""
    records = list({record.evaluation.id: record for record in cell.records}.values())
    (run,), decoding = records[0].runs, records[0].evaluation.spec.decoding
    settings = run.spec.recipe.flat() | flatten({"decoding": decoding.model_dump()})
    settings |= {key: value for key, value in off.items() if key not in settings}
    del settings["train.checkpoint_every"]  # it changes no score, and a shared run has that of its first sweep
    replicates = [record.measure(cell.metric) for record in records]
    return Observation(run.size, settings, statistics.fmean(each.score for each in replicates), replicates)
