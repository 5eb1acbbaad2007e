"""`lowres.report`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowres.api.arguments import PathArgument, optional_path
from lowres.api.results import Result
from lowres.api.verb import verb
from lowres.api.view import Shown, view
from lowres.core.errors import InputError
from lowres.reports.document import Chapter, Following
from lowres.store.workspace import write_bytes


@dataclass(frozen=True, repr=False)
class ReportResult(Result):
    path: Path
    notes: list[str]
    """What the page lacks, and why."""

    in_repr = ("path",)

    def display_parts(self) -> Iterator[str]:
        yield from (str(self.path), *self.notes)


@verb
def report(*shown: Shown, output: PathArgument | None = None, follow: bool = False, **options: Any) -> ReportResult:
    """Write one HTML page on a sweep or on runs. `lowres report --help` explains the options.

    With `follow` it returns when the work has ended.
    """
    path = optional_path(output)
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html; `lowres plot` writes figures as PNG, SVG or PDF")
    from lowres.reports.html import following
    from lowres.reports.html.page import to_html

    seen = view(*shown, **options)
    page, notes = path or Path(f"{seen.name}.html"), list[str]()

    def write(chapters: Sequence[Chapter], state: Following | None = None) -> None:
        topics = [topic for chapter in chapters for topic in chapter.topics.values()]
        quoted = [file for topic in topics for file in topic.quoted_files]
        write_bytes(page, to_html(seen.title, seen.subtitle, chapters, state).encode(), quoted)
        notes[:] = (remark for topic in topics for remark in topic.notes)

    if follow:
        following.follow(seen.workspace, seen.read, write, page.resolve().as_uri())
    else:
        write(seen.read())
    return ReportResult(page, notes)
