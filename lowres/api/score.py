"""`lowres.score`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lowres.api.arguments import PathArgument, Plugins, as_path, named_plugins, open_workspace
from lowres.api.error_files import ErrorFiles
from lowres.api.evaluate import EvaluateResult
from lowres.api.verb import verb
from lowres.data.corpora.catalog import open_corpus
from lowres.metrics.catalog import chosen_metrics
from lowres.metrics.collapse import collapse_sign, warn_of_collapse
from lowres.runs.evaluate import hypotheses_path
from lowres.runs.outside import score_file
from lowres.store.workspace import read_lines


@dataclass(frozen=True, repr=False)
class ScoreResult(EvaluateResult):
    """The scores of a file of translations. `hypotheses` has them as they were scored."""

    file: Path
    processing: tuple[str, ...]
    """What was done to the text to give it the corpus's form, such as "tokenized"."""

    in_repr = ("file", "split", "bleu", "chrf")

    def heading(self) -> str:
        info = self.scored_on.info
        return f"{info.name} {self.split}, {info.pairs[self.split]:,} sentences of {info.form} text, from {self.file}"


@verb
def score(
    file: PathArgument,
    *,
    corpus: str,
    split: Literal["valid", "test"] = "test",
    metric: Sequence[str] | str = (),
    plugins: Plugins = (),
    tsv: PathArgument | None = None,
    workspace: PathArgument | None = None,
) -> ScoreResult:
    """Score translations that another system made. `lowres score --help` explains the options."""
    files = None if tsv is None else ErrorFiles.named(tsv)
    home, path = open_workspace(workspace), as_path(file)
    metrics = chosen_metrics(metric, named_plugins(plugins))
    path.stat()  # before a corpus is downloaded for it
    data = open_corpus(home, corpus)
    evaluation, steps, _ = score_file(path, data, split, metrics)
    hypotheses = hypotheses_path(home, evaluation)
    if sign := collapse_sign(evaluation.scores, read_lines(hypotheses), [target for _, target in data.read(split)]):
        warn_of_collapse(f"the system of {path}", sign)
    overlap = data.info.overlap_note(split)
    result = ScoreResult(evaluation, data, split, hypotheses, overlap, sign is not None, [], metrics, path, steps)
    if files:
        files.write(result.ranked, result.words, data, split)
    return result
