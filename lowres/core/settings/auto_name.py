"""The names `auto` and `auto:MINUTES`, which stand for a recipe only beside a corpus."""

import math
from pathlib import Path

from lowres.core.errors import InputError

AUTO = "auto"
DEFAULT_MINUTES = 30
MOST_MINUTES = 10**6


def auto_minutes(name: object, beside: Path = Path()) -> float | None:
    """The minutes of the reference machine that `name` asks for; None for any other recipe, or a file of that name."""
    if not isinstance(name, str) or name.partition(":")[0] != AUTO:
        return None
    if any((folder / file).is_file() for folder in (beside, Path()) for file in (name, f"{name}.toml")):
        return None
    try:
        minutes = DEFAULT_MINUTES if name == AUTO else float(name.partition(":")[2])
    except ValueError:
        minutes = math.nan
    if not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"{name} must name minutes above 0 and up to {MOST_MINUTES:,}, as in {AUTO}:{DEFAULT_MINUTES}")
    return minutes


def check_minutes(minutes: float, recipe_name: str) -> None:
    if not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"--minutes is {minutes:g} but must be above 0 and at most {MOST_MINUTES:,}")
    if recipe_name.startswith(f"{AUTO}:"):
        raise InputError(f"{recipe_name} has its own budget; for minutes of this machine, write {AUTO}")


def refuse_auto(name: object) -> None:
    """Where no corpus is at hand."""
    if auto_minutes(name):
        raise InputError(
            f"{name} depends on a corpus, so only `lowres train` and a sweep's own `recipe` take it; "
            f"`lowres train {name} --corpus NAME --dry-run` prints it as changes to a shipped recipe"
        )
