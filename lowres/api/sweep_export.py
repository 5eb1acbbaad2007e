"""`--export` of a table or a study: a folder that stands alone, or only records where it lies beside its sweep."""

from collections.abc import Sequence
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import counted, note
from lowres.experiments.exports.folder import alone_in, holds_records_only
from lowres.experiments.exports.studies import export_studies
from lowres.experiments.exports.sweep_files import SweepFiles
from lowres.experiments.studies.answer import Answer
from lowres.experiments.sweep import Sweep, load_sweep
from lowres.experiments.tables.outside import export_outside
from lowres.experiments.tables.plan import TablePlan
from lowres.experiments.tables.result_records import export_records
from lowres.experiments.tables.tuned_rows import export_winners
from lowres.reports.export_page import PAGE_NAME, export_page
from lowres.store.renewable import renew_file
from lowres.store.workspace import Workspace


def prepare_export(workspace: Workspace, folder: Path, dry_run: bool) -> None:
    """Before any training, so that a folder which cannot be had costs nothing."""
    if dry_run:
        raise InputError("--dry-run writes nothing; to export a table without training, use --no-train")
    if folder.resolve() == workspace.root or all((folder / name).is_dir() for name in ("corpora", "locks")):
        raise InputError(f"--export {folder} is a workspace; name another folder")
    folder.mkdir(parents=True, exist_ok=True)


def export_table(plans: Sequence[TablePlan], sweep: Sweep, folder: Path) -> None:
    workspace, ablation = plans[0].workspace, plans[0].ablation
    # Rows outside the selection too, since they count in the tests.
    records = [found.record for plan in plans for found in plan.every_found()]
    files = [record for plan in plans for record in plan.outside.records()]
    with alone_in(folder):
        export_records(records, folder)
        export_outside(files, folder)
        export_winners((tuning for plan in plans for tuning in plan.ablation.tunings), folder, workspace)
        note(f"{folder} has the table's {counted(len(records) + len(files), 'result record')}")
        if not holds_records_only(folder, sweep):
            path = SweepFiles(sweep, folder, workspace).write_table(ablation)
            renew_file(folder / PAGE_NAME, export_page(folder))
            note(f"`lowres table {path} --no-train` prints it anywhere")


def export_study(
    workspace: Workspace, answers: Sequence[Answer], sweep: Sweep, trials: int | None, name: str | None, folder: Path
) -> None:
    """With each size's ladder, and the recipe of each winner."""
    with alone_in(folder):
        export_studies(workspace, answers, folder)
        note(f"{folder} has the records of {', '.join(answer.name for answer in answers)}")
        if holds_records_only(folder, sweep):
            return
        files = SweepFiles(sweep, folder, workspace, {key for answer in answers for key in answer.design.implied})
        files.write_study(trials, name)
        for answer in answers:
            for winner in answer.winners.winners if answer.winners else ():
                files.write_winner(winner.recipe, f"{answer.name}-best-{winner.network}")
            if answer.ablation_file:
                SweepFiles(load_sweep(answer.ablation_file, workspace=workspace), folder, workspace).write_ladder()
        renew_file(folder / PAGE_NAME, export_page(folder))
