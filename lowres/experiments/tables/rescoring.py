"""Bringing a workspace's result records up to the installed scorer, from the stored translations."""

from lowres.core.errors import InputError
from lowres.core.messages import counted, note
from lowres.core.settings.metric_info import MetricInfo
from lowres.experiments.tables.plan import TablePlan
from lowres.experiments.tables.result_records import make_record, record_path
from lowres.metrics.catalog import STANDARD
from lowres.metrics.scoring import Scorer
from lowres.metrics.significance import draw_digest
from lowres.runs.evaluate import read_hypotheses


def rescore_outdated(plan: TablePlan, required: bool) -> None:
    """All or none, since a table never mixes scorers. If `required`, a record without its translations is refused."""
    for metric in plan.ablation.metrics:
        if metric in STANDARD:
            _rescore(plan, metric, required or plan.mixes_scorers(metric))


def _rescore(plan: TablePlan, metric: MetricInfo, required: bool) -> None:
    settings, workspace, found = plan.ablation.settings, plan.workspace, plan.every_found()
    if plan.corpus is None or not (required or any(not each.imported for each in found)):
        return
    references = [target for _, target in plan.corpus.read(settings.split)]
    signature = Scorer(metric, references, plan.corpus.info.bleu_tokenizer).signature
    current = (signature, draw_digest(len(references)))
    outdated = [each for each in found if (each.record.signature(metric), each.record.draw) != current]
    if imported := next((record for record, is_imported in outdated if is_imported), None):
        if not required:
            return
        cause = f"has the signature {imported.signature(metric)}, but what is installed gives {signature}"
        if imported.signature(metric) == signature:
            cause = "was resampled differently, by another NumPy version"
        raise InputError(
            f"the imported record {imported.evaluation.id} {cause}; "
            "install the versions that made it, or pass --no-records to make its score here"
        )
    paths = [record_path(workspace.records, record.evaluation.id) for record, _ in outdated]
    texts = [read_hypotheses(workspace, record.evaluation) for record, _ in outdated]
    if lost := [str(path) for path, text in zip(paths, texts, strict=True) if text is None]:
        if not required:
            return
        raise InputError(
            "records that another version scored cannot be scored again, since their translations are gone; "
            f"delete them to have them made anew: {' '.join(lost)}"
        )
    for (record, _), path, text in zip(outdated, paths, texts, strict=True):
        make_record(record.evaluation, record.runs, text or [], references).write(path)
    if outdated:
        note(f"scored the translations of {counted(len(outdated), 'result record')} again, as {signature}")
        plan.results.refresh()
