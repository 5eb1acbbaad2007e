"""Text that stays text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def inert(text: str) -> str:
    """A spreadsheet would run a cell that starts with one of these as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_tsv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Quoted as CSV is. Without the byte order mark, Excel would not read it as UTF-8."""
    output = io.StringIO()
    writer = csv.writer(output, dialect="excel-tab")
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    return output.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    return inert(value) if isinstance(value, str) else f"{value:z.6g}" if isinstance(value, float) else value
