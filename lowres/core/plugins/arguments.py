"""A plug-in's method gets the arguments that it names, in any order."""

import inspect
from collections.abc import Sequence

from lowres.core.errors import InputError


def named_arguments(plugin: type, method: str, offered: Sequence[str]) -> list[str]:
    name, function = f"{plugin.__name__}.{method}", getattr(plugin, method)
    if not callable(function):
        raise InputError(f"{name} is the name of a method, so nothing else can have it; rename it")
    named = list(inspect.signature(function).parameters)
    if not isinstance(inspect.getattr_static(plugin, method), staticmethod | classmethod):
        if not named or named[0] in offered:
            raise InputError(f"{name} needs self as its first argument")
        del named[0]
    if unknown := [argument for argument in named if argument not in offered]:
        raise InputError(f"{name} takes {unknown[0]}, but can take only self, {', '.join(offered)}")
    return named
