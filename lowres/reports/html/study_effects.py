"""What a report says of each searched setting: its effect and its importance."""

from collections.abc import Sequence

from lowres.core.settings.labels import describe_changes, setting_name
from lowres.core.settings.recipe import full_keys
from lowres.experiments.effects.observations import study_groups
from lowres.experiments.studies.adjustment import adjusted_scores
from lowres.experiments.studies.answer import importances, judged, trials_for_importances
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.greedy import greedy_progress
from lowres.experiments.studies.reading import StoredStudy
from lowres.reports.charts.effects import Gain, Slice, gains_chart, importance_chart, slices_chart
from lowres.reports.document import Topic
from lowres.reports.html.adjusted_effects import Evidence
from lowres.store.studies import TrialRecord, objective_name, ranked

CHANGED = "{name} ran with another version of the sweep, whose {what} this needs."


def effects_topic(design: Design, studies: Sequence[StoredStudy]) -> Topic:
    caption = (
        "Each point is a complete trial's score, less the effects of its other settings in an additive least-squares "
        "fit, and the line joins the means. Pruned trials have no score, so a bad value may look better than it is."
    )
    if design.steps:
        caption = "Each panel shows the rivals of one step, which differ only in that step's settings."
    topic = Topic("Effect of each setting", caption)
    for study in studies:
        if design.steps and study.changes:
            topic.notes.append(CHANGED.format(name=study.info.name, what="steps"))
            continue
        if design.steps:
            slices = [_slice(study, key, rivals) for key, rivals in _rivals(study.design, study).items()]
        else:
            slices = _adjusted_slices(topic, study)
        if varied := [each for each in slices if len({value for value, _ in each.points}) > 1]:
            topic.charts.append(slices_chart(study.title, objective_name(study.info.objectives[0]), varied))
        elif design.steps or not any(_varies(study, key) for key in study.keys):
            topic.notes.append(f"No setting of {study.info.name} has complete trials at two values yet.")
    return topic


def study_evidence(studies: Sequence[StoredStudy]) -> Evidence:
    notes = [CHANGED.format(name=study.info.name, what="settings") for study in studies if study.changes]
    current = [study for study in studies if not study.changes]
    if any(trial.state == "PRUNED" or trial.collapsed for study in current for trial in study.trials):
        notes.append(
            "Pruned and collapsed trials are left out, so a harmful value may look better than it is. "
            'A study with pruner = "none" scores every trial.'
        )
    first, scope = (current or studies)[0], "They hold for the sample and the validation sentences of the search."
    objective = first.info.objectives[0]
    return Evidence(
        first.corpus_title, objective_name(objective), objective.decimals, study_groups(current), scope, notes
    )


def importance_topic(design: Design, studies: Sequence[StoredStudy]) -> Topic:
    caption = (
        "PED-ANOVA: how far a setting's values among the best 30% of the trials differ from the rest. "
        "Pruned trials rank last, by their last report."
    )
    if design.steps:
        caption = (
            "What each step's winner gained over the leader before it. An early step can take a gain that a later "
            "one would have made, and one run against another is not a test."
        )
    topic = Topic("Importance", caption)
    for study in studies:
        if study.changes:
            topic.notes.append(CHANGED.format(name=study.info.name, what="space"))
        elif design.steps:
            _add_step_gains(topic, study.design, study)
        elif shares := importances(study.design, study.trials):
            topic.charts.append(importance_chart(study.title, [(setting_name(key), shares[key]) for key in shares]))
        else:
            topic.notes.append(too_few_trials(design, study))
    return topic


def too_few_trials(design: Design, study: StoredStudy) -> str:
    distinct, needed = len({trial.run for trial in judged(study.trials)}), trials_for_importances(design)
    if distinct >= needed:
        return f"All complete trials of {study.info.name} have the same score, so no setting stands out."
    return (
        f"Importances need {needed} distinct complete or pruned trials, and {study.info.name} has {distinct}. "
        "With fewer, a setting that has no effect often comes first."
    )


def _rivals(design: Design, study: StoredStudy) -> dict[str, list[TrialRecord]]:
    rounds = zip(design.steps, greedy_progress(design, study.trials).rounds, strict=False)
    return {key: rivals for step, rivals in rounds for point in step for key in point}


def _varies(study: StoredStudy, key: str) -> bool:
    return len({trial.params[key] for trial in study.complete if key in trial.params}) > 1


def _is_logarithmic(study: StoredStudy, key: str) -> bool:
    return not study.changes and getattr(study.design.space.distributions.get(key), "log", False)


def _adjusted_slices(topic: Topic, study: StoredStudy) -> list[Slice]:
    trials = {trial.run: trial for trial in study.complete}.values()
    points, scores = [trial.params for trial in trials], [trial.value or 0 for trial in trials]
    logarithmic = [key for key in study.keys if _is_logarithmic(study, key)]
    adjusted = {key: adjusted_scores(points, scores, key, logarithmic) for key in study.keys if _varies(study, key)}
    if tangled := [setting_name(key) for key, found in adjusted.items() if found is None]:
        topic.notes.append(
            f"{study.info.name} has too few complete trials to tell the effect of {' or '.join(tangled)} from those "
            "of the other settings; `lowres study --trials` adds more."
        )
    return [Slice(setting_name(key), found, key in logarithmic) for key, found in adjusted.items() if found]


def _slice(study: StoredStudy, key: str, trials: Sequence[TrialRecord]) -> Slice:
    kept = study.info.recipe.flat().get(full_keys(key)[0])
    by_run = {trial.run: (trial.params.get(key, kept), trial.values[0]) for trial in trials if trial.values}
    return Slice(
        setting_name(key), [point for point in by_run.values() if point[0] is not None], _is_logarithmic(study, key)
    )


def _add_step_gains(topic: Topic, design: Design, study: StoredStudy) -> None:
    objective = study.info.objectives[0]
    labels: list[str] = []
    gains: list[Gain | None] = []
    for step, rivals in zip(design.steps, greedy_progress(design, study.trials).rounds, strict=False):
        keys = list(dict.fromkeys(key for point in step for key in point))
        leader = rivals[0]
        winner = next(iter(ranked(rivals, objective)), leader)
        changes = describe_changes(keys, design.recipe(leader.params).flat(), design.recipe(winner.params).flat())
        labels.append(changes or ", ".join(map(setting_name, keys)) + " (kept)")
        gains.append(Gain(winner.values[0] - leader.values[0], "untested") if leader.values and winner.values else None)
    if len(labels) < len(design.steps):
        topic.notes.append(f"{study.info.name} has settled {len(labels)} of its {len(design.steps)} steps.")
    if labels:
        axis = f"change in {objective_name(objective)}"
        topic.charts.append(gains_chart(study.title, axis, labels, {"": gains}, objective.decimals))
