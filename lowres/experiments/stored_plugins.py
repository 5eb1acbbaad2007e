"""Opening a sweep whose plug-in is gone: what its records keep is enough for tables and reports, and never runs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.loaded_plugins import Loaded
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.plugin_settings import PluginSettings
from lowres.store.workspace import Workspace


def stored_plugins(workspace: Workspace, missing: Path, sweep: Path, folder: Path) -> list[Loaded]:
    """The plug-ins of the newest stored version of this file, each at its defaults. `folder` has records."""
    imported = folder.rglob("[!.]*.json")
    records = [*imported, *workspace.root.glob("records/metrics/*/[!.]*.json")]
    paths = [*records, *workspace.studies.glob("*/study.json"), *workspace.runs.glob("*/run.json")]
    found: dict[str, Loaded] = {}
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        try:
            stored = list(_plugins_in(json.loads(path.read_bytes())))
        except ValueError:
            continue  # whoever needs this record reports it
        for plugin in stored:
            source = plugin.source
            if source and source.file == missing.name and all(source == one.source for one in found.values()):
                found.setdefault(plugin.name, plugin)
    if not found:
        raise InputError(f"{sweep}: the plug-in {missing} is not a file")
    warn(f"the plug-in {missing} is not there, so only its stored results can be shown")
    return list(found.values())


def _plugins_in(value: Any) -> Iterator[Loaded]:
    if isinstance(value, dict):
        for section in map(PluginSettings.model_validate, value.get("plugins", ())):
            yield section.with_values(section.defaults)
        if "higher_is_better" in value and "source" in value:
            yield MetricInfo.model_validate(value)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _plugins_in(inner)
