"""Corpus definitions: the TOML files in `data_subsets/` that say where an IWSLT corpus is and how to prepare it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from lowres.core.settings.loading import Settings, find_toml, read_toml, validate
from lowres.data.readers.languages import Languages, check_languages
from lowres.store.corpora import Split, Step

DEFINITIONS = "data_subsets"

Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
"""What `git hash-object FILE` prints."""


class Archive(Settings):
    url: Annotated[str, Field(pattern="^https?://")]
    fingerprint: Fingerprint | None = None
    files: dict[str, Fingerprint] = Field(default_factory=dict)
    """By file name. They vouch for an archive that holds the right files but was packed anew."""


class Expected(Settings):
    pairs: dict[Split, int] = Field(default_factory=dict)
    files: dict[str, Fingerprint] = Field(default_factory=dict)
    """Of the prepared text, by names such as `train.de`."""


class Definition(Settings):
    languages: Languages
    archive: Archive
    train: str
    """The name of the tagged training files in the archive, up to the language."""
    test: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of the XML files, up to the language, in order."""
    valid_every: Annotated[int, Field(ge=2)]
    """Every n-th pair that the filters leave goes to validation."""
    max_tokens: Annotated[int, Field(gt=0)] = 175
    max_ratio: Annotated[float, Field(ge=1)] = 1.5
    processing: tuple[Step, ...] = ()
    expected: Expected = Expected()


def load_definition(path: Path) -> Definition:
    definition = validate(Definition, _read(path, ()), path)
    check_languages(definition.languages)
    return definition


def _read(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    values = read_toml(path, extended_by)
    if "extends" not in values:
        return values
    parent = find_toml(str(values.pop("extends")), DEFINITIONS, path.parent)
    inherited = _read(parent, (*extended_by, path.resolve()))
    # What the parent expects holds for the other direction too, but not once anything else changes.
    if values.keys() - {"languages"}:
        inherited.pop("expected", None)
    return inherited | values
