"""`lowres study`."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_columns, print_json, sweep_changes
from lowres.cli.workers import ONE_WORKER, Workers, print_budget
from lowres.core.errors import RunFailed
from lowres.core.messages import note
from lowres.store.studies import Objective, TrialRecord, objective_name, ranked, state_name

if TYPE_CHECKING:
    from lowres.experiments.budget import Budget
    from lowres.experiments.studies.answer import Answer
    from lowres.experiments.studies.cost import StudyCost


def study(
    sweep: str,
    /,
    *settings: str,
    trials: int | None = None,
    minutes: float | None = None,
    corpus: str | None = None,
    sizes: str | None = None,
    name: str | None = None,
    plugin: tuple[str, ...] = (),
    dry_run: bool = False,
    export: Path | None = None,
    workers: Workers = ONE_WORKER,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Search for the best settings. Repeat the command to go on after any stop.

    Parameters
    ----------
    sweep
        A TOML file with a study section, or the name of a shipped sweep.
    settings
        KEY=VALUE changes to the sweep's recipe, as if they stood in its set section.
    trials
        The study's total, earlier trials included.
    minutes
        Time this machine, and fit the recipe so that all trials and reruns take this long without pruning.
    corpus
        Use this corpus instead of the sweep's.
    sizes
        Use these sizes, such as 5k,10k, instead of the sweep's. Each is a study of its own.
    name
        Keep the study under this name instead of the sweep's.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    dry_run
        Check the sweep and estimate the time and disk space for the given device and workers.
    export
        Write the sweep, its trials, winners and ladders, and a page of versions and cost into a folder.
    """
    result = lowres.study(
        sweep,
        settings=sweep_changes(settings),
        trials=trials,
        minutes=minutes,
        corpus=corpus,
        sizes=sizes,
        name=name,
        plugins=plugin,
        dry_run=dry_run,
        export=export,
        **asdict(workers),
        **asdict(hardware),
    )
    if result.budget:
        _print_costs(result.estimates, result.budget, as_json)
        return
    assert result.corpus
    answers = result.answers
    if overlap := result.corpus.overlap_note("valid"):
        print(overlap, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        studies = [_answer_json(answer) for answer in answers]
        print_json(studies[-1] | {"by_size": studies if len(studies) > 1 else None, "winners": result.winner_dicts()})
    else:
        keys = list(answers[0].design.space.distributions)
        is_divided = len(answers) > 1 or len(answers[0].design.networks) > 1
        for answer in answers:
            form, objectives = result.corpus.form, answer.design.settings.objectives
            print(f"study {answer.name} ({form} text), ranked by {objective_name(objectives[0])}")
            _print_answer(answer, objectives, keys)
            if is_divided:
                print()
        if is_divided:
            _print_winners(answers, result.winner_dicts(), keys)
    if any(trial.will_retry for answer in answers for trial in answer.trials):
        note("the same command tries the failed trials again, unless their settings alone were the cause")
    if result.failure:
        raise RunFailed(result.failure)


def _trial_json(trial: TrialRecord) -> dict[str, Any]:
    return trial.model_dump(exclude={"tiebreak", "last_report"}) | {"value": trial.value}


def _answer_json(answer: "Answer") -> dict[str, Any]:
    return {
        "study": answer.name,
        "size": answer.size,
        "objectives": [objective.name for objective in answer.design.settings.objectives],
        "trials": [_trial_json(trial) for trial in answer.trials],
        "best": answer.best and _trial_json(answer.best) | {"recipe": str(answer.recipe_file)},
        "finalists": [
            {"number": each.trial.number, "runs": each.runs, "values": each.values, "mean": each.mean}
            | {"collapsed": each.collapsed}
            for each in answer.finalists
        ],
        "margins": [asdict(margin) | {"within_noise": margin.within_noise} for margin in answer.margins],
        "pareto": [trial.number for trial in answer.pareto],
        "importances": answer.importances,
        "ablation": answer.ablation_file and str(answer.ablation_file),
        "updates_saved": answer.updates_saved,
    }


def _print_answer(answer: "Answer", objectives: list[Objective], keys: list[str]) -> None:
    others = [trial for trial in answer.trials if not trial.values]
    others.sort(key=lambda trial: (trial.state != "PRUNED", -trial.updates, -(trial.last_report or 0)))
    _print_trials([*ranked(answer.trials, objectives[0]), *others], objectives, keys)
    for trial in answer.trials:
        if trial.message:
            print(f"trial {trial.number} failed: {trial.message}")
    if answer.updates_saved:
        print(f"pruning saved up to {answer.updates_saved:,} updates, {answer.share_saved:.0%} of the trials' total")
    if answer.pareto:
        print("\nPareto front")
        _print_trials(answer.pareto, objectives, keys)
    if answer.finalists:
        print("\nfinalists, trained again on other samples and seeds")
        rows = [
            [
                f"{each.trial.number} (collapsed)" if each.collapsed else each.trial.number,
                objectives[0].figure(each.trial.value),
                "  ".join(map(objectives[0].figure, each.values)),
                objectives[0].figure(each.mean),
            ]
            for each in answer.finalists
        ]
        print_columns(["trial", "in the search", "reruns", "mean of reruns"], rows)
    if answer.importances:
        print()
        print_columns(["setting", "importance"], [[key, f"{share:.2f}"] for key, share in answer.importances.items()])
    elif not answer.design.steps:
        print(f"\nimportances need {answer.trials_for_importances} distinct complete or pruned trials, not all equal")
    if answer.best:
        if answer.best.collapsed:
            print("every complete trial has collapsed, so the best is no model to use; train longer or on more pairs")
        for margin in answer.margins:
            print(margin.sentence(objectives[0]))
        print(f"from the base recipe to the best: lowres table {shlex.quote(str(answer.ablation_file))}")
        print(f"best: trial {answer.best.number}, run {answer.best.run}, recipe {answer.recipe_file}")


def _print_trials(trials: list[TrialRecord], objectives: list[Objective], keys: list[str]) -> None:
    names = [key.partition(".")[2] for key in keys]
    headings = [name if names.count(name) == 1 else key for key, name in zip(keys, names, strict=True)]
    columns = {"state": [state_name(trial) for trial in trials]}
    for index, objective in enumerate(objectives):
        scores = [objective.figure(trial.values[index] if trial.values else None) for trial in trials]
        columns[objective_name(objective)] = scores
    columns["updates"] = [str(trial.updates) for trial in trials]
    for key, heading in zip(keys, headings, strict=True):
        columns[heading] = [str(trial.params.get(key, "-")) for trial in trials]
    columns["run"] = [trial.run[:8] for trial in trials]
    for number, block in enumerate(_blocks(columns, len("trial"))):
        if number:
            print()
        rows = [[trial.number, *(columns[name][row] for name in block)] for row, trial in enumerate(trials)]
        print_columns(["trial", *block], rows)


def _blocks(columns: dict[str, list[str]], indent: int) -> list[list[str]]:
    """The columns' names in groups that each fit the terminal. A file or a pipe gets them in one."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    blocks: list[list[str]] = []
    used = 0
    for name, cells in columns.items():
        width = 2 + max(map(len, [name, *cells]))
        if not blocks or used + width > room:
            blocks.append([])
            used = indent
        blocks[-1].append(name)
        used += width
    return blocks


def _print_winners(answers: Sequence["Answer"], winners: Sequence[dict[str, Any]], keys: list[str]) -> None:
    """A column for each network and size."""
    networks = answers[0].design.networks
    found = {(winner["network"], winner["size"]): winner for winner in winners}
    columns = [(network, answer.size) for network in networks for answer in answers]
    shown = [found.get(column, {}) for column in columns]
    rows = [[key, *(one.get("params", {}).get(key, "-") for one in shown)] for key in keys if key != "model.kind"]
    if len(networks) > 1:  # a sampler gives most trials to the network that starts better
        rows.append(["trials", *(one.get("trials", "-") for one in shown)])
    objective, *others = {answer.design.settings.objectives[0] for answer in answers}
    if not others and objective.name != "loss":  # each size has a vocabulary of its own
        label = objective_name(objective) + (" in reruns" if any(answer.finalists for answer in answers) else "")
        rows.append([label, *(objective.figure(one.get("value")) for one in shown)])
    headings = [f"{network} {size}" if len(networks) > 1 else size for network, size in columns]
    print_columns(["best setting", *headings], rows)


def _print_costs(costs: Sequence["StudyCost"], budget: "Budget", as_json: bool) -> None:
    if as_json:
        print_json({"studies": [asdict(cost) for cost in costs], **budget.to_dict()})
        return
    rows = [[cost.name, cost.trials, cost.finished, cost.reruns, f"{cost.updates:,}"] for cost in costs]
    print_columns(["study", "trials", "finished", "reruns", "most updates left"], rows)
    print_budget(budget, budget.summary())
