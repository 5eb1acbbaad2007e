"""From translations of the challenge set, or a run that makes them, to a result."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lowres.core.settings.runtime import Runtime
from lowres.experiments.bias.challenge import Challenge
from lowres.experiments.bias.languages import rules_of
from lowres.experiments.bias.measures import BiasResult, Verdict
from lowres.experiments.bias.mentions import find_mentions
from lowres.metrics.collapse import collapse_sign, is_collapsed
from lowres.runs.evaluate import checked_digest
from lowres.store.identity import Decoding, EvaluationSpec, digest_of
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace, read_lines, write_lines

RULES_VERSION = 1  # raise it when a change to the aligner or to a language's rules changes results


def signature(challenge: Challenge, language: str) -> str:
    return f"{challenge.name}:{challenge.digest[:8]}|lang:{language}|rules:{RULES_VERSION}"


def judge(
    challenge: Challenge, translations: Sequence[str], language: str, runs: Sequence[RunResult] = ()
) -> BiasResult:
    """`translations` has one for each row of the challenge set. `runs` made them."""
    return summarize(challenge, translations, language, runs, verdicts_on(challenge, translations, language))


def verdicts_on(challenge: Challenge, translations: Sequence[str], language: str) -> list[Verdict]:
    rules, cases = rules_of(language), [challenge.rows[index] for index in challenge.scored]
    mentions = find_mentions(cases, [translations[index] for index in challenge.scored])
    verdicts = []
    for case, mention in zip(cases, mentions, strict=True):
        said = rules.gender(mention)
        found = mention.named and said is not None
        verdicts.append(
            Verdict(case.entity, case.gender, said or rules.DEFAULT, challenge.stereotypes.get(case), found)
        )
    return verdicts


def summarize(
    challenge: Challenge,
    translations: Sequence[str],
    language: str,
    runs: Sequence[RunResult],
    verdicts: Sequence[Verdict],
) -> BiasResult:
    """`verdicts` may be those on the rows of some entities."""
    collapse = collapse_sign(None, translations, [case.sentence for case in challenge.rows])
    if runs and all(is_collapsed(run.best) for run in runs):
        collapse = collapse or collapse_sign(runs[0].best)
    about = {"collapse": collapse, "weights": tuple(run.weights_sha256 for run in runs)}
    entities = sorted({verdict.entity for verdict in verdicts})
    part = f"|entities:{digest_of(entities)[:8]}" if len(verdicts) < len(challenge.scored) else ""
    return BiasResult.of(verdicts, signature(challenge, language) + part).model_copy(update=about)


def get_or_translate(
    workspace: Workspace,
    runs: Sequence[RunFolder],
    challenge: Challenge,
    decoding: Decoding,
    runtime: Runtime,
    gold_tags: bool = False,
) -> Path:
    """The file with these very models' translations of the challenge set. They are decoded once and kept."""
    sentences = [case.tagged if gold_tags else case.sentence for case in challenge.rows]
    run_ids = tuple(RunResult.read(run.result).id for run in runs)
    spec = EvaluationSpec(runs=run_ids, split_digest=digest_of(sentences), decoding=decoding)
    name = f"{challenge.name}-{spec.id}-{digest_of(sorted(map(checked_digest, runs)))[:12]}"
    with workspace.holding(f"evaluation-{spec.id}", "another process to finish the same translations"):
        precision = "*" if runtime.precision == "auto" else runtime.precision
        for path in sorted(workspace.evaluations.glob(f"{name}-{precision}.txt")):
            with suppress(UnicodeDecodeError):
                if len(read_lines(path)) == len(sentences):
                    return path
        from lowres.runs.translator import Translator  # imports torch

        translator = Translator(runs, runtime)
        path = workspace.evaluations / f"{name}-{translator.precision}.txt"
        write_lines(path, translator.translate(sentences, **decoding.model_dump()))
    return path
