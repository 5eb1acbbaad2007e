"""The name that W&B lists a run under."""

from collections import Counter

from lowres.core.settings.recipe import SHORTHANDS, Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.subsets import format_size
from lowres.store.run_records import RunInfo

MAX_LENGTH = 128  # W&B's limit


def run_name(info: RunInfo, runtime: Runtime) -> str:
    """Such as `dropout=0.3 width=256 5k seed 2 3f9a`. What varies comes first, since W&B's list cuts names short."""
    recipe = info.spec.recipe
    flat = recipe.flat() | runtime.idle_settings
    flat |= {short: flat[first] for short, (first, *_) in SHORTHANDS.items() if first in flat}
    values = {key: flat[key] for key in runtime.varied if key in flat}
    uses = Counter(_last_part(key) for key in values)
    # A plug-in's setting keeps its prefix, since `rate` alone would not say of what.
    plain = {key for key in values if uses[_last_part(key)] == 1 and key.partition(".")[0] in Recipe.model_fields}
    settings = [f"{_last_part(key) if key in plain else key}={_short(value)}" for key, value in values.items()]
    head = runtime.label or " ".join(settings) or f"{recipe.model.kind} {info.corpus.name}"
    draws = [f"{name} {number}" for name, number in (("sample", info.sample), ("seed", info.spec.seed)) if number != 1]
    tail = " ".join([format_size(info.size), *draws, info.id[:4]])
    return f"{head[: MAX_LENGTH - len(tail) - 1]} {tail}"


def _last_part(key: str) -> str:
    return key.rpartition(".")[2]


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
