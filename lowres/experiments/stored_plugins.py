"""Opening a sweep whose plug-in is gone: what its records keep is enough for tables and reports, and never runs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.plugin_settings import PluginSettings
from lowres.store.workspace import Workspace


def stored_plugins(missing: Path, sweep: Path) -> list[PluginSettings]:
    """The plug-ins of the newest stored version of this file, each at its defaults."""
    workspace = Workspace()
    records = (sweep.parent / "records" / sweep.stem).glob("[!.]*.json")
    paths = [*records, *workspace.studies.glob("*/study.json"), *workspace.runs.glob("*/run.json")]
    found: dict[str, PluginSettings] = {}
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        try:
            stored = [PluginSettings.model_validate(one) for one in _sections(json.loads(path.read_bytes()))]
        except ValueError:
            continue  # whoever needs this record reports it
        for plugin in stored:
            if plugin.source.file == missing.name and all(plugin.source == one.source for one in found.values()):
                found.setdefault(plugin.name, plugin.with_values(plugin.defaults))
    if not found:
        raise InputError(f"{sweep}: the plug-in {missing} is not a file")
    warn(f"the plug-in {missing} is not there, so only its stored results can be shown")
    return list(found.values())


def _sections(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value.get("plugins", ())
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _sections(inner)
