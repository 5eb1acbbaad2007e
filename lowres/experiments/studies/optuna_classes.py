"""Samplers and pruners that a sweep names by import path: `{kind = "optuna.samplers.QMCSampler", scramble = true}`."""

import inspect
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, cast

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from pydantic import Field, JsonValue, model_validator

from lowres.core.errors import InputError, LowresError, did_you_mean
from lowres.core.settings.loading import Settings

ImportPath = Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")]


class KindOrClass(Settings):
    """One of lowres's kinds with its settings, or a class with its arguments. Validating one imports nothing."""

    kind: str
    arguments: dict[str, JsonValue] = Field(default={})
    """The class's. A sweep writes them beside `kind`; one that is itself a table with a `kind` is built too."""

    @model_validator(mode="before")
    @classmethod
    def _gather_arguments(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        kind = str(values.get("kind"))
        for home in (optuna.samplers, optuna.pruners):
            if kind in home.__all__:
                raise ValueError(f"Optuna's classes go by their import path; write {home.__name__}.{kind}")
        if "." not in kind:
            if "arguments" in values:
                raise ValueError("only a class that is named by its import path takes arguments")
            return values
        others = {key: value for key, value in values.items() if key not in cls.model_fields}
        return {key: value for key, value in values.items() if key not in others} | (
            {"arguments": others} if others else {}
        )

    @property
    def is_class(self) -> bool:
        return "." in self.kind

    def foreign_paths(self) -> list[str]:
        """Those whose import would run other code than Optuna's."""
        paths = _paths(self.arguments | {"kind": self.kind}) if self.is_class else ()
        return [path for path in paths if not re.fullmatch(r"optuna\.(samplers|pruners)\.\w+", path)]

    def as_sampler(self, seed: Callable[[int | None], int]) -> BaseSampler:
        """Each class that takes a seed gets `seed` of the one that it was given, if any."""
        return cast(BaseSampler, _build(self.kind, self.arguments, BaseSampler, seed))

    def as_pruner(self) -> BasePruner:
        return cast(BasePruner, _build(self.kind, self.arguments, BasePruner, None))


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Around calls into such a class, whose errors nearly always mean an argument or a space that it cannot take."""
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            warnings.filterwarnings("ignore", "The value .* is out of range")  # which is refused instead
            yield
    except LowresError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path} cannot be used: {type(error).__name__}: {reason}") from None


def _is_class(value: object) -> bool:
    return isinstance(value, dict) and "kind" in value


def _paths(table: Mapping[str, Any]) -> Iterator[str]:
    yield str(table["kind"])
    for value in filter(_is_class, table.values()):
        yield from _paths(value)


def _build(path: str, given: Mapping[str, Any], base: type, seed: Callable[[int | None], int] | None) -> object:
    found = _find(path, base)
    parameters, arguments = inspect.signature(found).parameters, dict(given)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in given.items():
        if name not in parameters:
            if takes_any:
                continue
            hint = did_you_mean(name, parameters) or f"; it takes {', '.join(parameters) or 'none'}"
            raise InputError(f"{path} has no argument {name}{hint}")
        parameter = parameters[name]
        if _is_class(value):
            inner = {key: held for key, held in value.items() if key != "kind"}
            arguments[name] = _build(str(value["kind"]), inner, base, seed)
        # Optuna checks few types, and would fail only once it first uses the value.
        elif base.__name__ in str(parameter.annotation) and value is not None:
            raise InputError(f'{path}: {name} must be a table such as {{kind = "{_home(base)}.NAME"}}')
        elif (name == "seed" or isinstance(parameter.default, int | float)) and not isinstance(value, int | float):
            expected = "true or false" if isinstance(parameter.default, bool) else "a number"
            raise InputError(f"{path}: {name} is {value!r} but must be {expected}")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and "None" in str(parameter.annotation):
            arguments.setdefault(name, None)  # which TOML cannot write
    if seed and "seed" in parameters:
        arguments["seed"] = seed(arguments.get("seed"))
    with blaming(path):
        return found(**arguments)


def _find(path: str, base: type) -> type:
    home = _home(base)
    hint = did_you_mean(path.rpartition(".")[2], sys.modules[home].__all__).replace("mean ", f"mean {home}.")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{path} cannot be imported ({error}){hint}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} is not a subclass of {home}.{base.__name__}")
    return found


def _home(base: type) -> str:
    return "optuna.samplers" if base is BaseSampler else "optuna.pruners"
