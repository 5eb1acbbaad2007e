"""Replacing what a sweep knows only in one workspace or on one machine: the name or the path of a parent run."""

import re
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.store.run_lookup import find_finished_run
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace

PARENT_KEY = re.compile(r"(^|\.)transfer\.parent(\.|$)")


def with_parent_ids(values: Any, workspace: Workspace) -> Any:
    """A copy of JSON or TOML values, with each `transfer.parent` as a run's id, which is what records hold."""
    ids: dict[str, str] = {}

    def named(value: Any, key: str) -> Any:
        if value and isinstance(value, str) and PARENT_KEY.search(key):
            return ids.setdefault(value, _run_id(value, workspace))
        return _mapped(value, lambda inner, name: named(inner, f"{key}.{name}" if name else key))

    def mentioned(value: Any, _: str = "") -> Any:
        if isinstance(value, dict):
            return {mentioned(key): mentioned(inner) for key, inner in value.items()}
        if not isinstance(value, str):
            return _mapped(value, mentioned)
        for path in sorted((name for name in ids if "/" in name), key=len, reverse=True):
            value = value.replace(path, ids[path])
        return value

    return mentioned(named(values, ""))


def _mapped(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {name: change(inner, name) for name, inner in value.items()}
    return [change(inner, "") for inner in value] if isinstance(value, list | tuple) else value


def _run_id(name: str, workspace: Workspace) -> str:
    try:
        return RunResult.read(find_finished_run(workspace, name).result).id
    except InputError:
        return Path(name).name
