"""Scoring finished runs, or an ensemble of them, on a split. Each evaluation is decoded once and kept."""

import time
from collections.abc import Sequence
from pathlib import Path

from lowres.console import warn
from lowres.data.corpus import Corpus, CorpusInfo, Split
from lowres.identity import Decoding, EvaluationSpec
from lowres.records import Evaluation, RunFolder, RunResult
from lowres.scoring import score
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace, write_lines


def evaluation_spec(run_ids: Sequence[str], corpus: CorpusInfo, split: Split, decoding: Decoding) -> EvaluationSpec:
    return EvaluationSpec(
        runs=tuple(run_ids), split_digest=corpus.digests[split], decoding=decoding, bleu_tokenizer=corpus.bleu_tokenizer
    )


def hypotheses_path(workspace: Workspace, evaluation_id: str) -> Path:
    return workspace.evaluations / f"{evaluation_id}.txt"


def stored_evaluation(workspace: Workspace, spec: EvaluationSpec) -> Evaluation | None:
    path = _record_path(workspace, spec.id)
    return Evaluation.read(path) if path.exists() else None


def get_or_evaluate(
    workspace: Workspace, runs: Sequence[RunFolder], corpus: Corpus, split: Split, decoding: Decoding, runtime: Runtime
) -> Evaluation:
    results = [RunResult.read(run.result) for run in runs]
    spec = evaluation_spec([result.id for result in results], corpus.info, split, decoding)
    if corpus.info.languages[1] in results[0].further_targets:
        spec = spec.model_copy(update={"language": corpus.info.languages[1]})
    with workspace.holding(f"evaluation-{spec.id}", "another process to finish the same evaluation"):
        evaluation = stored_evaluation(workspace, spec)
        if evaluation and hypotheses_path(workspace, spec.id).exists():
            if runtime.precision not in ("auto", evaluation.precision):
                warn(
                    f"these translations were made earlier, in {evaluation.precision}; "
                    f"to decode in {runtime.precision}, delete {hypotheses_path(workspace, spec.id)}"
                )
            return evaluation.model_copy(update={"corpus": corpus.info, "split": split})
        from lowres.translator import Translator  # imports torch

        pairs = corpus.read(split)
        translator = Translator(runs, runtime)
        started = time.perf_counter()
        sources = [source for source, _ in pairs]
        hypotheses = translator.translate(sources, raw=False, to=spec.language, **decoding.model_dump())
        seconds = time.perf_counter() - started
        scores = score(hypotheses, [target for _, target in pairs], spec.bleu_tokenizer)
        evaluation = Evaluation(
            id=spec.id,
            spec=spec,
            corpus=corpus.info,
            split=split,
            scores=scores,
            seconds=seconds,
            precision=translator._hardware.precision,
        )
        write_lines(hypotheses_path(workspace, spec.id), hypotheses)
        evaluation.write(_record_path(workspace, spec.id))
        return evaluation


def _record_path(workspace: Workspace, evaluation_id: str) -> Path:
    return workspace.evaluations / f"{evaluation_id}.json"
