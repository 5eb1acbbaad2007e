"""What the verbs' results share: a short repr, a display in notebooks, and DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

DataFrame: TypeAlias = "pd.DataFrame"
SHOWN_ROWS = 40


class Result(ABC):
    """Subclasses are dataclasses with `repr=False`."""

    in_repr: ClassVar[tuple[str, ...]]
    """The attributes that tell one result from another."""

    @abstractmethod
    def display_parts(self) -> Iterable["str | DataFrame"]:
        """What a notebook shows, in order: sentences, of which the first is the heading, and tables."""

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={_short(getattr(self, name))}" for name in self.in_repr)
        return f"{type(self).__name__}({values})"

    def _repr_html_(self) -> str:
        heading, *parts = self.display_parts()
        body = "".join(
            f"<p>{escape(part)}</p>" if isinstance(part, str) else _table(part) for part in parts if len(part)
        )
        # The classes keep Jupyter from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(str(heading))}</b></p>{body}</div>'


class StoredModel(Result):
    """A result that names a model. It stands for its folder wherever a run is asked for."""

    folder: Path
    workspace: Path

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class SweepCall:
    """What a study or table was called with, as far as it decides what a report shows."""

    sweep: Any
    options: dict[str, Any]


class SweepResult(Result):
    """A study's or a table's result. It stands for its call in `report` and `plot`."""

    call: SweepCall


def data_frame(rows: Iterable[Mapping[str, Any]], columns: list[str] | None = None) -> DataFrame:
    import pandas as pd  # the commands print without it

    return pd.DataFrame(list(rows), columns=columns)


def _table(frame: DataFrame) -> str:
    return frame.to_html(index=False, border=0, na_rep="", max_rows=SHOWN_ROWS, float_format=_number)


def _number(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"


def _short(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else repr(str(value) if isinstance(value, Path) else value)
