"""A recipe as a whole, and validated changes to it."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.plugins.sources import Named, Source
from lowres.core.settings.first_values import first_recipe_values
from lowres.core.settings.ignored import ignored_settings
from lowres.core.settings.loaded_plugins import Loaded, joined, plugin_sections
from lowres.core.settings.loading import Settings, flatten, validate
from lowres.core.settings.metric_info import MetricInfo, shipped_metric_names, unknown_metric
from lowres.core.settings.overrides import parse_overrides, suggest_key
from lowres.core.settings.plugin_settings import DIGEST_KEY, PluginSettings
from lowres.core.settings.sections import (
    NetworkSettings,
    Regularization,
    RNNSettings,
    SubwordSettings,
    TrainSettings,
    TransferSettings,
    TransformerSettings,
)

NETWORKS: dict[str, type[NetworkSettings]] = {"transformer": TransformerSettings, "rnn": RNNSettings}
SHORTHANDS = {"model.layers": ("model.encoder_layers", "model.decoder_layers")}
LOADED = {"plugins", "metrics"}  # the fields of a recipe that are no sections of settings


class Recipe(Settings):
    """Subwords, network, regularization, training and transfer. Build one with `load_recipe`."""

    subwords: SubwordSettings = SubwordSettings()
    model: TransformerSettings | RNNSettings = Field(default=TransformerSettings(), discriminator="kind")
    regularization: Regularization = Regularization()
    train: TrainSettings = TrainSettings()
    transfer: TransferSettings = TransferSettings()
    plugins: tuple[PluginSettings, ...] = ()
    """Those that are loaded, on or off, in the order of their names, which is the order in which they act."""
    metrics: tuple[MetricInfo, ...] = ()
    """Measured at each validation: the plug-ins that are loaded, and what a study adds."""

    @model_serializer(mode="wrap")
    def _without_empty_plugins(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: section for name, section in dump(self).items() if name not in LOADED or section}

    @model_validator(mode="after")
    def _refuse_ignored_settings(self) -> Self:
        changed = flatten(self.model_dump(exclude_defaults=True, exclude=LOADED))
        ignored = ignored_settings(self.subwords, self.model, self.regularization, self.train, self.transfer)
        for key, reason in ignored.items():
            if key in changed:
                raise ValueError(f"{key} would be ignored: {reason}")
        return self

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted key, and the digest of each plug-in that can change a run."""
        own = flatten(self.model_dump(exclude=LOADED))
        own |= {f"{one.name}.{DIGEST_KEY}": one.source.digest[:16] for one in self._deciding_plugin() if one.source}
        return own | {key: value for plugin in self.plugins for key, value in plugin.flat().items()}

    def stated(self) -> dict[str, Any]:
        """The built-in settings that are not left to their defaults."""
        return flatten(self.model_dump(exclude_unset=True, exclude=LOADED)) | {"model.kind": self.model.kind}

    def override(self, changes: Mapping[str, Any], origin: str | Path | None = None) -> "Recipe":
        """A validated copy with `changes` (dotted or nested keys) applied. `origin` starts any error message."""
        if not isinstance(changes, Mapping):
            raise InputError('changes to a recipe must be a dict, such as {"regularization.dropout": 0.3}')
        try:
            return _build(_merge(self.stated(), changes), self.plugins, self.metrics, origin)
        except InputError as error:
            message = str(error)
            for short, (first, _) in SHORTHANDS.items():
                if short in (flat := flatten(changes)) and first not in flat:
                    message = message.replace(first, short)
            raise InputError(message) from None

    def of_reverse_model(self) -> "Recipe":
        """The recipe of the run that back-translates for this one."""
        changes = parse_overrides(filter(None, self.transfer.reverse_settings.split(", ")))
        for key in changes:  # no id would cover a plug-in that only the reverse model uses
            if key.partition(".")[0] not in ("subwords", "model", "regularization", "train"):
                raise InputError(
                    f"transfer.reverse_settings takes [subwords], [model], [regularization] and [train], not {key}"
                )
        if "model.kind" in changes:  # nor the defaults that the other network would bring
            raise InputError("transfer.reverse_settings cannot change model.kind; both runs use one kind of network")
        alone = self.model_copy(update={"transfer": TransferSettings()})
        one_way = {"train.output_ratio": 0, "model.gender_tags": False}  # they fit the main direction alone
        reverse = alone.override(one_way | changes, "transfer.reverse_settings")
        if reverse.without_idle_plugins().metrics not in ((), self._deciding_plugin()):
            raise InputError(
                "transfer.reverse_settings cannot pick checkpoints by a plug-in's metric unless both runs do; "
                "set train.validation_metric in the recipe"
            )
        return reverse

    def with_plugins(self, plugins: Iterable[Named | Loaded]) -> "Recipe":
        """A copy that also has the settings of these plug-ins: Python files, which this runs, or classes."""
        loaded = joined([*self.plugins, *self.metrics], plugin_sections(plugins))
        regularizers = tuple(one for one in loaded if isinstance(one, PluginSettings))
        for one in regularizers:
            if one.name in (*Recipe.model_fields, "decoding", "extends", "recipe"):
                raise InputError(f"a plug-in cannot be named {one.name}, which recipes use already; rename its class")
        metrics = tuple(one for one in loaded if isinstance(one, MetricInfo))
        return self.model_copy(update={"plugins": regularizers, "metrics": metrics})

    def without_idle_plugins(self) -> "Recipe":
        """With only those that change a run."""
        active = tuple(plugin for plugin in self.plugins if plugin.is_on), self._deciding_plugin()
        if active == (self.plugins, self.metrics):
            return self
        return self.model_copy(update={"plugins": active[0], "metrics": active[1]})

    def sources(self) -> dict[str, Source]:
        """Of each loaded plug-in, by its name."""
        loaded: list[Loaded] = [*self.plugins, *self.metrics]
        return {plugin.name: plugin.source for plugin in loaded if plugin.source}

    def idle_settings(self) -> dict[str, Any]:
        """The settings of the plug-ins that are off, under their dotted keys."""
        idle = (plugin for plugin in self.plugins if not plugin.is_on)
        return {f"{plugin.name}.{key}": value for plugin in idle for key, value in plugin.values.items()}

    def require_plugins(self) -> None:
        """Refuse to train with a plug-in that only a record has given."""
        for name, source in self.without_idle_plugins().sources().items():
            if not source.may_run:
                raise InputError(
                    f"training needs the plug-in {name}, and lowres never runs the code in a record; name its "
                    f"file with --plugin (each run keeps a copy as plugins/{name}.py)"
                )

    def warn_of_idle_plugins(self) -> None:
        for plugin in self.plugins:
            if not plugin.is_on:
                values = ", ".join(f"{plugin.name}.{key} = {value}" for key, value in plugin.values.items())
                warn(f"the plug-in {plugin.name} is off, since every setting has its default ({values})")

    def plugin_files(self) -> dict[str, bytes]:
        """A copy of each plug-in, by its path from a folder that keeps this recipe."""
        return {f"plugins/{name}.py": source.text.encode() for name, source in self.sources().items()}

    def to_toml(self) -> str:
        """It names no plug-in's file, so loading it runs no code. They are given again, as with --plugin."""
        needs = "".join(f"# Needs the plug-in {name}; name its file with --plugin.\n" for name in self.sources())
        return needs + tomli_w.dumps(self.sections())

    def sections(self, only_stated: bool = False) -> dict[str, dict[str, Any]]:
        """As a recipe file has them."""
        own = _nested(self.stated()) if only_stated else self.model_dump(exclude=LOADED)
        return own | {plugin.name: dict(plugin.values) for plugin in self.plugins}

    def _deciding_plugin(self) -> tuple[MetricInfo, ...]:
        """The metric that picks checkpoints, if it is a plug-in."""
        return tuple(one for one in self.metrics if one.source and one.name == self.train.validation_metric)


def _with_first_values(stored: Any) -> Any:
    if not isinstance(stored, dict) or (kind := flatten(stored).get("model.kind")) not in NETWORKS:
        return stored
    first = _nested(first_recipe_values(kind))
    return first | {name: first[name] | section if name in first else section for name, section in stored.items()}


StoredRecipe = Annotated[Recipe, BeforeValidator(_with_first_values)]
"""A recipe in a record. A setting that was added since it was written had its first value, not today's default."""


def checked_recipe(recipe: object) -> Recipe:
    """For the classes of the public API, which take no recipe's name."""
    if not isinstance(recipe, Recipe):
        raise InputError(f"recipe must be a Recipe, not {type(recipe).__name__}; lowres.load_recipe makes one")
    return recipe


def full_keys(key: str) -> tuple[str, ...]:
    """The settings that a shorthand stands for, or else the key itself."""
    return SHORTHANDS.get(key, (key,))


def recipe_keys(kind: str) -> list[str]:
    """Every key that a recipe for this kind of network takes."""
    return [*Recipe.model_validate({"model": {"kind": kind}}).flat(), *SHORTHANDS]


def _merge(stated: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(changes)
    if flat.get("model.kind", stated["model.kind"]) != stated["model.kind"]:
        shared = {f"model.{name}" for name in NetworkSettings.model_fields}
        stated = {key: value for key, value in stated.items() if key in shared or not key.startswith("model.")}
    if flat.get("subwords.kind") == "char":
        stated = {key: value for key, value in stated.items() if key != "subwords.size"}
    expanded = {key: flat[short] for short, keys in SHORTHANDS.items() if short in flat for key in keys}
    return stated | expanded | {key: value for key, value in flat.items() if key not in SHORTHANDS}


def _build(
    flat: dict[str, Any], plugins: Sequence[PluginSettings], metrics: Sequence[MetricInfo], origin: str | Path | None
) -> Recipe:
    prefix = f"{origin}: " if origin else ""
    kind = str(flat["model.kind"])
    if kind not in NETWORKS:
        raise InputError(f"{prefix}model.kind is {kind!r} but must be 'transformer' or 'rnn'")
    known = [*recipe_keys(kind), *(f"{plugin.name}.{key}" for plugin in plugins for key in plugin.values)]
    for key in flat:
        if key not in known:
            if (section := key.partition(".")[0]) in (one.name for one in metrics):
                raise InputError(f"{prefix}unknown setting {key}: {section} is a metric, and a metric has no settings")
            raise InputError(prefix + _explain_unknown(key, kind, known))
    sections = _nested(flat)
    try:
        plugins = tuple(plugin.with_values(sections.pop(plugin.name, {})) for plugin in plugins)
        recipe = validate(
            Recipe, sections | ({"plugins": plugins} if plugins else {}) | ({"metrics": metrics} if metrics else {})
        )
        others = ["loss", *(metric.name for metric in metrics if metric.source)]
        if (name := recipe.train.validation_metric) not in (*shipped_metric_names(), *others):
            raise InputError(f"train.validation_metric {unknown_metric(name, others)}")
        if recipe.transfer.reverse_settings:
            recipe.of_reverse_model()
        for plugin in plugins:
            if plugin.is_on and plugin.source.may_run:
                plugin.build().check_network(recipe.model)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    return recipe


def _nested(flat: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        section, name = key.split(".")
        nested.setdefault(section, {})[name] = value
    return nested


def _explain_unknown(key: str, kind: str, known: list[str]) -> str:
    for other in NETWORKS:
        if key in recipe_keys(other):
            return f"{key} would be ignored: it belongs to model.kind = {other}, not {kind}"
    section, dot, _ = key.partition(".")
    if key == "plugins":
        return "plugins is no setting; write it at the top of a recipe or a sweep, or pass --plugin"
    hint = suggest_key(key, [*known, "extends", "plugins"])
    if dot and not difflib.get_close_matches(section, {one.partition(".")[0] for one in known}):
        hint += f"{' If' if hint else '; if'} {section} is a plug-in, name its file with --plugin"
    return f"unknown setting {key}{hint}"
