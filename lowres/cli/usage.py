"""A wrong command line, said in the user's words: what is wrong, and what to type."""

import inspect
import shlex

from cyclopts import (
    CoercionError,
    CycloptsError,
    MissingArgumentError,
    RepeatArgumentError,
    UnknownCommandError,
    UnknownOptionError,
    UnusedCliTokensError,
)

from lowres.core.errors import did_you_mean

KINDS = {int: "a whole number", float: "a number", bool: "no value"}
CORPUS_FILES = "for two aligned files such as train.de and train.en, give their prefix: {option} train"
ONE_VALUE_HINTS = {
    "--train": CORPUS_FILES,
    "--valid": CORPUS_FILES,
    "--test": CORPUS_FILES,
    "--sizes": "join several with commas: --sizes 5k,10k",
}


def explain(error: CycloptsError) -> str:
    command = " ".join(["lowres", *(error.command_chain or ())])
    if isinstance(error, UnusedCliTokensError):
        return _surplus(error, command)
    if isinstance(error, UnknownCommandError):
        return _unknown_command(error, command)
    if isinstance(error, UnknownOptionError):
        return _unknown_option(error, command)
    if isinstance(error, RepeatArgumentError):
        return f"{error.token.keyword} is given twice; leave one out"
    argument = error.argument
    if argument is None:
        return str(error)
    name = argument.name
    if isinstance(error, MissingArgumentError):
        if name in (error.root_input_tokens or ()) and name.startswith("-"):
            count = argument.token_count()[0]
            return f"{name} needs {'a value' if count == 1 else f'{count} values'} after it; see `{command} --help`"
        return f"{name} is missing; {_usage(error, command)}"
    if isinstance(error, CoercionError) and error.token and error.target_type in KINDS:
        return f"{name} takes {KINDS[error.target_type]}, not {error.token.value!r}"
    return str(error)


def _unknown_command(error: UnknownCommandError, command: str) -> str:
    word, known = (error.unused_tokens or [""])[0], [name for name in error.app or () if not name.startswith("-")]
    return f"`{command}` has no command {word}" + (did_you_mean(word, known) or f"; it has {', '.join(known)}")


def _unknown_option(error: UnknownOptionError, command: str) -> str:
    option, _, value = (error.token.keyword or error.token.value).partition("=")
    if "." in option and option.startswith("--"):
        return f"a setting takes no dashes; write {option[2:]}={value or 'VALUE'}"
    known = [name for argument in error.argument_collection for name in argument.names if name.startswith("--")]
    return f"`{command}` has no option {option}" + (did_you_mean(option, known) or f"; see `{command} --help`")


def _surplus(error: CycloptsError, command: str) -> str:
    surplus, typed = error.unused_tokens or [], error.root_input_tokens or []
    problem = f"`{command}` has no place for {shlex.join(surplus)}"
    for option, following in zip(typed, typed[2:], strict=False):
        if following in surplus and option in ONE_VALUE_HINTS:
            return f"{problem}: {option} takes one value; {ONE_VALUE_HINTS[option].format(option=option)}"
    return f"{problem}; {_usage(error, command)}"


def _usage(error: CycloptsError, command: str) -> str:
    """The command with everything that it requires, as in `lowres export RUN FOLDER`."""
    words = [command]
    for parameter in inspect.signature(error.target).parameters.values() if error.target else ():
        name, required = parameter.name.upper(), parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_POSITIONAL:
            words.append(f"[{name} ...]")
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            words.append(name if required else f"[{name}]")
        elif required:
            words.append(f"--{parameter.name.replace('_', '-')} {name}")
    return f"type `{' '.join(words)}`, and see `{command} --help` for its options"
