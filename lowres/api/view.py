"""What `report` and `plot` show: a sweep's table and study, or some runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import fspath
from typing import Any, Literal

from lowres.api.arguments import (
    Changes,
    Choices,
    PathArgument,
    Plugins,
    RunArgument,
    SweepArgument,
    choice_words,
    open_sweep,
    open_workspace,
    record_folders,
)
from lowres.api.results import SweepResult
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.settings.loading import shipped_names
from lowres.experiments.lookup import look_up
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.checks import check_published
from lowres.experiments.tables.further_scores import add_further_scores
from lowres.experiments.tables.making import plan_table
from lowres.experiments.tables.selection import select
from lowres.reports.document import Chapter, Topic, TopicName
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace

Section = Literal["table", "study"]
Named = RunArgument | SweepArgument
Shown = Named | SweepResult
OPTIONS_OF = {
    "table": ("rows", "samples", "metric", "split", "baseline", "published", "records"),
    "study": ("name",),
}


@dataclass(frozen=True)
class View:
    workspace: Workspace
    name: str
    title: str
    subtitle: str
    read: Callable[[], list[Chapter]]
    """As things stand at the time of the call."""


def view(*shown: Shown, **options: Any) -> View:
    """A study's or table's result brings the arguments of its call, which `options` may replace."""
    calls = [each.call for each in shown if isinstance(each, SweepResult)]
    named = [each.call.sweep if isinstance(each, SweepResult) else each for each in shown]
    return _view(*named, **(calls[0].options if calls else {}) | options)


@verb
def _view(
    *shown: Named,
    settings: Changes = None,
    section: Section | None = None,
    corpus: Sequence[str] | str | None = None,
    plugins: Plugins = (),
    sizes: Choices = None,
    name: str | None = None,
    rows: Choices = None,
    samples: Choices = None,
    metric: str | None = None,
    split: Literal["test", "valid"] | None = None,
    baseline: int | str | None = None,
    published: bool = False,
    records: Sequence[PathArgument] | PathArgument | None = None,
    workspace: PathArgument | None = None,
) -> View:
    options = {"section": section, "corpus": corpus, "plugin": plugins or None, "sizes": sizes, "name": name}
    options |= {"rows": rows, "samples": samples, "metric": metric, "split": split, "baseline": baseline}
    options |= {"published": published or None, "records": records}
    given = [option for option, value in options.items() if value is not None]
    home = open_workspace(workspace, *(each for each in shown if not isinstance(each, Mapping)))
    runs = [run for each in shown if (run := _run(home, each))]
    if not shown or (len(shown) > 1 and len(runs) < len(shown)):
        raise InputError("name one sweep, or one or more runs")
    if runs:
        if ignored := [f"--{option}" for option in given if option != "metric"] + list(settings or {}):
            raise InputError(f"{ignored[0]} would be ignored: it applies to a sweep, and runs are shown")
        return _view_of_runs(home, [*{run.path.resolve(): run for run in runs}.values()], metric)

    sweep = open_sweep(home, shown[0], corpus, settings, plugins)
    sections = _sections(sweep, section, given)

    def read() -> list[Chapter]:
        from lowres.reports.charts.layout import Styles

        chapters, styles = [], Styles()
        if "table" in sections:
            from lowres.reports.html.table_report import table_chapter

            folders = record_folders(records)
            for each in sweep.for_each_corpus():
                ablation = load_ablation(
                    each, metric, choice_words(sizes), home, folders, split=split, baseline=baseline
                )
                if published:
                    check_published(ablation)
                selection = select(ablation, *map(choice_words, (rows, sizes, samples)))
                plan = plan_table(home, ablation, selection, training=False, records=folders)
                add_further_scores(plan, runtime=None)
                chapters.append(table_chapter(plan, published, styles := Styles()))
            chapters = [_joined(chapters, sweep.corpora)]
        if "study" in sections:
            from lowres.experiments.exports.studies import where_studies_are
            from lowres.experiments.studies.design import load_design
            from lowres.reports.html.study_report import study_chapter

            studies = []
            for each in sweep.for_each_corpus():
                asked = load_design(replace(each, corpora=(each.corpus,))), choice_words(sizes), name
                studies.append(study_chapter(where_studies_are(home, *asked), *asked, styles))
            chapters.append(_joined(studies, sweep.corpora))
        return chapters

    subtitle = (
        "Corpus" if sweep.title == sweep.name else f"Sweep {sweep.name} on corpus"
    ) + f" {', '.join(sweep.corpora)}"
    return View(home, sweep.variant, sweep.title, subtitle, read)


def _joined(chapters: Sequence[Chapter], corpora: Sequence[str]) -> Chapter:
    """Each topic once, with every corpus's part of it."""
    if len(chapters) == 1:
        return chapters[0]
    parts: dict[TopicName, dict[str, Topic]] = {}
    for chapter, corpus in zip(chapters, corpora, strict=True):
        for name, topic in chapter.topics.items():  # a study that has not begun has only one
            parts.setdefault(name, {})[corpus] = topic
    topics = {name: _joined_topic(by_corpus) for name, by_corpus in parts.items()}
    return Chapter(chapters[0].kind, topics, all(chapter.has_ended for chapter in chapters))


def _joined_topic(parts: Mapping[str, Topic]) -> Topic:
    first = next(iter(parts.values()))
    has_one_caption = all(part.caption == first.caption for part in parts.values())
    topic = Topic(first.heading, first.caption if has_one_caption else "")
    for corpus, part in parts.items():
        texts = part.notes if has_one_caption else (part.caption, *part.notes)
        topic.notes += [f"{corpus}: {text}" for text in texts if text]
        topic.grids += [replace(grid, title=f"{corpus}: {grid.title}".removesuffix(": ")) for grid in part.grids]
        topic.charts += part.charts
        topic.passages += part.passages
        topic.quoted_files += part.quoted_files
        topic.estimates += [{"corpus": corpus} | estimate for estimate in part.estimates]
    if makers := {corpus: part.about for corpus, part in parts.items() if part.about}:
        topic.about = lambda words: _joined_topic({corpus: make(words) for corpus, make in makers.items()})
    return topic


def _run(workspace: Workspace, shown: Named) -> RunFolder | None:
    """None for what can only be meant as a sweep."""
    if isinstance(shown, Mapping) or fspath(shown).endswith(".toml") or shown in shipped_names("sweeps"):
        return None
    found = look_up(workspace, fspath(shown))
    return found if isinstance(found, RunFolder) else None


def _sections(sweep: Sweep, section: Section | None, given: Sequence[str]) -> list[str]:
    sections: list[str] = [section] if section else [each for each in OPTIONS_OF if each in sweep.sections]
    if not sections:
        raise InputError(f"{sweep.path} has neither a [study] nor a [table] section")
    for owner, options in OPTIONS_OF.items():
        if owner not in sections and (ignored := [option for option in given if option in options]):
            raise InputError(f"--{ignored[0]} would be ignored: it applies to a {owner}, and none is shown")
    return sections


def _view_of_runs(workspace: Workspace, folders: Sequence[RunFolder], metric: str | None) -> View:
    from lowres.reports.html.runs_report import runs_chapter

    return View(workspace, "runs", "Report on runs", "", lambda: [runs_chapter(workspace, folders, metric)])
