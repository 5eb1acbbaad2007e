"""Scoring a file of translations that another system made, as an evaluation of no run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lowres.core.messages import joined_with_and, note, warn
from lowres.core.settings.metric_info import MetricInfo
from lowres.data.corpora.line_order import check_order
from lowres.data.corpora.outside_text import fit_to_references, read_outside
from lowres.metrics.catalog import STANDARD
from lowres.metrics.scoring import Scorer, score
from lowres.runs.evaluate import evaluation_spec, hypotheses_path
from lowres.store.corpora import Corpus, Split
from lowres.store.identity import ID_LENGTH, Decoding, digest_of
from lowres.store.run_records import Evaluation
from lowres.store.workspace import write_lines


class ScoredFile(NamedTuple):
    evaluation: Evaluation
    """`hypotheses_path` has its lines as they were scored."""
    steps: tuple[str, ...]
    """What was done to the text, to give it the references' form."""
    text_digest: str
    """Of the lines as they were read."""


def text_digest(path: Path) -> str:
    return digest_of(read_outside(path))


def score_file(
    path: Path, corpus: Corpus, split: Split, metrics: Sequence[MetricInfo] = (), neighbors: Iterable[Corpus] = ()
) -> ScoredFile:
    """`neighbors` are corpora whose files this one may have been mixed up with."""
    written, info = read_outside(path), corpus.info
    lines, steps = fit_to_references(path, written, corpus, split)
    sources, references = zip(*corpus.read(split), strict=True)
    if [" ".join(line.split()) for line in written[: len(sources)]] == list(sources):
        warn(f"{path} is a copy of the sources, not a translation of them")
    else:
        other: Split = "valid" if split == "test" else "test"
        others = {f"the {other} set of {info.name} (--split {other}), not its {split} set": _targets(corpus, other)}
        others |= {f"corpus {one.info.name}, not {info.name}": _targets(one, split) for one in neighbors}
        check_order(path, lines, references, others)
    if steps:
        note(f"{path} was {joined_with_and(steps)}, as corpus {info.name} is")
    spec, digest = evaluation_spec((), info, split, Decoding()), digest_of(lines)
    scorers = [Scorer(metric, references, info.bleu_tokenizer, sources) for metric in metrics if metric not in STANDARD]
    evaluation = Evaluation(
        id=digest_of([spec.id, digest])[:ID_LENGTH],
        spec=spec,
        corpus=info,
        split=split,
        scores=score(lines, references, info.bleu_tokenizer),
        seconds=0,
        hypotheses_digest=digest,
        extra=tuple(scorer.score(lines) for scorer in scorers),
    )
    corpus.workspace.create()
    write_lines(hypotheses_path(corpus.workspace, evaluation), lines, [path, corpus.folder / f"{split}.source"])
    return ScoredFile(evaluation, steps, digest_of(written))


def _targets(corpus: Corpus, split: Split) -> list[str]:
    return [target for _, target in corpus.read(split)]
