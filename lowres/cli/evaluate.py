"""`lowres evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_json
from lowres.cli.search import DEFAULT_SEARCH, Search


def evaluate(
    run: str,
    /,
    *more_runs: str,
    split: Literal["valid", "test"] = "test",
    corpus: str | None = None,
    metric: tuple[str, ...] = (),
    plugin: tuple[str, ...] = (),
    tsv: Path | None = None,
    search: Search = DEFAULT_SEARCH,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Score a run, or an ensemble, on a split.

    Parameters
    ----------
    run
        A run's name, id, id prefix or exported folder.
    more_runs
        Further runs, which make an ensemble.
    split
        The sentences to translate.
    corpus
        Take them from this corpus instead of the one that the run was trained on.
    metric
        Also score with this metric, such as ter; may be repeated. The first one scores the sentences of --tsv.
    plugin
        A Python file whose metrics to add.
    tsv
        Write every sentence with its translation and its score to this file, best first, and the accuracy by word
        frequency to NAME.words.tsv beside it.
    """
    chosen: dict[str, Any] = {"metric": metric, "plugins": plugin, "tsv": tsv}
    result = lowres.evaluate(
        run, *more_runs, split=split, corpus=corpus, **chosen, **asdict(search), **asdict(hardware)
    )
    print_scores(result, as_json, {"seconds": result.record.seconds, "precision": result.record.precision})


def print_scores(result: "lowres.EvaluateResult", as_json: bool, made: dict[str, Any]) -> None:
    """`made` is what the JSON says of how the translations came about."""
    evaluation, scores, split = result.record, result.record.all_scores(), result.split
    if as_json:
        about = {"runs": result.runs, "corpus": result.corpus, "split": split, "text": result.scored_on.info.form}
        metrics = {one.metric.name: {"score": one.value, "signature": one.signature} for one in scores}
        print_json(
            evaluation.scores.model_dump()
            | {"metrics": metrics}
            | about
            | {"overlap": result.overlap, "collapsed": result.collapsed}
            | made
            | {"hypotheses": str(result.hypotheses)}
        )
        return
    print(result.heading())
    width = max(len(one.metric.label) for one in scores)
    for one in scores:
        print(f"{one.metric.label:{width}}  {one.metric.figure(one.value):>6}  {one.signature}")
    if result.overlap:
        print(result.overlap)
    print(f"translations: {result.hypotheses}")
