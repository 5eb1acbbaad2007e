"""Reading and validating the TOML files that users write: recipes, sweeps and corpus definitions."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.auto_name import refuse_auto

MAX_TOML_CHARACTERS = 1_000_000
MAX_TOML_DEPTH = 32
MAX_EXTENDS = 32
# tomllib needs memory in the square of the parts of one key.
LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_TOML_DEPTH}}}""")


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _round(cls, values: Any) -> Any:
        # A sampler's 0.30000000000000004 must name the same run as 0.3, and -0.0 the same as 0.
        if not isinstance(values, dict):
            return values
        return {key: float(f"{v:.10g}") + 0.0 if isinstance(v, float) else v for key, v in values.items()}


SettingsT = TypeVar("SettingsT", bound=BaseModel)


def shipped_folder(name: str) -> Path:
    """The folder `recipes`, `sweeps` or `data_subsets`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parents[2]
    installed = package / "_shipped"
    return (installed if installed.is_dir() else package.parent) / name


def shipped_names(folder: str) -> list[str]:
    return sorted(path.stem for path in shipped_folder(folder).glob("*.toml"))


def find_toml(name: str | Path, folder: str, beside: Path = Path()) -> Path:
    """The file `name` (relative to `beside`), or the one of that name that ships in `folder`, or `name`.toml."""
    if (beside / name).is_file():
        return beside / name
    names = shipped_names(folder)
    stem = Path(name).stem if str(name).endswith(".toml") else str(name)
    if stem in names and str(name) in (stem, f"{folder}/{stem}.toml"):  # a missing small.toml is not the shipped small
        return shipped_folder(folder) / f"{stem}.toml"
    if (beside / f"{name}.toml").is_file():
        return beside / f"{name}.toml"
    if folder == "recipes":
        refuse_auto(name)
    hint = did_you_mean(stem, names) or f"; those are {', '.join(names)}"
    raise InputError(f"{str(name)!r} is neither a file nor one of the {folder} that ship with lowres{hint}")


def read_toml(path: Path, extended_by: Sequence[Path] = ()) -> dict[str, Any]:
    """`extended_by` are the resolved files whose `extends` led here."""
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself")
    if len(extended_by) > MAX_EXTENDS:
        raise InputError(f"{extended_by[0]} extends a chain of more than the limit of {MAX_EXTENDS} files")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse_toml(file.read(MAX_TOML_CHARACTERS + 1), path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def parse_toml(text: str, origin: object) -> dict[str, Any]:
    """As `tomllib.loads`, within the limits."""
    if len(text) > MAX_TOML_CHARACTERS:
        raise InputError(f"{origin} is longer than the limit of {MAX_TOML_CHARACTERS:,} characters for TOML")
    too_deep = InputError(f"{origin} is nested deeper than the limit of {MAX_TOML_DEPTH} levels")
    if LONG_KEY.search(text):
        raise too_deep
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError(f"{origin} holds a number of too many digits") from None
    level: list[Any] = [values]
    for _ in range(MAX_TOML_DEPTH + 1):
        nested = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in nested for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return values


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def validate(schema: type[SettingsT], values: Mapping[str, Any], origin: str | Path | None = None) -> SettingsT:
    """Build `schema`, or raise one InputError that names the origin, the key and the nearest right one."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A misspelled key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        message = _explain(schema, values, first)
        raise InputError(f"{origin}: {message}" if origin else message) from None


def _explain(schema: type[BaseModel], values: Mapping[str, Any], error: ErrorDetails) -> str:
    key = ".".join(_written_path(values, error["loc"], error["type"] == "missing"))
    given = error["input"]
    match error["type"]:
        case "extra_forbidden":
            parent, dot, name = key.rpartition(".")
            hint = did_you_mean(name, set(_field_names(schema)) - {name})
            return f"unknown setting {key}{hint.replace('mean ', f'mean {parent}{dot}')}"
        case "missing":
            return f"{key} is missing"
        case "value_error":
            return (f"{key}: " if key else "") + str(error["ctx"]["error"])
        case "literal_error":
            choices = error["ctx"]["expected"]
            hint = did_you_mean(str(given), re.findall("'(.*?)'", choices))
            return f"{key} is {given!r} but must be {choices}{hint}"
    reason = error["msg"].replace("Input should", "must", 1).split(", unable to")[0]
    return f"{key} is {given!r} but {reason}" if reason.startswith("must") else f"{key} is {given!r}: {reason}"


def _written_path(values: Any, location: Sequence[int | str], missing: bool) -> Iterator[str]:
    """An error's location as the user wrote it: without union tags, and with list items counted from 1."""
    for depth, part in enumerate(location, 1):
        if isinstance(values, Mapping) and part in values:
            values = values[part]
            yield str(part)
        elif isinstance(values, list | tuple) and isinstance(part, int) and part < len(values):
            values = values[part]
            yield str(part + 1)
        elif missing and depth == len(location):
            yield str(part)


def _field_names(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _field_names(field.annotation)
    for argument in get_args(annotation):
        yield from _field_names(argument)
