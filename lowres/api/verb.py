"""What every verb does around its work: check its arguments against their annotations, and give each warning once."""

import inspect
import reprlib
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, wraps
from os import PathLike
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from lowres.api.results import StoredModel, SweepResult
from lowres.core.errors import WRONG_PATH, Ended, InputError, Interrupted, KeyboardInterrupted, did_you_mean
from lowres.core.messages import each_warning_once

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    PathLike: "a path",
    Mapping: "a dict",
    type: "a plug-in's class",
    StoredModel: "what train returned",
    SweepResult: "what study or table returned",
}


def verb(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    signature = inspect.signature(function)
    name = "this function" if function.__name__.startswith("_") else function.__name__  # it serves several verbs

    @wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Returned:
        given = _bind(name, signature, positional, named)
        try:
            with each_warning_once():
                return function(*given.args, **given.kwargs)
        except Interrupted as stop:
            if stop.signal_number != signal.SIGINT or isinstance(stop, Ended):
                raise
            raise KeyboardInterrupted(stop.signal_number, stop.detail) from None
        except WRONG_PATH as error:
            raise InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None

    return call


def _bind(
    name: str, signature: inspect.Signature, positional: Sequence[Any], named: Mapping[str, Any]
) -> inspect.BoundArguments:
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    for key in named:
        if key not in signature.parameters and not passes_on:
            raise InputError(f"{name} has no argument {key}{did_you_mean(key, signature.parameters)}")
    try:
        given = signature.bind(*positional, **named)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    for key, value in given.arguments.items():
        parameter = signature.parameters[key]
        if parameter.kind is parameter.VAR_POSITIONAL:
            given.arguments[key] = tuple(checked(f"one of {key}", each, parameter.annotation) for each in value)
        elif value is not parameter.default:
            given.arguments[key] = checked(key, value, parameter.annotation)
    return given


def checked(name: str, value: Any, annotation: Any) -> Any:
    try:
        if not isinstance(value, bool) or bool in (annotation, *get_args(annotation)):  # pydantic takes True for 1
            return _adapter(annotation).validate_python(value)
    except ValidationError:
        pass
    *others, last = dict.fromkeys(_in_words(annotation))
    expected = f"{', '.join(others)} or {last}" if others else last
    raise InputError(f"{name} is {reprlib.repr(value)} but must be {expected}")


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def _in_words(annotation: Any) -> Iterator[str]:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType, Annotated):
        for part in parts[:1] if kind is Annotated else parts:
            yield from () if part is NoneType else _in_words(part)
    elif kind is Literal:
        yield from map(repr, parts)
    elif kind in (Sequence, list, tuple):
        length = f" of {len(parts)}" if kind is tuple and ... not in parts else ""
        yield f"a list{length} (each {' or '.join(dict.fromkeys(_in_words(parts[0])))})"
    else:
        yield WORDS.get(kind, f"a {kind.__name__}")
