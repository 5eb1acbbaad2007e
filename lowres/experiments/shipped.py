"""The recipes, sweeps and result records that ship with lowres, and a recipe written out with its explanations."""

import re
import textwrap
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel

from lowres.core.settings.loading import read_toml, shipped_folder
from lowres.core.settings.recipe import Recipe

COMMENT_WIDTH = 118


def shipped_recipes() -> dict[str, str]:
    """By name, the first sentence of the comment that opens its file."""
    return {path.stem: _first_sentence(path) for path in _files("recipes")}


def shipped_sweeps() -> dict[str, tuple[list[str], str]]:
    """By name, the commands that it serves and its title."""
    sweeps = {}
    for path in _files("sweeps"):
        values = read_toml(path)
        commands: list[str] = [command for command in ("study", "table") if command in values]
        sweeps[path.stem] = commands, values.get("title") or _first_sentence(path)
    return sweeps


def shipped_record_folders() -> list[Path]:
    return sorted(shipped_folder("sweeps").glob("records/*/"))


def opening_comment(path: Path) -> list[str]:
    return list(takewhile(lambda line: line.startswith("#"), path.read_text("utf-8-sig").splitlines()))


def explained_toml(recipe: Recipe) -> str:
    """As `Recipe.to_toml`, with each setting's meaning above it."""
    lines, section = [], None
    for line in recipe.to_toml().splitlines():
        if header := re.fullmatch(r"\[(\w+)\]", line):
            section = getattr(recipe, header[1]) if header[1] in Recipe.model_fields else None
        elif isinstance(section, BaseModel) and (field := type(section).model_fields.get(line.partition(" = ")[0])):
            lines += [f"# {part}" for part in textwrap.wrap(field.description or "", COMMENT_WIDTH)]
        lines.append(line)
    return "\n".join(lines)


def _files(folder: str) -> list[Path]:
    return sorted(shipped_folder(folder).glob("*.toml"), key=lambda path: path.stem)


def _first_sentence(path: Path) -> str:
    text = " ".join(line.lstrip("# ") for line in opening_comment(path))
    return re.split(r"(?<!\bal)\. (?=[A-Z`a-z])", text, maxsplit=1)[0].rstrip(".")
