"""What asked for a run: a recipe's name, and a sweep. Several may share one run, and none is part of its id."""

from contextlib import suppress
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.settings.loading import shipped_names
from lowres.store.identity import ID_LENGTH, digest_of
from lowres.store.runs import RunFolder
from lowres.store.workspace import Stored


class Origin(Stored):
    recipe: str = ""
    sweep: str = ""
    study: str = ""

    def note_in(self, run: RunFolder) -> None:
        """Each origin has a file of its own, so workers need no lock."""
        path = run.origin_files / f"{digest_of([self.recipe, self.sweep, self.study])[:ID_LENGTH]}.json"
        with suppress(OSError):  # a workspace may be read-only
            if not Origin.read_if_intact(path):
                self.write(path)


def recipe_name(given: object) -> str:
    """Of a shipped recipe or a file. A file keeps its suffix where it could be taken for a shipped one."""
    if not isinstance(given, str | Path):
        return ""
    stem = Path(given).name.removesuffix(".toml")
    is_namesake = stem in shipped_names("recipes") and str(given) not in (stem, f"recipes/{stem}.toml")
    return f"{stem}.toml" if is_namesake else stem


def read_origins(run: RunFolder) -> list[Origin]:
    """Oldest first. A damaged one is left out until its command is repeated."""
    found = []
    for path in run.origin_files.glob("[!.]*.json"):
        with suppress(InputError, OSError):
            found.append((path.stat().st_mtime, path.name, Origin.read(path)))
    return [origin for *_, origin in sorted(found)]
