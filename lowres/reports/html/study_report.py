"""A study's chapter of a report. Each corpus size is a study of its own, and adds to every topic."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from lowres.core.settings.labels import format_value, setting_name
from lowres.experiments.studies.answer import Finalist, pareto_front
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.reading import StoredStudy, absent_hint, find_studies, stored_finalists
from lowres.metrics.catalog import BLEU
from lowres.reports.charts.curves import Curve, curves_topic
from lowres.reports.charts.layout import Styles
from lowres.reports.charts.size import Score, System, size_chart
from lowres.reports.charts.trials import trials_chart
from lowres.reports.document import Chapter, Chart, Figures, Grid, Topic
from lowres.reports.html.adjusted_effects import adjusted_topics
from lowres.reports.html.study_effects import effects_topic, importance_topic, study_evidence
from lowres.reports.html.translations import translations_topic
from lowres.runs.evaluate import evaluations_of, stored_evaluations
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.runs import run_folder
from lowres.store.studies import (
    COSTS,
    TrialRecord,
    contenders,
    objective_name,
    trial_curve,
    trial_state,
)
from lowres.store.workspace import Damaged, Workspace

MOST_CURVES = 10
MOST_SETTINGS_IN_A_LABEL = 3


def study_chapter(
    workspace: Workspace, design: Design, sizes: Sequence[str] | None, name: str | None, styles: Styles
) -> Chapter:
    studies, absent = find_studies(workspace, design, sizes, name)
    trials = Topic(
        "Trials",
        "Scores are on validation data, at each run's best checkpoint. The best trial is bold; where finalists were "
        "trained again, their reruns choose it. A setting with a dash has the base recipe's value, or does not apply.",
    )
    if absent:
        hint = "" if studies else absent_hint(workspace)
        trials.notes.append(f"`lowres study` has not begun {', '.join(absent)} in this workspace.{hint}")
    if not studies:
        return Chapter("study", {"trials": trials}, has_ended=False)
    for study in studies:
        _add_trials(trials, workspace, study)
    curves = _curves(workspace, studies, styles)  # first, since they need the colors that differ most
    return Chapter(
        "study",
        {
            "trials": trials,
            "size": _size(studies, styles),
            "curves": curves,
            "effects": effects_topic(design, studies),
            **adjusted_topics(study_evidence(studies)),
            "importance": importance_topic(design, studies),
            "translations": _translations(workspace, studies),
        },
        has_ended=all(study.winner is not None for study in studies),
    )


def _add_trials(topic: Topic, workspace: Workspace, study: StoredStudy) -> None:
    name, objectives, best, keys = study.info.name, study.info.objectives, study.best, study.keys
    states = [trial_state(workspace, name, trial) for trial in study.trials]
    if study.changes:
        topic.notes.append(f"The sweep has changed since {name} ran: {'; '.join(study.changes)}.")
    if study.corpus and (overlap := study.corpus.overlap_note("valid")):
        topic.notes.append(f"{name}: {overlap}.")
    if study.winner is None:
        topic.notes.append(f"{name} has not named a winner" + ("; its best trial so far stands in." if best else "."))
    topic.notes += [f"Trial {each.number} of {name} failed: {each.message}" for each in study.trials if each.message]
    if not study.trials:
        return
    rows = [
        [
            trial.number,
            state,
            *(
                Figures(one.figure(value), trial is best and not trial.collapsed)
                for one, value in zip(objectives, trial.value_of_each(objectives).values(), strict=True)
            ),
            f"{trial.updates:,}" if trial.updates else "-",
            *(format_value(trial.params.get(key, "-")) for key in keys),
            Figures(trial.run[:8]),
        ]
        for trial, state in zip(study.trials, states, strict=True)
    ]
    counts = ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())
    header = ["trial", "state", *map(objective_name, objectives), "updates", *map(setting_name, keys), "run"]
    topic.grids.append(Grid(f"{study.title}: {counts}", header, rows))
    if finalists := stored_finalists(workspace, study):
        topic.grids.append(_finalists(study, finalists))
    if study.complete:
        topic.charts.append(_front(study) if len(objectives) > 1 else _history(study))
    else:
        topic.notes.append(f"No trial of {name} is complete.")


def _finalists(study: StoredStudy, finalists: Sequence[Finalist]) -> Grid:
    figure = study.info.objectives[0].figure
    rows = [
        [
            f"{each.trial.number} (collapsed)" if each.collapsed else each.trial.number,
            figure(each.trial.value),
            ", ".join(map(figure, each.values)),
            Figures(figure(each.mean), each.trial.number == study.winner and not each.collapsed),
        ]
        for each in finalists
    ]
    title = f"Finalists at size {study.size}, trained again on other samples and seeds"
    return Grid(title, ["trial", "in the search", "reruns", "mean of reruns"], rows)


def _history(study: StoredStudy) -> Chart:
    objective = study.info.objectives[0]
    values = {trial.number: trial.values[0] for trial in study.trials if trial.values}
    rivals = sorted(trial.number for trial in contenders(study.trials, objective))
    leading = list(accumulate((values[number] for number in rivals), partial(max, key=objective.oriented)))
    front = [*zip(rivals, leading, strict=True), (study.trials[-1].number, leading[-1])]
    marks = {
        word: [trial.number for trial in study.trials if trial.state == state]
        for word, state in (("pruned", "PRUNED"), ("failed", "FAIL"))
    }
    return trials_chart(
        study.title, ("trial", objective_name(objective)), [*values.items()], front, "best so far", marks
    )


def _front(study: StoredStudy) -> Chart:
    """Of the first two objectives."""
    first, second = pair = study.info.objectives[:2]
    trials = [trial.model_copy(update={"values": (trial.values or [])[:2]}) for trial in study.complete]
    points, front = (
        sorted((trial.values[1], trial.values[0]) for trial in chosen if trial.values)
        for chosen in (trials, pareto_front(pair, trials))
    )
    front.sort(key=lambda point: -second.oriented(point[0]))
    return trials_chart(study.title, (objective_name(second), objective_name(first)), points, front, "Pareto front", {})


def _size(studies: Sequence[StoredStudy], styles: Styles) -> Topic:
    metric = objective_name(studies[0].info.objectives[0])
    topic = Topic(
        "Best trial against corpus size",
        "The best trial was chosen on these very scores, so they flatter it.",
    )
    if len({study.info.objectives[0] for study in studies}) > 1:
        topic.notes.append("The sizes were searched for different objectives, so there is no trend to draw.")
        return topic
    if studies[0].info.objectives[0].name == "loss":
        topic.notes.append("Each size has a vocabulary of its own, so their losses cannot be compared.")
        return topic
    best = {study.info.size: Score(study.best.values[0]) for study in studies if study.best and study.best.values}
    base = {
        study.info.size: Score(trial.values[0]) for study in studies if (trial := _base_trial(study)) and trial.values
    }
    if len(best) < 2:
        how_many = "Only one size has" if best else "No size has"
        topic.notes.append(
            f"{how_many} a complete trial, so there is no trend to draw; `lowres study --sizes` adds more."
        )
        return topic
    systems = [System("best trial", styles.new(), best)]
    systems += [System("base recipe", styles.of(studies[0].info.recipe), base)] if base else []
    topic.charts.append(size_chart(studies[0].corpus_title, metric, systems, ""))
    return topic


def _base_trial(study: StoredStudy) -> TrialRecord | None:
    recipe = study.info.recipe
    return next((trial for trial in study.complete if recipe.override(trial.params).flat() == recipe.flat()), None)


def _curves(workspace: Workspace, studies: Sequence[StoredStudy], styles: Styles) -> Topic:
    groups = {}
    for study in studies:
        begun = [trial for trial in _in_order(study) if run_folder(workspace, trial.run).info.exists()]
        # By number, not by rank, so that a trial keeps its color while a report follows the study.
        named = sorted(_spread(begun, _base_trial(study)), key=lambda trial: trial.number)
        style = {trial.number: styles.of(study.info.recipe.override(trial.params)) for trial in named}
        groups[study.title] = [_curve(workspace, study, trial, style.get(trial.number)) for trial in begun]
    topic = curves_topic(groups, next((each for each in studies[0].info.objectives if each not in COSTS), BLEU))
    topic.caption += " The best trial comes first."
    if any(len(curves) > MOST_CURVES for curves in groups.values()):
        topic.caption += f" Of more than {MOST_CURVES}, the best and some of every rank have colors; the rest are gray."
    return topic


def _in_order(study: StoredStudy) -> list[TrialRecord]:
    """Each run once: the winner, the other complete trials by score, and then the rest."""
    by_run: dict[str, TrialRecord] = {}
    for trial in [*filter(None, [study.best]), *study.complete, *study.trials]:
        by_run.setdefault(trial.run, trial)
    return list(by_run.values())


def _spread(trials: list[TrialRecord], base: TrialRecord | None) -> list[TrialRecord]:
    """The three best, the base recipe, three that are running, and others evenly spaced by rank."""
    if len(trials) <= MOST_CURVES:
        return trials
    fixed = {0, 1, 2, *(place for place, trial in enumerate(trials) if trial is base)}
    fixed.update([place for place, trial in enumerate(trials) if trial.state == "RUNNING"][:3])
    rest, room = [place for place in range(len(trials)) if place not in fixed], MOST_CURVES - len(fixed)
    spaced = {rest[(index + 1) * len(rest) // room - 1] for index in range(room)}
    return [trials[place] for place in sorted(fixed | spaced)]


def _curve(workspace: Workspace, study: StoredStudy, trial: TrialRecord, style: int | None) -> Curve:
    points = trial_curve(workspace, trial)
    state = "" if trial.values and not trial.collapsed else f" ({trial_state(workspace, study.info.name, trial)})"
    return Curve(_label(study, trial) + state, style, [points] * bool(points), study.info.recipe.override(trial.params))


def _label(study: StoredStudy, trial: TrialRecord) -> str:
    base = study.info.recipe.flat()
    changes = [f"{setting_name(key)} {format_value(new)}" for key, new in trial.params.items() if base.get(key) != new]
    if len(changes) > MOST_SETTINGS_IN_A_LABEL:
        return f"trial {trial.number}"
    return f"trial {trial.number}: {', '.join(changes) or 'base recipe'}"


def _evaluations(workspace: Workspace, runs: set[str]) -> list[Evaluation]:
    """Of the models that these runs hold now."""
    stored = stored_evaluations(workspace)
    found = []
    for run in sorted(runs & {run for each in stored for run in each.spec.runs}):
        folder = run_folder(workspace, run)
        with suppress(FileNotFoundError, Damaged):
            if RunResult.read(folder.result).model_digest:
                found += evaluations_of(workspace, folder)
            else:  # from before models had digests, and not trained again since
                found += [each for each in stored if each.spec.runs == (run,) and not each.model_digests]
    return found


def _translations(workspace: Workspace, studies: Sequence[StoredStudy]) -> Topic:
    """A study keeps no translations, so these come from `lowres evaluate` or a table; of the largest size with any."""
    evaluations = _evaluations(workspace, {trial.run for study in studies for trial in study.trials})
    if_none = "A study keeps no translations."
    if best := studies[-1].best:
        if_none += f" After `lowres evaluate {best.run[:8]} --split valid`, those of its best trial appear here."
    for study in reversed(studies):
        for split in ("valid", "test"):
            digest = study.corpus.digests[split] if study.corpus else None
            by_runs = {each.spec.runs: each for each in evaluations if each.spec.split_digest == digest}
            scored = [(trial, found) for trial in _in_order(study) if (found := by_runs.get((trial.run,)))]
            base = [each for each in scored if each[0] is _base_trial(study)] or scored[-1:]
            chosen = [*base, *(each for each in scored if each not in base)][:MOST_CURVES]
            systems = [(f"{_label(study, trial)}, beam {found.spec.decoding.beam}", found) for trial, found in chosen]
            if systems:
                topic = translations_topic(workspace, systems, if_none)
                topic.caption += f" The trials are those of size {study.size} that have been evaluated."
                return topic
    return translations_topic(workspace, [], if_none)
