"""One module for each target language, named by its code. Each has what `Rules` lists."""

import pkgutil
from importlib import import_module
from typing import Protocol, cast

from lowres.core.errors import InputError
from lowres.data.readers.languages import base_language
from lowres.experiments.bias.challenge import Gender
from lowres.experiments.bias.mentions import Mention
from lowres.store.corpora import CorpusInfo


class Rules(Protocol):
    DEFAULT: Gender | None
    """What is assumed where `gender` cannot tell. None is always wrong."""

    def gender(self, mention: Mention) -> Gender | None: ...


def supported() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def rules_of(code: str) -> Rules:
    return cast(Rules, import_module(f"{__name__}.{code}"))


def language_code(label: str) -> str:
    if base_language(label) not in supported():
        raise InputError(f"there are no gender rules for {label!r}, only for {' and '.join(supported())}")
    return base_language(label)


def target_language(corpus: CorpusInfo) -> str:
    """The code of the language that this corpus's runs translate into, if they can be scored."""
    source, target = map(base_language, corpus.languages)
    if source != "en" or target not in supported():
        raise InputError(
            f"gender bias is measured from en to {' or '.join(supported())}, "
            f"but corpus {corpus.name} goes from {' to '.join(corpus.languages)}"
        )
    return target
