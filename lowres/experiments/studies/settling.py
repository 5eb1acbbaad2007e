"""What a sweep leaves open: a new study takes it from its corpus and today's defaults, a stored one from its record."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from lowres.core.errors import InputError
from lowres.core.settings.first_values import first_recipe_values
from lowres.core.settings.recipe import LOADED
from lowres.data.corpora.survey import fitting_metric
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.pruners import PrunerSettings, check_pruner
from lowres.experiments.studies.samplers import check_sampler
from lowres.metrics.catalog import BLEU, CHRF, LOSS, STANDARD
from lowres.metrics.shipped.bleu import Bleu
from lowres.store.corpora import Corpus
from lowres.store.studies import COSTS, Objective, StudyInfo, direction, find_objective

METRIC = "train.validation_metric"


def settle(design: Design, stored: StudyInfo | None, corpus: Corpus | None, *, has_begun: bool) -> Design:
    """The design that one study runs with. `corpus` is needed only for a new one, and None while it is unprepared."""
    settings, recipe = design.settings, design.sweep.recipe
    stated = recipe.stated()
    objectives, pruner = settings.objectives, settings.pruner
    if stored:
        was = stored.recipe.flat()
        # A plug-in's defaults are in its text.
        unstated = recipe.model_copy(update=dict.fromkeys(LOADED, ())).flat().items()
        implied = {key: was[key] for key, now in unstated if key not in stated and was.get(key, now) != now}
        if "objectives" not in settings.model_fields_set:
            loaded = {metric.name: metric for metric in recipe.metrics}
            objectives = [loaded.get(objective.name, objective) for objective in stored.objectives]
        first = {"kind": "median", "startup_trials": 4, "grace_updates": max(1, round(was["train.max_updates"] / 2))}
        pruner = _kept_pruner(pruner, stored.pruner or first)  # the first release stored none
    else:
        if "objectives" not in settings.model_fields_set:
            objectives = [find_objective(stated.get(METRIC) or (fitting_metric(corpus) if corpus else "bleu"), recipe)]
        score = _first_score(objectives)
        implied = {METRIC: score} if score and METRIC not in stated and score != recipe.train.validation_metric else {}
    try:
        recipe = recipe.override(implied)
    except InputError:  # they do not go with the sweep's changes, which the study then names
        implied = {}
    settings = settings.model_copy(update={"objectives": objectives, "pruner": pruner})
    design = replace(design, settings=settings, implied=implied)
    if stored or has_begun:  # a study of the first release may have lost its record, of which it kept no copy
        design = _with_earlier_defaults(design, stored.network_defaults if stored else {})
    recipe = recipe.with_plugins(metric for metric in design.measured if metric not in (LOSS, *STANDARD))
    return replace(design, sweep=replace(design.sweep, recipe=recipe))


def settle_to_run(design: Design, stored: StudyInfo | None, corpus: Corpus | None, *, has_begun: bool) -> Design:
    """As `settle`, and refuse a measure that cannot rank the trials, or a sampler or pruner that could not act."""
    _check_grace(design)
    settled = settle(design, stored, corpus, has_begun=has_begun)
    _check_measures(settled, is_new=stored is None)
    _check_classes(settled, design.settings.pruner)
    if stored and corpus:
        _check_bleu_could_move(stored, corpus)
    return settled


def _with_earlier_defaults(design: Design, recorded: dict[str, Any]) -> Design:
    """What a study has not `recorded` had its first value when it began."""
    first = {key: value for kind in design.networks for key, value in first_recipe_values(kind).items()}
    was = first | recorded
    changed = {key: was[key] for key, now in design.network_defaults.items() if was[key] != now}
    return replace(design, earlier_defaults=changed)


def _check_measures(design: Design, is_new: bool) -> None:
    settings, origin = design.settings, f"{design.sweep.path}: [study]"
    pruned_by = design.pruned_by if settings.has_learning_curve else None
    varied = [each.key for each in design.space.dimensions if design.steps or each.count > 1 or each.when]
    changing = [key for key in varied if key.startswith(("subwords.", "transfer."))]
    if changing and LOSS in (*settings.objectives, pruned_by):
        needs_name = not is_new and LOSS in settings.objectives
        raise InputError(
            f"{origin}: {changing[0]} changes the vocabulary, and a loss per subword cannot be compared across "
            f'vocabularies; give "{CHRF}" in place of "loss"{", and a new --name" if needs_name else ""}'
        )
    if not is_new:
        return
    if score := _first_score(settings.objectives):
        if METRIC in design.space.distributions:
            raise InputError(f"{origin}: the objective {score} picks the checkpoints; take {METRIC} out of the space")
        if (metric := design.sweep.recipe.train.validation_metric) != score:
            raise InputError(
                f"{origin}: the objective is {score}, but the recipe picks checkpoints by {metric}; "
                f'put "{METRIC}" = "{score}" under [set], or change the objective'
            )


def _check_classes(design: Design, stated_pruner: PrunerSettings) -> None:
    settings = design.settings
    try:
        if unasked := set(settings.pruner.foreign_paths()) - set(stated_pruner.foreign_paths()):
            raise InputError(
                f"the stored study was pruned by {min(unasked)}, and lowres imports only what the sweep names; "
                "state that pruner or another"
            )
        check_sampler(settings.sampler, design.space, [direction(objective) for objective in settings.objectives])
        check_pruner(settings.pruner, design.sweep.recipe.train)
    except InputError as error:
        raise InputError(f"{design.sweep.path}: [study]: {error}") from None


def _check_bleu_could_move(stored: StudyInfo, corpus: Corpus) -> None:
    """BLEU now drops its order for very short references, so new trials would beat all of the first release's."""
    if stored.pruner is None and BLEU in stored.objectives:
        references = [target for _, target in corpus.read("valid")]
        if "order" in Bleu(references, corpus.info.bleu_tokenizer).departures:
            raise InputError(
                f"study {stored.name} cannot resume: its BLEU was 0 whatever a model wrote, since no validation "
                f"target has four words. Start a new study with --name; by default it is ranked by {CHRF.label}"
            )


def scores_plainly(design: Design, stored: StudyInfo | None, corpus: Corpus) -> bool | None:
    """A study that began before our departures from sacrebleu goes on without them, so that its trials compare."""
    used = {design.sweep.recipe.train.validation_metric, *(metric.name for metric in design.measured)}
    return bool(stored and not stored.scores_depart) if used & set(corpus.info.scoring or ()) else None


def _check_grace(design: Design) -> None:
    grace = design.settings.pruner.grace_updates
    if grace is None or not design.settings.has_learning_curve:
        return
    train, searched = design.sweep.recipe.train, {each.key: each.values() for each in design.space.dimensions}
    longest = max(searched.get("train.max_updates", [train.max_updates]))
    intervals = searched.get("train.validate_every", [train.validate_every])
    last_judged = max((longest - 1) // interval * interval for interval in intervals)
    if grace > last_judged:
        lower = f"lower it to {last_judged:,} or less" if last_judged else "lower train.validate_every"
        raise InputError(
            f"{design.sweep.path}: [study]: pruner.grace_updates is {grace:,}, but no run validates between then and "
            f'its end at update {longest:,}, so none would be pruned; {lower}, or set pruner = "none"'
        )


def _first_score(objectives: list[Objective]) -> str | None:
    return next((objective.name for objective in objectives if objective not in COSTS), None)


def _kept_pruner(pruner: PrunerSettings, stored: dict[str, Any]) -> PrunerSettings:
    """A class that the sweep names has the sweep's arguments alone."""
    stated = pruner.model_dump(exclude_unset=True)
    if not pruner.is_class and stated.get("kind", stored["kind"]) == stored["kind"]:
        with suppress(ValueError):  # a stated key that the stored kind would ignore means the default kind
            return PrunerSettings.model_validate(stored | stated)
    return pruner
