"""`lowres.verdict`."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lowres.api.arguments import (
    Changes,
    PathArgument,
    Plugins,
    RecipeArgument,
    make_launch,
    make_runtime,
    open_recipe,
    open_workspace,
)
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.messages import counted
from lowres.core.settings.labels import describe_changes
from lowres.core.settings.loading import flatten, validate
from lowres.core.settings.runtime import Precision
from lowres.data.corpora.catalog import open_corpus
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.experiments.verdicts.replicates import Evidence, Question, Slot, System, gather_evidence
from lowres.experiments.verdicts.sequential import FIRST_LOOK, Verdict
from lowres.metrics.catalog import find_metric
from lowres.store.identity import Decoding
from lowres.store.origins import Origin, recipe_name

MAX_REPLICATES = 1000
DECODING = "decoding."


@dataclass(frozen=True, repr=False)
class VerdictResult(Result):
    """Whether a change helps, on validation data."""

    verdict: Verdict
    difference: float
    """The mean score with the change, minus that without."""
    interval: tuple[float, float]
    """Of 95%, for all looks together."""
    replicates: int
    change: str
    evidence: Evidence

    in_repr = ("verdict", "difference", "replicates")

    @property
    def pairs(self) -> DataFrame:
        """A line for each replicate."""
        return data_frame(self._pairs())

    @property
    def sentence(self) -> str:
        question, (first, _) = self.evidence.question, self.evidence.pairs[0]
        metric, (low, high) = question.metric, map(self._number, self.interval)
        what, size = f"validation {metric.label}", self._number(abs(self.difference))
        base, changed = (
            self._number(statistics.fmean(one[side] for one in self._pairs())) for side in ("base", "changed")
        )
        if self.verdict == "negligible":
            effect = f"changed {what} by less than {question.margin:g} in either direction"
        elif self.verdict == "undecided":
            effect = f"had an effect on {what} that remains undecided"
        else:
            effect = f"{'improved' if self.verdict == 'better' else 'worsened'} {what} by {size}"
        varied = (
            "seeds" if len({one.run.spec.train_digest for one, _ in self.evidence.pairs}) == 1 else "samples and seeds"
        )
        collapsed = sum(one.collapsed for pair in self.evidence.pairs for one in pair)
        collapses = f"; {counted(collapsed, 'run')} collapsed" if collapsed else ""
        return (
            f"On {first.run.size:,} pairs of {question.corpus.info.name}, {self.change} {effect} "
            f"({base} → {changed}; 95% sequential interval of the difference {low} to {high}; "
            f"{self.replicates} paired {varied}{collapses})."
        )

    @property
    def advice(self) -> str:
        """What would settle an undecided question, or nothing."""
        if self.evidence.has_all_collapsed:
            return "Every run has collapsed, so the scores measure no setting; train longer or on more pairs."
        if self.verdict == "undecided":
            return "A higher --max-replicates goes on from here, and keeps the error rate."
        return ""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        question = self.evidence.question
        return {
            "verdict": self.verdict,
            "difference": self.difference,
            "interval": list(self.interval),
            "replicates": self.replicates,
            "margin": question.margin,
            "metric": question.metric.name,
            "signature": self.evidence.pairs[0][0].signature,
            "overlap": question.corpus.info.overlap_note("valid"),
            "sentence": self.sentence,
            "advice": self.advice,
            "pairs": list(self._pairs()),
        }

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield from (self.verdict, self.sentence, self.advice, self.to_dict()["overlap"], self.pairs)

    def _pairs(self) -> Iterator[dict[str, Any]]:
        question = self.evidence.question
        for replicate, (base, changed) in enumerate(self.evidence.pairs, 1):
            request = question.request(Slot(replicate, False))
            yield {
                "seed": request.seed,
                "sample": request.subset.manifest.sample,
                "base": base.score.score,
                "changed": changed.score.score,
                "difference": changed.score.score - base.score.score,
                "base_run": base.run.id,
                "changed_run": changed.run.id,
                "base_collapsed": base.collapsed,
                "changed_collapsed": changed.collapsed,
            }

    def _number(self, value: float) -> str:
        return f"{value:z.{self.evidence.question.metric.decimals + 1}f}".replace("-", "−")


@verb
def verdict(
    recipe: RecipeArgument,
    *,
    corpus: str,
    try_: Mapping[str, Any],
    settings: Changes = None,
    margin: float | None = None,
    max_replicates: int = 10,
    metric: str = "bleu",
    size: int | str = "full",
    sample: int | None = None,
    plugins: Plugins = (),
    workers: int = 1,
    slurm: bool = False,
    sbatch: Sequence[str] | str = (),
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> VerdictResult:
    """Train pairs of runs without and with a change, until they tell whether it helps.

    `try_` is the change, such as `{"regularization.dropout": 0.3}`, and `settings` apply to both sides. Either may hold
    keys such as `decoding.beam`. `lowres verdict --help` explains the other options.
    """
    if not FIRST_LOOK <= max_replicates <= MAX_REPLICATES:
        raise InputError(f"--max-replicates is {max_replicates} but must be from {FIRST_LOOK} to {MAX_REPLICATES:,}")
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"--margin is {margin:g} but must be a finite number, 0 or more")
    if not (change := flatten(try_)):
        raise InputError("name the change with --try, such as --try regularization.dropout=0.3")
    base, changed = (_system(recipe, flatten(settings or {}) | more, plugins) for more in ({}, change))
    changed.recipe.warn_of_idle_plugins()
    scored_by = find_metric(metric, base.recipe.metrics, [LOSS_PER_CHARACTER], "--metric")
    margin = 3 / 10**scored_by.decimals if margin is None else margin
    runtime = make_runtime(
        device, precision, threads, varied=tuple(key for key in change if not key.startswith(DECODING))
    )
    home, launch = open_workspace(workspace), make_launch(workers, slurm, sbatch)
    origin = Origin(recipe=recipe_name(recipe))
    question = Question(
        home, open_corpus(home, corpus), size, sample, base, changed, scored_by, margin, max_replicates, origin
    )
    if base.decoding == changed.decoding and len({question.request(Slot(1, side)).id for side in (False, True)}) == 1:
        raise InputError(
            f"--try {', '.join(change)} changes nothing: both sides would be the same run; try another value"
        )
    evidence = gather_evidence(question, runtime, launch)
    assert evidence.latest is not None
    described = describe_changes(change, base.flat(), changed.flat()) or ", ".join(change)
    return VerdictResult(**vars(evidence.latest), change=described, evidence=evidence)


def _system(recipe: RecipeArgument, settings: Mapping[str, Any], plugins: Plugins) -> System:
    decoding = {key.removeprefix(DECODING): value for key, value in settings.items() if key.startswith(DECODING)}
    others = {key: value for key, value in settings.items() if not key.startswith(DECODING)}
    system = System(open_recipe(recipe, others, plugins), validate(Decoding, decoding, "decoding"))
    if system.decoding.replace_unknown and system.recipe.subwords.kind != "word":
        raise InputError("decoding.replace_unknown needs a word vocabulary (subwords.kind = word)")
    return system
