"""Rows whose recipe is a study's winner: finding it, keeping it with the records, and saying what it cost."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.recipe import SHORTHANDS, Recipe
from lowres.experiments.exports.portable import with_parent_ids
from lowres.experiments.sweep import Sweep
from lowres.store.studies import StudyFolder, study_stem
from lowres.store.winners import StudyWinners, Winner
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class Tuning:
    """Where a row's recipe comes from at one size."""

    study: str
    network: str
    """Empty for the best of any."""
    found: StudyWinners | None = field(compare=False)
    """None until the study has ended."""

    @property
    def winner(self) -> Winner | None:
        winners = self.found.winners if self.found else ()
        return next((one for one in winners if self.network in ("", one.network)), None)

    @property
    def lack(self) -> str:
        """Why there is no winner, or nothing."""
        if self.winner:
            return ""
        return f"study {self.study} has no " + (f"complete {self.network} trial" if self.found else "winner yet")

    def had_a_say(self, corpus: str, size: str, sample: int, seed: int) -> bool:
        """Whether the winner was chosen by its run on this sample with this seed."""
        if not self.found or (self.found.corpus, self.found.size) != (corpus, size):
            return False
        return any(seed == own_seed and (size == "full" or sample == own) for own, own_seed in self.found.chosen_on)

    def recipe(self, sweep: Sweep, origin: str) -> Recipe:
        """The sweep's `[set]` changes it, except where the study chose."""
        if not (self.found and (winner := self.winner)):
            return self._stand_in(sweep)
        chosen, base = _expanded(winner.params), self.found.base.flat()
        # What the study began with is in the winner already, or has gone with the base recipe's network.
        changes = {key: new for key, new in _expanded(sweep.set).items() if key not in chosen and base.get(key) != new}
        return winner.recipe.with_plugins(sweep.plugins).override(changes, f"{origin}: [set]")

    def _stand_in(self, sweep: Sweep) -> Recipe:
        """For a dry run's estimate. It is never trained, and no run or record is taken for its own."""
        changes: dict[str, Any] = {"model.kind": self.network or sweep.recipe.model.kind}
        changes["train.checkpoint_every"] = sweep.recipe.train.checkpoint_every + 1  # an ensemble may join the two
        with suppress(InputError):
            return sweep.recipe.override(changes)
        return Recipe().with_plugins(sweep.plugins).override(changes)


class WinnerFinder:
    """A table's exported winners come before the workspace's, so that a search that goes on changes no such table.

    Those of an exported study come last.
    """

    def __init__(self, sweep: Sweep, workspace: Workspace | None, record_folders: Sequence[Path]) -> None:
        self.sweep, self.workspace, self.record_folders = sweep, workspace, record_folders
        self._found: dict[str, StudyWinners | None] = {}

    def tuning(self, written: str, network: str, size: str) -> Tuning:
        """`written` names a sweep, whose study of this size counts, or one study in full, which counts at all sizes."""
        name = Path(written).name.removesuffix(".toml")
        stem = study_stem(self.sweep.variant if name == self.sweep.name else name)
        names = f"{stem}-{self.sweep.corpus}-{size}", stem
        for name in set(names) - self._found.keys():
            self._found[name] = self._read(name)
        name = next(filter(self._found.get, names), names[0])
        return Tuning(name, network, self._found[name])

    def _read(self, name: str) -> StudyWinners | None:
        home = self.workspace
        own = StudyFolder(home.studies / name).winners if home else None
        for path in filter(Path.exists, (_exported_path(folder, name) for folder in self.record_folders)):
            exported = StudyWinners.read(path, "restore it from a copy, or delete it and export the table again")
            if home and own and (ours := StudyWinners.read_if_intact(own)):
                if exported in (ours, _portable(ours, home)):
                    return ours  # its parent may be known here by a path alone
                warn(f"study {name} differs from {path}, which this table follows; delete that to follow the study")
            return exported
        studies = (StudyFolder(Workspace(folder).studies / name).winners for folder in self.record_folders)
        return next((StudyWinners.read(path) for path in (own, *studies) if path and path.exists()), None)


def export_winners(tunings: Iterable[Tuning], folder: Path, workspace: Workspace) -> None:
    for found in (_portable(tuning.found, workspace) for tuning in tunings if tuning.found):
        if not (path := _exported_path(folder, found.study)).exists():
            found.write(path)
        elif StudyWinners.read_if_intact(path) != found:
            raise InputError(f"{path} holds other winners than this table's; export to another folder, or delete it")


def tuning_note(rows: Mapping[int, Sequence[Tuning]]) -> str:
    """A caption's sentence on each row's budget. Nothing if no row comes from a study."""
    numbers: dict[str, list[int]] = {}
    for number, tunings in rows.items():
        numbers.setdefault(", ".join(map(_budget, dict.fromkeys(tunings))), []).append(number)
    if not any(numbers):
        return ""
    parts = (
        f"row{'s' * (len(listed) > 1)} {', '.join(map(str, listed))}: {budget or 'none here'}"
        for budget, listed in numbers.items()
    )
    return f"Tuning budget on validation data for {'; '.join(parts)}."


def _budget(tuning: Tuning) -> str:
    if not (tuning.found and tuning.winner):
        return tuning.lack
    return f"{tuning.found.budget(tuning.network)} at size {tuning.found.size}"


def _expanded(changes: Mapping[str, Any]) -> dict[str, Any]:
    parts = {part: value for key, value in changes.items() for part in SHORTHANDS.get(key, ())}
    return parts | {key: value for key, value in changes.items() if key not in SHORTHANDS}


def _portable(found: StudyWinners, workspace: Workspace) -> StudyWinners:
    return StudyWinners.model_validate(with_parent_ids(found.model_dump(mode="json"), workspace))


def _exported_path(folder: Path, study: str) -> Path:
    return folder / "winners" / f"{study}.json"
