"""From translations of the challenge set, or a run that makes them, to a result."""

from collections.abc import Sequence
from pathlib import Path

from lowres.bias.challenge import Challenge
from lowres.bias.languages import rules_of
from lowres.bias.measures import BiasResult, Verdict
from lowres.bias.mentions import find_mentions
from lowres.evaluation import hypotheses_path
from lowres.identity import Decoding, EvaluationSpec, digest_of
from lowres.records import RunFolder, RunResult
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace, write_lines

RULES_VERSION = 1  # raise it when a change to the aligner or to a language's rules changes results


def signature(challenge: Challenge, language: str) -> str:
    return f"winomt:{challenge.digest[:8]}|lang:{language}|rules:{RULES_VERSION}"


def judge(challenge: Challenge, translations: Sequence[str], language: str) -> BiasResult:
    """`translations` has one for each row of the challenge set."""
    rules, cases = rules_of(language), [challenge.rows[index] for index in challenge.scored]
    mentions = find_mentions(cases, [translations[index] for index in challenge.scored])
    verdicts = []
    for case, mention in zip(cases, mentions, strict=True):
        said = rules.gender(mention)
        found = mention.named and said is not None
        verdicts.append(
            Verdict(case.entity, case.gender, said or rules.DEFAULT, challenge.stereotypes.get(case), found)
        )
    return BiasResult.of(verdicts, signature(challenge, language))


def get_or_translate(
    workspace: Workspace, runs: Sequence[RunFolder], challenge: Challenge, decoding: Decoding, runtime: Runtime
) -> Path:
    """The file with these runs' translations of the challenge set. They are decoded once and kept."""
    sentences = [case.sentence for case in challenge.rows]
    run_ids = tuple(RunResult.read(run.result).id for run in runs)
    spec = EvaluationSpec(runs=run_ids, split_digest=digest_of(sentences), decoding=decoding)
    path = hypotheses_path(workspace, spec.id)
    with workspace.holding(f"evaluation-{spec.id}", "another process to finish the same translations"):
        if not path.exists():
            from lowres.translator import Translator  # imports torch

            write_lines(path, Translator(runs, runtime).translate(sentences, **decoding.model_dump()))
    return path
