"""From the files and classes that a user names to what a recipe holds of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named, load
from lowres.core.settings.metric_info import MetricInfo, MetricPlugin
from lowres.core.settings.plugin_settings import PluginSettings, TrainingPlugin

Loaded = PluginSettings | MetricInfo


def plugin_sections(plugins: Iterable[Named | Loaded]) -> list[Loaded]:
    """What these plug-ins add to a recipe: a section for each regularizer, and the metrics."""
    loaded: list[Loaded] = []
    for named in [plugins] if isinstance(plugins, str | Path | type) else plugins:
        if isinstance(named, Loaded):
            loaded.append(named)
            continue
        for source, plugin in load(named):
            if issubclass(plugin, TrainingPlugin):
                loaded.append(PluginSettings.of(source, plugin))
            elif issubclass(plugin, MetricPlugin):
                loaded.append(MetricInfo.of(plugin, source))
    return loaded


def plugin_paths(written: Any, file: Path) -> list[Path]:
    """What `plugins = [...]` names in a recipe or a sweep."""
    names = [written] if isinstance(written, str) else written
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f'{file}: plugins must be a list of Python files, such as ["noise.py"]')
    return [file.parent / Path(name).expanduser() for name in names]


def joined(held: Iterable[Loaded], added: Iterable[Loaded]) -> list[Loaded]:
    """One of each name, in the order of the names. A record's plug-in may run once the user has named its text."""
    by_name = {one.name: one for one in held}
    for new in added:
        old = by_name.setdefault(new.name, new)
        if old.source and not old.source.may_run and old.source != new.source:
            raise InputError(
                f"the plug-in {new.name} has changed since it was stored; name the copy that each of its runs keeps "
                f"as plugins/{new.name}.py, or start a new run from a recipe"
            )
        if type(old) is not type(new) or old.source != new.source:
            raise InputError(f"two different plug-ins are named {new.name}; leave one out, or rename its class")
        if new.source and new.source.may_run:
            by_name[new.name] = old.model_copy(update={"source": new.source})
    return [by_name[name] for name in sorted(by_name)]
