"""Scoring finished runs, or an ensemble of them, on a split. Each evaluation is decoded once and kept."""

import time
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.runtime import Runtime
from lowres.metrics.catalog import STANDARD
from lowres.metrics.scoring import Scorer, score, scored_as_today
from lowres.store.corpora import Corpus, CorpusInfo, Split
from lowres.store.identity import Decoding, EvaluationSpec, digest_of
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.runs import RunFolder, check_model, model_digest, run_folder
from lowres.store.workspace import Damaged, Workspace, read_lines, write_lines


def evaluation_spec(run_ids: Sequence[str], corpus: CorpusInfo, split: Split, decoding: Decoding) -> EvaluationSpec:
    return EvaluationSpec(
        runs=tuple(run_ids), split_digest=corpus.digests[split], decoding=decoding, bleu_tokenizer=corpus.bleu_tokenizer
    )


def checked_digest(run: RunFolder) -> str:
    """The digest of a model's files, after checking them. Raises Damaged."""
    result = RunResult.read(run.result)
    if result.model_digest:
        return check_model(run, result)
    from lowres.training.trained import load_trained  # imports torch

    return load_trained(run).result.model_digest


def hypotheses_path(workspace: Workspace, evaluation: Evaluation) -> Path:
    return _record_path(workspace, evaluation).with_suffix(".txt")


def read_hypotheses(workspace: Workspace, evaluation: Evaluation) -> list[str] | None:
    """None unless this workspace has the very translations that were scored."""
    try:
        lines = read_lines(hypotheses_path(workspace, evaluation))
    except (FileNotFoundError, UnicodeDecodeError):
        return None
    if evaluation.hypotheses_digest:
        return lines if digest_of(lines) == evaluation.hypotheses_digest else None
    expected = next(pairs for split, pairs in evaluation.corpus.pairs.items() if split == evaluation.split)
    return lines if len(lines) == expected else None


def stored_evaluations(workspace: Workspace, evaluation_id: str = "") -> list[Evaluation]:
    """Oldest first. One that cannot be read is left out, and is decoded anew when it is asked for."""
    found = []
    paths = workspace.evaluations.glob(f"{evaluation_id or '[!.]'}*.json")
    for path in sorted(paths, key=lambda path: (path.stat().st_mtime, path)):
        with suppress(InputError, OSError):
            found.append(Evaluation.read(path))
    return found


def evaluations_of(workspace: Workspace, run: RunFolder) -> list[Evaluation]:
    """The stored scores of this very model on its own, validation before test."""
    models = [(RunResult.read(run.result).id, checked_digest(run))]
    own = [one for one in stored_evaluations(workspace) if belongs_to(workspace, one, models)]
    newest = {(one.id, one.precision): one for one in own}
    return sorted(newest.values(), key=lambda one: (one.corpus.name, one.split == "test", one.spec.decoding.beam))


def get_or_evaluate(
    workspace: Workspace,
    runs: Sequence[RunFolder],
    corpus: Corpus,
    split: Split,
    decoding: Decoding,
    runtime: Runtime,
    metrics: Sequence[MetricInfo] = (),
) -> Evaluation:
    """Stored translations are used if these very models made them, in the precision asked for if one was.

    The result has the scores of the standard metrics and of `metrics`, and no others.
    """
    results = [RunResult.read(run.result) for run in runs]
    models = [(result.id, checked_digest(run)) for result, run in zip(results, runs, strict=True)]
    spec = evaluation_spec([result.id for result in results], corpus.info, split, decoding)
    if corpus.info.languages[1] in results[0].further_targets:
        spec = spec.model_copy(update={"language": corpus.info.languages[1]})
    sources, references = zip(*corpus.read(split), strict=True)
    scorers = [Scorer(metric, references, spec.bleu_tokenizer, sources) for metric in metrics if metric not in STANDARD]
    with workspace.holding(f"evaluation-{spec.id}", "another process to finish the same evaluation"):
        for stored in stored_evaluations(workspace, spec.id):
            fits = runtime.precision in ("auto", stored.precision) and belongs_to(workspace, stored, models)
            if fits and (hypotheses := read_hypotheses(workspace, stored)) is not None:
                stored = _scored_as_today(workspace, stored, hypotheses, references)
                stored = _with_scores(workspace, stored, hypotheses, scorers)
                return stored.model_copy(update={"corpus": corpus.info, "split": split})
        from lowres.runs.translator import Translator  # imports torch

        translator = Translator(runs, runtime)
        started = time.perf_counter()
        hypotheses = translator.translate(sources, raw=False, to=spec.language, **decoding.model_dump())
        seconds = time.perf_counter() - started
        hypotheses = [unicodedata.normalize("NFC", line) for line in hypotheses]  # as they are scored
        evaluation = Evaluation(
            id=spec.id,
            spec=spec,
            corpus=corpus.info,
            split=split,
            scores=score(hypotheses, references, spec.bleu_tokenizer),
            seconds=seconds,
            precision=translator.precision,
            model_digests=tuple(digest for _, digest in models),
            hypotheses_digest=digest_of(hypotheses),
        )
        write_lines(hypotheses_path(workspace, evaluation), hypotheses, [corpus.folder / f"{split}.source"])
        evaluation.write(_record_path(workspace, evaluation))
        return _with_scores(workspace, evaluation, hypotheses, scorers)


def _with_scores(
    workspace: Workspace, evaluation: Evaluation, hypotheses: Sequence[str], scorers: Sequence[Scorer]
) -> Evaluation:
    """The file keeps the latest score of each metric. A signature covers a plug-in's text."""
    known = {(one.metric.name, one.signature): one for one in evaluation.extra}
    asked = [known.get((scorer.metric.name, scorer.signature)) or scorer.score(hypotheses) for scorer in scorers]
    if any(one not in evaluation.extra for one in asked):
        kept = {one.metric.name: one for one in (*evaluation.extra, *asked)}
        evaluation.model_copy(update={"extra": tuple(kept.values())}).write(_record_path(workspace, evaluation))
    return evaluation.model_copy(update={"extra": tuple(asked)})


def _scored_as_today(
    workspace: Workspace, evaluation: Evaluation, hypotheses: Sequence[str], references: Sequence[str]
) -> Evaluation:
    """Translations outlive a version of sacrebleu, and of our use of it."""
    tokenizer, stored = evaluation.spec.bleu_tokenizer, evaluation.scores
    if scored_as_today(stored, references, tokenizer) and evaluation.model_digests:
        return evaluation
    if (scores := score(hypotheses, references, tokenizer)) != stored:
        evaluation = evaluation.model_copy(update={"scores": scores})
        evaluation.write(_record_path(workspace, evaluation))
    return evaluation


def belongs_to(workspace: Workspace, evaluation: Evaluation, models: Sequence[tuple[str, str]]) -> bool:
    """`models` are run ids with their digests. An evaluation without digests is of the workspace's runs of its day."""
    if evaluation.model_digests:
        return sorted(zip(evaluation.spec.runs, evaluation.model_digests, strict=True)) == sorted(models)
    if sorted(evaluation.spec.runs) != sorted(run_id for run_id, _ in models):
        return False
    made = _record_path(workspace, evaluation).stat().st_mtime
    for run_id, digest in models:
        own = RunResult.read_if_intact(run_folder(workspace, run_id).result)
        if not own or (own.model_digest and not own.digest_added_later):
            return False
        try:
            if digest != (own.model_digest or model_digest(run_folder(workspace, run_id))):
                return False
        except Damaged:
            return False
        if datetime.fromisoformat(own.provenance[-1].started).timestamp() > made:  # deleted and trained again
            return False
    return True


def _record_path(workspace: Workspace, evaluation: Evaluation) -> Path:
    """Models and precisions that share an evaluation's id each have their own files."""
    maker = digest_of([sorted(evaluation.model_digests), evaluation.precision])[:12]
    return workspace.evaluations / f"{evaluation.id}{f'-{maker}' if evaluation.model_digests else ''}.json"
