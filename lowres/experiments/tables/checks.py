"""What a table refuses, or warns of, before anything is trained."""

from collections.abc import Sequence

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import Regularization
from lowres.data.corpora.subsets import select_subset
from lowres.data.corpora.transfer import Transfer, monolingual_digest
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.given_settings import check_given_settings
from lowres.experiments.tables.mismatch import report_mismatch
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.runs.earlier_defaults import warn_of_earlier
from lowres.store.corpora import Bitext, Corpus
from lowres.store.run_records import RunResult, check_precision
from lowres.store.runs import run_folder
from lowres.training.edits import check_finished_runs

TOLERATED_SHARE = 0.001  # rows that differ in so few of their pairs may train, though they get no test


def check_published(ablation: Ablation) -> None:
    settings = ablation.settings
    if not settings.published:
        raise InputError(f"--published: {ablation.sweep.path} has no [table.published] section")
    if len(ablation.sweep.corpora) > 1:
        raise InputError("--published: the published figures are of one corpus; name it with --corpus")
    if settings.published.metric not in settings.metrics or settings.split != "test":
        raise InputError(
            f"--published: the published figures are {settings.published.metric} on a test set, "
            f"but this table shows {', '.join(settings.metrics)} on the {settings.split} set"
        )


def _check_winners(plan: TablePlan, training: bool) -> None:
    settings, corpus = plan.ablation.settings, plan.ablation.sweep.corpus
    for entry in plan.entries:
        for tuning in entry.row.tunings[entry.size]:
            if tuning.found and tuning.had_a_say(corpus, entry.size, entry.sample, entry.seed):
                key = "seeds" if settings.seeds else "samples"
                fresh = tuning.found.unused_numbers(len(settings.seeds or settings.samples))
                raise InputError(
                    f"row {entry.row.number}: study {tuning.study} chose its winner by the run on sample "
                    f"{entry.sample} with seed {entry.seed}, which would flatter it; give [table] {key} = {fresh}"
                    + " and no seed"
                    * (settings.seed is not None)
                )
    if first := next((entry for entry in plan.entries if entry.lack), None):
        message = f"row {first.row.number}: {first.lack}; finish it with `lowres study`, or choose --rows or --sizes"
        if training:
            raise InputError(message)
        warn(message)


def check_plan(plan: TablePlan, training: bool) -> None:
    _check_winners(plan, training)
    check_given_settings(plan)
    if plan.info and (sizes := plan.oversized()):
        message = (
            f"corpus {plan.info.name} has {plan.info.pairs['train']:,} training pairs, too few for "
            f"{', '.join(sizes)}; choose the other sizes with --sizes"
        )
        if training:
            raise InputError(message)
        warn(message)
    if earlier := plan.earlier_runs():
        warn_of_earlier(earlier)
    else:
        report_mismatch(plan)
    if plan.precision != "auto":
        _check_precision(plan)
    if training and plan.corpus:
        if any(recipe.transfer.back_translation for entry in plan.unscored() for recipe in entry.recipes):
            monolingual_digest(plan.corpus)
        check_finished_runs(plan.workspace, (run_id for entry in plan.entries for run_id in entry.run_ids))
        for column in dict.fromkeys(
            (entry.size, entry.sample) for entry in plan.unscored() if not plan.is_trained(entry)
        ):
            _check_same_pairs(plan.corpus, [entry for entry in plan.entries if (entry.size, entry.sample) == column])


def _check_precision(plan: TablePlan) -> None:
    for run_id in dict.fromkeys(run_id for entry in plan.entries for run_id in entry.run_ids):
        if result := RunResult.read_if_intact(run_folder(plan.workspace, run_id).result):
            check_precision(run_id, result.provenance, plan.precision)
    if any(plan.results.of(entry.evaluation_id) for entry in plan.unscored()) and not plan.shows_bias:
        warn(f"some recorded scores were not made in {plan.precision}, so they do not count")


def _check_same_pairs(corpus: Corpus, column: Sequence[Entry]) -> None:
    """One limit in subwords leaves out other pairs for each vocabulary. Rows with different limits ask for that."""
    by_limit: dict[int, dict[object, tuple[int, Recipe]]] = {}
    for entry in column:
        for recipe in entry.recipes:
            mixture = recipe.transfer.helpers and (recipe.transfer, recipe.train.both_directions_share)
            rows = by_limit.setdefault(recipe.train.max_length, {})
            rows.setdefault((recipe.subwords, mixture), (entry.row.number, recipe))
    for limit, rows in by_limit.items():
        if not limit or len(rows) < 2:
            continue
        main = Bitext(select_subset(corpus, column[0].size, column[0].sample).read(), corpus.info.languages)
        counts = {number: _left_out(corpus, main, recipe) for number, recipe in rows.values()}
        known = [count for count in counts.values() if count is not None]
        if known and max(known) - min(known) > TOLERATED_SHARE * len(main.pairs):
            listed = ", ".join(f"{count:,} in row {number}" for number, count in counts.items() if count is not None)
            raise InputError(
                f"train.max_length = {limit} leaves out different training pairs at size {column[0].size} ({listed}), "
                "so the rows would compare data; set it to 0, which leaves out the same pairs for every vocabulary"
            )


def _left_out(corpus: Corpus, main: Bitext, recipe: Recipe) -> int | None:
    from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords  # imports torch

    bitexts = [main, *Transfer(recipe, corpus, seed=1).bitexts()]
    unaligned = recipe.model_copy(update={"regularization": Regularization()})
    try:
        return TrainingPairs([main], learn_subwords(bitexts, recipe), unaligned, seed=1).left_out
    except InputError:  # that row will fail by itself
        return None
