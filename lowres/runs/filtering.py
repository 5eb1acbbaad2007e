"""Picking runs from a list by their facts and settings, and putting them in order."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from fnmatch import fnmatchcase
from typing import Any, Self, get_args

from lowres.core.errors import InputError, did_you_mean
from lowres.core.messages import counted, warn
from lowres.core.settings.overrides import suggest_key
from lowres.core.settings.recipe import NETWORKS, SHORTHANDS, full_keys, recipe_keys
from lowres.data.corpora.subsets import parse_size
from lowres.runs.listing import FACTS, NEAR, ListedRun
from lowres.store.run_records import RunState

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
STATES = (*get_args(RunState), "damaged")


@dataclass(frozen=True)
class Condition:
    key: str
    relation: str
    text: str

    @classmethod
    def parse(cls, written: str, keys: Sequence[str]) -> Self:
        if not (parts := re.fullmatch(r"\s*([\w.]+)\s*(==?|!=|<=|>=|<|>)\s*(.*?)\s*", written)):
            raise InputError(
                f"{written!r} is not a condition such as dropout=0.1 or 'valid_bleu>10', which needs its quotes in "
                "a shell; `lowres show RUN` shows one run"
            )
        key, text = full_key(parts[1], keys), parts[3].strip("\"'")
        if key == "state" and text not in STATES:
            raise InputError(f"state is {text!r} but must be one of {', '.join(STATES)}{did_you_mean(text, STATES)}")
        return cls(key, parts[2].replace("==", "="), text)

    def holds(self, run: ListedRun) -> bool:
        """A run that lacks the value meets no condition on it."""
        if self.key in SHORTHANDS:
            each = [Condition(key, self.relation, self.text).holds(run) for key in SHORTHANDS[self.key]]
            return any(each) if self.relation == "!=" else all(each)
        if (value := value_of(run, self.key)) is None:
            return False
        if isinstance(value, str):
            if self.relation in ORDERINGS:
                raise InputError(f"{self.key} is text, so it takes = or != but not {self.relation}")
            is_equal = any(fnmatchcase(word, self.text) for word in self._words(run, value))
        else:
            ours, theirs = self._comparable(run, value)
            if self.relation in ORDERINGS:
                return ORDERINGS[self.relation](ours, theirs)
            is_equal = ours == theirs
        return is_equal == (self.relation == "=")

    def _words(self, run: ListedRun, value: str) -> list[str]:
        several = {
            "run": [run.id, run.id[: len(self.text)]],
            "name": run.names,
            "recipe": [*run.recipes, *(name.removeprefix(NEAR) for name in run.recipes)],
            "sweep": [*run.sweeps, *run.studies],
        }
        return several.get(self.key, [value]) or [""] * (not self.text)

    def _comparable(self, run: ListedRun, value: object) -> tuple[Any, Any]:
        if self.key == "size" and run.info:
            return value, parse_size(self.text) or run.info.corpus.pairs["train"]
        try:
            if isinstance(value, datetime):
                wanted = "a date such as 2026-05-31"
                return value.date(), date.fromisoformat(self.text)
            if isinstance(value, bool):
                wanted = "true or false"
                return value, {"true": True, "false": False}[self.text.lower()]
            wanted = "a number"
            return value, float(f"{float(self.text):.10g}")  # as settings are rounded
        except (KeyError, ValueError):
            raise InputError(f"{self.key} takes {wanted}, not {self.text!r}") from None


def select_runs(
    runs: Sequence[ListedRun],
    conditions: Iterable[str] = (),
    sort: str | None = None,
    reverse: bool = False,
    limit: int | None = None,
) -> list[ListedRun]:
    """`limit` keeps the first in the order of `sort`, or without one the newest."""
    if limit is not None and limit < 1:
        raise InputError(f"limit is {limit} but must be at least 1")
    keys = known_keys(runs)
    parsed = [Condition.parse(written, keys) for written in conditions]
    kept = [run for run in runs if all(condition.holds(run) for condition in parsed)]
    hidden = sum(not run.info for run in runs) - sum(not run.info for run in kept)
    if hidden and all(condition.key != "state" for condition in parsed):
        warn(f"{counted(hidden, 'damaged run')} could not be searched; see `lowres status --state damaged`")
    if sort is None:
        newest = kept[-limit:] if limit else kept
        return newest[::-1] if reverse else newest
    key = full_key(sort, keys)
    key = full_keys(key)[0]
    having = [run for run in kept if value_of(run, key) not in (None, "")]
    lacking = [run for run in kept if value_of(run, key) in (None, "")]
    metrics = {name: metric for run in having for name, (metric, _) in run.scores().items()}
    highest_first = key in metrics and metrics[key].higher_is_better
    having.sort(key=lambda run: _rank(value_of(run, key)), reverse=highest_first != reverse)
    return [*having, *lacking][:limit]


def known_keys(runs: Sequence[ListedRun]) -> list[str]:
    built_in = (key for kind in NETWORKS for key in recipe_keys(kind))
    return list(dict.fromkeys([*FACTS, *built_in, *(key for run in runs for key in run.facts() | run.settings)]))


def full_key(written: str, keys: Sequence[str]) -> str:
    """A setting also goes by the part after its dot, if no other ends in it."""
    if written in keys:
        return written
    matches = [key for key in keys if key.endswith(f".{written}")]
    if len(matches) > 1:
        raise InputError(f"{written} could be {' or '.join(matches)}; give the whole key")
    if not matches:
        scores = [key for key in keys if key in (f"valid_{written}", f"test_{written}")]
        hint = f"; did you mean {' or '.join(scores)}?" if scores else suggest_key(written, keys)
        raise InputError(f"unknown setting or column {written}" + (hint or f"; the columns are {', '.join(FACTS)}"))
    return matches[0]


def value_of(run: ListedRun, key: str) -> Any:
    return run.settings[key] if key in run.settings else run.facts().get(key)


def _rank(value: Any) -> tuple[bool, Any]:
    """Two versions of a plug-in may give one setting a number and a word."""
    return isinstance(value, str), value
