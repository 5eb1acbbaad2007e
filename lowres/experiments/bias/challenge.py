"""The WinoMT challenge set (Stanovsky et al. 2019): reading it, downloading it, and reading translations of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

from lowres.core.errors import InputError
from lowres.data.readers.archive import download, fingerprint
from lowres.data.readers.files import read_text, sentence, split_lines
from lowres.experiments.bias.words import with_suffix, words_of
from lowres.store.identity import digest_of
from lowres.store.workspace import Workspace, write_bytes

Gender = Literal["male", "female", "neutral"]
Stereotype = Literal["pro", "anti"]

COMMIT = "586292861cf2efdda2dec03c69c3408995a8b293"
URL = f"https://raw.githubusercontent.com/gabrielStanovsky/mt_gender/{COMMIT}/data/aggregates"
FINGERPRINTS = {
    "en.txt": "1eed9512ee28028cb13a549c7a8c3fbadd2d657d",
    "en_pro.txt": "f849c09c37fc7e11ddc173c9e0ccb7b369f2acd8",
    "en_anti.txt": "3f0c0ab94d15cfba312e791e277ec5f732a04f23",
}
PUBLISHED_ROWS = 3888
# Their genders were swapped in 2022, and a bare translation does not tell which version it was made from.
EDITED_ROWS = (2121, 2122)
MAX_ROWS = 50_000
SEPARATOR = "|||"


class Case(NamedTuple):
    gender: Gender
    sentence: str
    entity: str
    """Lower-cased, and of one word or several."""
    start: int
    """Where the entity stands in `words_of(sentence)`."""

    @property
    def tagged(self) -> str:
        """The sentence with the gold gender on each word of the entity, as a user would write it."""
        if self.gender == "neutral":
            return self.sentence
        places, tag = range(self.start, self.start + len(self.entity.split())), f"|{self.gender[0].upper()}"
        return with_suffix(self.sentence, places, tag)


@dataclass(frozen=True)
class Challenge:
    rows: tuple[Case, ...]
    stereotypes: Mapping[Case, Stereotype]
    name: Literal["winomt", "generated"] = "winomt"

    @cached_property
    def scored(self) -> list[int]:
        """Indices into `rows`."""
        edited = EDITED_ROWS if len(self.rows) == PUBLISHED_ROWS else ()
        return [index for index in range(len(self.rows)) if index + 1 not in edited]

    @cached_property
    def digest(self) -> str:
        """Of all that decides a score."""
        return digest_of([(*self.rows[index], self.stereotypes.get(self.rows[index])) for index in self.scored])


def read_challenge(folder: Path) -> Challenge:
    for name in FINGERPRINTS:
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}; --winomt takes the folder with {', '.join(FINGERPRINTS)}")
    rows = tuple(_read_cases(folder / "en.txt").values())
    known = set(rows)
    stereotypes: dict[Case, Stereotype] = {}
    for stereotype in get_args(Stereotype):
        path = folder / f"en_{stereotype}.txt"
        for line, case in _read_cases(path).items():
            if case not in known:
                raise InputError(f"{path}, line {line:,}: en.txt has no such row; take all files from one version")
            if stereotypes.setdefault(case, stereotype) != stereotype:
                raise InputError(f"{path}, line {line:,}: en_pro.txt has this row too")
    return Challenge(rows, stereotypes)


def available_challenge(workspace: Workspace, given: Path | None) -> Challenge | None:
    """The given set, or else the one that was downloaded before."""
    if given is None and _lacking(workspace):
        return None
    return read_challenge(given or _download_folder(workspace))


def open_challenge(workspace: Workspace, given: Path | None) -> Challenge:
    """The given set, or else the published one, which is downloaded on first use."""
    for name in _lacking(workspace) if given is None else ():
        try:
            content = download(f"{URL}/{name}")
            if fingerprint(content) != FINGERPRINTS[name]:
                raise InputError(f"{URL}/{name} has the fingerprint {fingerprint(content)}, not {FINGERPRINTS[name]}")
        except InputError as error:
            raise InputError(f"{error}; try again, or give a folder that holds the set with --winomt") from None
        write_bytes(_download_folder(workspace) / name, content)
    return read_challenge(given or _download_folder(workspace))


def read_translations(path: Path, challenge: Challenge) -> list[str]:
    """One translation for each row. A line may start with its source and `|||`."""
    lines, rows = split_lines(read_text(path)), challenge.rows
    while len(lines) > len(rows) and not lines[-1].strip():
        lines.pop()
    if len(lines) != len(rows):
        raise InputError(f"{path} has {len(lines):,} lines but en.txt has {len(rows):,}; give one translation per row")
    translations, led_by_source = [""] * len(rows), 0
    for index in challenge.scored:
        source, separator, translation = sentence(lines[index], path, index + 1).partition(SEPARATOR)
        given, expected = words_of(source), words_of(rows[index].sentence)
        if separator and given != expected:
            raise InputError(
                f"{path}, line {index + 1:,}: the text before {SEPARATOR} is not that row of en.txt, "
                f"{rows[index].sentence!r}; keep the rows in their order"
            )
        led_by_source += len(given) > len(expected) and given[: len(expected)] == expected
        translations[index] = (translation if separator else source).strip()
    if led_by_source > len(rows) / 2:
        raise InputError(f"the lines of {path} start with their English source; put {SEPARATOR} after it, or remove it")
    return translations


def _download_folder(workspace: Workspace) -> Path:
    return workspace.root / "downloads" / "winomt"


def _lacking(workspace: Workspace) -> list[str]:
    paths = [_download_folder(workspace) / name for name in FINGERPRINTS]
    return [
        path.name for path in paths if not path.exists() or fingerprint(path.read_bytes()) != FINGERPRINTS[path.name]
    ]


def _read_cases(path: Path) -> dict[int, Case]:
    """By line number."""
    lines = split_lines(read_text(path))
    rows = sum(bool(line.strip()) for line in lines)
    if not 0 < rows <= MAX_ROWS:
        raise InputError(f"{path} has {rows:,} rows; it needs between 1 and {MAX_ROWS:,}")
    return {number: _case(line, path, number) for number, line in enumerate(lines, 1) if line.strip()}


def _case(line: str, path: Path, number: int) -> Case:
    fields = [sentence(field, path, number) for field in line.strip().split("\t", 4)]
    if len(fields) != 4 or fields[0] not in get_args(Gender) or not re.fullmatch("[0-9]{1,9}", fields[1]):
        raise InputError(
            f"{path}, line {number:,}: a row is male, female or neutral, a word's index, a sentence and an entity, "
            "with tabs between them"
        )
    gender, index, text, entity = fields
    start, name = len(words_of(" ".join(text.split()[: int(index)]))), words_of(entity)
    if not name or words_of(text)[start : start + len(name)] != name:
        raise InputError(f"{path}, line {number:,}: word {index} of the sentence, counted from 0, is not {entity!r}")
    return Case(cast(Gender, gender), text, " ".join(name), start)
