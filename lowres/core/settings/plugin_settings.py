"""A plug-in's section of a recipe. It holds the plug-in's text, so it opens and compares without running any."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Self, get_origin, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, create_model

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Plugin, Source, own_traceback, plugin_name
from lowres.core.settings.loading import Settings, validate
from lowres.core.settings.sections import NetworkSettings

Value = bool | int | float | str
DIGEST_KEY = "source_digest"


class TrainingPlugin(Plugin):
    """A plug-in that is part of a recipe. Its annotated class attributes are its settings."""

    def __init__(self, **settings: Value) -> None:
        super().__init__()
        vars(self).update(settings)

    def check_network(self, settings: NetworkSettings) -> None:
        """Raise InputError if this network lacks what the plug-in acts on."""


class PluginSettings(Settings):
    name: Annotated[str, Field(pattern=r"^\w+$")]
    source: Source
    defaults: dict[str, Value]
    values: dict[str, Value]

    @classmethod
    def of(cls, source: Source, plugin: type[TrainingPlugin]) -> Self:
        defaults = _validated(plugin, {})
        return cls(name=plugin_name(plugin), source=source, defaults=defaults, values=defaults)

    def __hash__(self) -> int:
        return hash((self.name, self.source, *self.values.items()))

    @property
    def is_on(self) -> bool:
        return self.values != self.defaults

    def flat(self) -> dict[str, Value]:
        values = self.values | {DIGEST_KEY: self.source.digest[:16]}
        return {f"{self.name}.{key}": value for key, value in values.items()}

    def with_values(self, changes: Mapping[str, Any]) -> Self:
        values = self.values | dict(changes)
        if self.source.may_run:  # a record's values were checked before they were stored
            values = _validated(self._class(), values)
        return self.model_copy(update={"values": values})

    def build(self, anew: bool = False) -> TrainingPlugin:
        """With `anew` its text runs again, so its globals and class attributes hold nothing of an earlier run."""
        plugin = self._class(anew)
        with own_traceback(self.name):
            return plugin(**self.values)

    def _class(self, anew: bool = False) -> type[TrainingPlugin]:
        return self.source.classes(TrainingPlugin, anew)[self.name]


class _Strict(Settings):
    model_config = ConfigDict(strict=True, use_attribute_docstrings=False)


def _validated(plugin: type[TrainingPlugin], values: Mapping[str, Any]) -> dict[str, Value]:
    schema = _schema(plugin)  # type: ignore[arg-type]  # mypy takes the class for unhashable
    defaults = {str(field.alias): field.default for field in schema.model_fields.values()}
    try:
        checked = validate(schema, defaults | dict(values)).model_dump(by_alias=True)
    except InputError as error:
        raise InputError(f"{plugin_name(plugin)}.{error}") from None
    for key, value in checked.items():
        if not isinstance(value, Value):
            raise InputError(f"{plugin_name(plugin)}.{key} is {value!r}, but a setting is a number, a word or a switch")
    return checked


@cache
def _schema(plugin: type[TrainingPlugin]) -> type[Settings]:
    name, base = plugin.__name__, next(one for one in plugin.__mro__ if one.__module__ != plugin.__module__)
    with own_traceback(name):
        hints = get_type_hints(plugin, include_extras=True)
    own = {key for one in plugin.__mro__ if one.__module__ == plugin.__module__ for key in one.__annotations__}
    keys = [key for key, hint in hints.items() if key in own and key[0] != "_" and get_origin(hint) is not ClassVar]
    keys = [key for key in keys if key not in getattr(base, "DECLARATIONS", ())]
    if not keys:
        raise InputError(f"{name} has no setting to switch it on; add one with its type, such as `rate: float = 0.0`")
    if "__init__" in vars(plugin):
        raise InputError(f"{name} defines __init__; declare settings in the class, and create the rest in `setup`")
    for key in keys:
        if hasattr(base, key) or key in (DIGEST_KEY, "training"):
            raise InputError(f"{name} cannot have a setting named {key}, which its base class uses; rename it")
        if not hasattr(plugin, key):
            raise InputError(f"{name}.{key} needs a default, at which the plug-in is off")
    # Under aliases, since pydantic keeps some names for itself.
    fields: dict[str, Any] = {f"of_{key}": (hints[key], Field(getattr(plugin, key), alias=key)) for key in keys}
    try:
        return create_model(name, __base__=_Strict, **fields)
    except PydanticUserError:
        raise InputError(f"the settings of {name} must be numbers, words or switches") from None
