"""What a report holds, before it becomes a page or a figure file. Every string is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

TopicName = Literal[
    "table", "trials", "runs", "size", "curves", "effects", "regularizers", "interaction", "importance", "translations"
]


@dataclass(frozen=True)
class Chart:
    title: str
    height: float
    """In inches, at the width of a page's text."""
    draw: Callable[["SubFigure"], None]
    footnote: str = ""
    """What must stay with the figure wherever it is pasted."""
    narrow_height: float = 0
    """At a phone's width, if it differs."""


@dataclass(frozen=True)
class Figures:
    """A cell of a grid that holds a score."""

    text: str
    bold: bool = False
    remarks: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.remarks}".strip()


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Passage:
    """One source sentence, its reference, and what some systems made of it."""

    title: str
    languages: tuple[str, str]
    source: str
    reference: str
    translations: Sequence[tuple[str, str]]
    """A system's name and its text."""


@dataclass
class Topic:
    heading: str
    caption: str = ""
    """How to read what is shown."""
    notes: list[str] = field(default_factory=list)
    """What is missing and why, and what limits a comparison."""
    grids: list[Grid] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    quoted_files: list[Path] = field(default_factory=list)
    """Where the passages come from. Whoever may not read these may not read the page."""
    estimates: list[dict[str, Any]] = field(default_factory=list)
    """The numbers that its charts draw, where no table has them."""
    about: Callable[[Sequence[str]], "Topic"] | None = None
    """The same topic for the settings that a user names."""


@dataclass(frozen=True)
class Chapter:
    """A sweep's study, its table, or some runs."""

    kind: Literal["study", "table", "runs"]
    topics: dict[TopicName, Topic]
    has_ended: bool = True
    """Nothing of it is left to train or score."""


@dataclass(frozen=True)
class Following:
    """What a page says of itself while it follows the work, and after."""

    status: str
    goes_on: bool
