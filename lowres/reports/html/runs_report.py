"""The chapter of a report on runs that a user names, finished or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lowres.core.errors import InputError
from lowres.core.settings.labels import format_value, setting_name
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import SHORTHANDS
from lowres.metrics.catalog import BLEU, LOSS, find_metric
from lowres.reports.charts.curves import Curve, curves_topic
from lowres.reports.document import Chapter, Figures, Grid, Topic
from lowres.reports.html.translations import translations_topic
from lowres.runs.listing import ListedRun, describe_decoding, read_runs
from lowres.store.run_records import Evaluation, RunInfo, RunResult
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace

MOST_SETTINGS_IN_A_LABEL = 3


@dataclass(frozen=True)
class _Shown:
    name: str
    run: ListedRun
    info: RunInfo

    @property
    def facts(self) -> dict[str, Any]:
        info = self.info
        data = {"corpus": info.corpus.name, "pairs": info.size, "sample": info.sample, "seed": info.spec.seed}
        return data | self.run.settings


def runs_chapter(workspace: Workspace, folders: Sequence[RunFolder], metric_name: str | None) -> Chapter:
    """By default the metric is the one that picks the first run's checkpoint."""
    runs = [_read(workspace, folder) for folder in folders]
    measured = [metric for each in runs for metric in each.info.validation_metrics]
    metric = next((each for each in measured if metric_name in (None, each.name)), None)
    metric = metric or find_metric(metric_name or "", origin="--metric")
    varied = _varied([each.facts for each in runs])
    curves = [
        Curve(_label(each, varied), style, [each.run.curve] * bool(each.run.curve), each.info.spec.recipe)
        for style, each in enumerate(runs)
    ]
    corpora = {each.info.corpus.digests["valid"]: each.info.corpus for each in runs}
    groups: dict[str, list[Curve]] = {}
    for each, curve in zip(runs, curves, strict=True):  # scores on other sentences do not share an axis
        corpus = corpora[each.info.corpus.digests["valid"]]
        has_namesake = sum(other.name == corpus.name for other in corpora.values()) > 1
        groups.setdefault(corpus.title() + f", text {corpus.key[:8]}" * has_namesake, []).append(curve)
    return Chapter(
        "runs",
        {
            "runs": _overview(runs, varied, BLEU if metric == LOSS else metric),
            "curves": curves_topic(groups, metric),
            "translations": _translations(workspace, runs),
        },
        has_ended=not any(each.run.state in ("running", "interrupted") for each in runs),
    )


def _read(workspace: Workspace, folder: RunFolder) -> _Shown:
    (run,) = read_runs(workspace, [folder])
    if run.info is None:
        raise InputError(run.message)
    place = folder.path.resolve().name
    return _Shown(next(iter(run.names), run.id[:8] if place == run.id else place), run, run.info)


def _varied(facts: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The keys whose values differ, with their names. Of two kinds of network, only the kind counts as a difference."""
    keys = dict.fromkeys(key for each in facts for key in each)
    shared = (key for key in keys if not key.startswith("model.") or all(key in each for each in facts))
    varied = {key: setting_name(key) for key in shared if len({repr(each.get(key)) for each in facts}) > 1}
    for short, (first, second) in SHORTHANDS.items():
        if first in varied and all(each[first] == each[second] for each in facts):
            varied[first] = setting_name(short)
            del varied[second]
    return varied


def _label(each: _Shown, varied: Mapping[str, str]) -> str:
    settings = [f"{name} {format_value(each.facts[key])}" for key, name in varied.items() if key in each.facts]
    told = f": {', '.join(settings)}" if settings and len(varied) <= MOST_SETTINGS_IN_A_LABEL else ""
    return each.name + told + ("" if each.run.state == "finished" else f" ({each.run.state})")


def _overview(runs: Sequence[_Shown], varied: Mapping[str, str], metric: MetricInfo) -> Topic:
    topic = Topic(
        "Runs",
        "Validation scores are those of a finished run's chosen checkpoint, and of another's last validation. "
        "Test scores are those that `lowres evaluate` or a table has stored.",
    )
    rows = []
    for each in runs:
        point = each.info.best if isinstance(each.info, RunResult) else next(reversed(each.run.curve), None)
        test = each.run.test
        score = test.score_of(metric) if test else None
        row: list[object] = [each.name, each.run.state, f"{each.run.updates or 0:,}"]
        row += [Figures(shown.figure(point.value(shown) if point else None)) for shown in (metric, LOSS)]
        search = describe_decoding(test.spec.decoding) if test and score else ""
        rows.append([*row, Figures(metric.figure(score.value if score else None), remarks=search)])
        topic.notes += [f"Run {each.name} failed: {each.run.message}"] * (each.run.state == "failed")
    header = ["run", "state", "updates", f"valid {metric.label}", "valid loss", f"test {metric.label}"]
    topic.grids.append(Grid("", header, rows))
    if varied:
        settings = [[name, *(format_value(each.facts.get(key, "-")) for each in runs)] for key, name in varied.items()]
        topic.grids.append(Grid("What differs", ["setting", *(each.name for each in runs)], settings))
    return topic


def _translations(workspace: Workspace, runs: Sequence[_Shown]) -> Topic:
    """Of the sentences that most of the runs have translated; validation before test."""
    by_text: dict[tuple[bool, str], dict[int, Evaluation]] = {}
    for place, each in enumerate(runs):
        for evaluation in each.run.evaluations:
            by_text.setdefault((evaluation.split == "test", evaluation.spec.split_digest), {})[place] = evaluation
    most = max((by_text[text] for text in sorted(by_text)), key=len, default={})
    systems = [(f"{runs[place].name}, beam {found.spec.decoding.beam}", found) for place, found in most.items()]
    if_none = "After `lowres evaluate RUN --split valid`, translations appear here."
    return translations_topic(workspace, systems, if_none)
