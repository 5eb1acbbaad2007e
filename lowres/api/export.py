"""`lowres.export`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lowres.api.arguments import PathArgument, RunArgument, as_path, finished_runs, open_workspace
from lowres.api.results import StoredModel
from lowres.api.verb import verb
from lowres.core.messages import note
from lowres.runs.export import export_run, scores_for_card
from lowres.store.run_records import RunResult


@dataclass(frozen=True, repr=False)
class ExportResult(StoredModel):
    """A folder that translates anywhere."""

    run: str
    folder: Path
    files: list[str]
    """By their paths from the folder."""
    workspace: Path

    in_repr = ("run", "folder")

    def display_parts(self) -> Iterator[str]:
        yield f"exported run {self.run} to {self.folder}"
        yield ", ".join(self.files)


@verb
def export(run: RunArgument, folder: PathArgument, *, workspace: PathArgument | None = None) -> ExportResult:
    """Write a finished run as a folder with a model card. Files that are there already are never changed."""
    home, destination = open_workspace(workspace, run), as_path(folder)
    (found,) = finished_runs(home, run)
    run_id = RunResult.read(found.result).id
    scores = scores_for_card(home, found)
    files = export_run(found, destination, scores)
    if not any(score.evaluation.split == "test" for score in scores):
        note(f"the model card has no test score; for one, run `lowres evaluate {run_id}` before exporting")
    return ExportResult(
        run_id, destination.resolve(), [str(path.relative_to(destination)) for path in files], home.root
    )
