"""`lowres show`."""

from collections.abc import Sequence
from typing import Any

from lowres.cli.common import JsonFlag, print_columns, print_json
from lowres.cli.status import run_json
from lowres.core.errors import InputError
from lowres.core.messages import format_bytes, format_duration
from lowres.core.settings.loading import read_toml
from lowres.core.settings.recipe_files import load_recipe
from lowres.experiments.lookup import RecipeFile, RecordFile, SweepFile, look_up
from lowres.experiments.shipped import explained_toml, opening_comment
from lowres.runs.listing import NEAR, changed_keys, describe_decoding, read_runs
from lowres.store.removal import plan_removal
from lowres.store.run_records import Evaluation, RunInfo, RunResult, Validation
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace


def show(what: str, /, *, as_json: JsonFlag = False) -> None:
    """Print a run, a result record, a recipe or a sweep in full.

    A recipe comes as a TOML file with every setting and its meaning. Reading it runs the plug-ins that it names.

    Parameters
    ----------
    what
        A run's id, name or exported folder; a record's id or file; a recipe's or sweep's name or file.
    """
    workspace = Workspace()
    match look_up(workspace, what):
        case RunFolder() as folder:
            _show_run(workspace, folder, as_json)
        case RecordFile() as found:
            _show_record(found, as_json)
        case RecipeFile(path) if as_json:
            print_json({"path": str(path), "settings": load_recipe(path).flat()})
        case RecipeFile(path):
            print("\n".join([*opening_comment(path), "", explained_toml(load_recipe(path))]).lstrip())
        case SweepFile(path) if as_json:
            print_json({"path": str(path), "sweep": read_toml(path)})
        case SweepFile(path):
            print(path.read_text("utf-8-sig").rstrip())


def _show_run(workspace: Workspace, folder: RunFolder, as_json: bool) -> None:
    (run,) = read_runs(workspace, [folder])
    if not run.info:
        raise InputError(run.message)
    (uses,) = plan_removal(workspace, [run.id])
    records = [path.stem for path in uses.records]
    if as_json:
        stored = {"record": run.info.model_dump(mode="json"), "curve": [one.model_dump() for one in run.curve]}
        stored["evaluations"] = [one.model_dump(mode="json") for one in run.evaluations]
        related = {"children": uses.children, "best_of": uses.best_of, "records": records}
        print_json(run_json(run) | {"path": str(folder.path)} | stored | related)
        return
    facts = {
        "run": run.id,
        "name": ", ".join(run.names),
        "state": f"{run.state} at update {run.updates:,}" if run.state != "finished" else run.state,
        "message": run.message,
        "started": run.started,
        "recipe": ", ".join(name.replace(NEAR, "not on file; nearest to ") for name in run.recipes),
        "changes": _changes(run.info, run.recipes),
        "sweep": ", ".join(run.sweeps),
        "study": ", ".join(f"{study} (its best trial)" if study in uses.best_of else study for study in run.studies),
        "parent of": ", ".join(uses.children),
        "records": ", ".join(records),
        "folder": f"{folder.path} ({format_bytes(run.bytes)})",
    }
    _print_facts(facts | _run_facts(run.info))
    for evaluation in run.evaluations:
        print()
        _print_facts(_evaluation_facts(evaluation))
    _print_curve_and_settings(run.info, run.curve)


def _show_record(found: RecordFile, as_json: bool) -> None:
    record = found.record
    if as_json:
        counts = {"bias": record.bias.model_dump(mode="json")} if record.bias else {}
        print_json({"path": str(found.path)} | record.model_dump(mode="json") | counts)
        return
    _print_facts({"record": record.evaluation.id, "file": found.path} | _evaluation_facts(record.evaluation))
    if bias := record.bias:
        scores = {name: bias.score(name) for name in ("accuracy", "delta_g", "delta_s", "male_to_female", "found")}
        listed = ", ".join(f"{name} {value:.2f}" for name, value in scores.items() if value is not None)
        _print_facts({"WinoMT": f"{listed}  {bias.signature}"})
    for run in record.runs:
        print()
        _print_facts({"run": run.id, "started": run.provenance[0].started} | _run_facts(run))
        _print_curve_and_settings(run, run.curve)


def _changes(info: RunInfo, recipes: Sequence[str]) -> str:
    settings = info.spec.recipe.flat()
    keys = changed_keys(info, recipes[0]) if recipes else None
    return " ".join(f"{key}={settings[key]}" for key in keys or ())


def _run_facts(info: RunInfo) -> dict[str, Any]:
    corpus, made = info.corpus, info.back_translation
    facts: dict[str, Any] = {
        "corpus": f"{corpus.name}, {'-'.join(corpus.languages)}, {corpus.form} text",
        "data": f"{info.size:,} pairs, sample {info.sample}, seed {info.spec.seed}",
        "helpers": ", ".join(f"{helper.corpus} ({helper.pairs:,} pairs)" for helper in info.helpers),
        "parent": info.spec.parent,
        "back-translated": f"{made.sentences:,} sentences, by run {made.reverse_run}" if made else "",
    }
    if not isinstance(info, RunResult):
        return facts
    best, speed = info.best, f"{info.tokens_per_second:,.0f} tokens/s"
    machines = (f"{one.hardware}, {one.precision}, threads: {one.threads}" for one in info.provenance)
    facts |= {
        "model": f"{info.parameters:,} parameters, {info.vocabulary_size:,} subwords",
        "training": f"{info.updates:,} updates in {format_duration(info.seconds)}, {speed}",
        "best": f"update {best.update:,}: valid {info.describe_best()}",
        "hardware": "; ".join(dict.fromkeys(machines)),
        "versions": ", ".join(f"{name} {version}" for name, version in info.provenance[-1].versions.items()),
        "revision": info.provenance[-1].revision,
        "weights": info.weights_sha256,
    }
    own_trainer = {"training": f"{info.updates:,} updates in your own Trainer", "hardware": ""}
    return facts | own_trainer if info.spec.adopted else facts


def _evaluation_facts(evaluation: Evaluation) -> dict[str, Any]:
    search = describe_decoding(evaluation.spec.decoding)
    facts = {"scored on": f"the {evaluation.split} set of {evaluation.corpus.name}, {search}, {evaluation.precision}"}
    return facts | {
        **{one.metric.label: f"{one.metric.figure(one.value)}  {one.signature}" for one in evaluation.all_scores()},
        "overlap": evaluation.corpus.overlap_note("test" if evaluation.split == "test" else "valid"),
    }


def _print_facts(facts: dict[str, Any]) -> None:
    for label, value in facts.items():
        if value:
            print(f"{label:<10} {value}")


def _print_curve_and_settings(info: RunInfo, curve: Sequence[Validation]) -> None:
    if curve:
        print()
        points = [point.flat() for point in curve]
        keys = [key for key in points[-1] if key != "distinct_share"]
        print_columns(keys, [[round(point[key], 2) if key in point else "" for key in keys] for point in points])
    print(f"\n{info.spec.recipe.to_toml().rstrip()}")
