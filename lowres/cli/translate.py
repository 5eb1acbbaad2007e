"""`lowres translate` and `lowres evaluate`."""

import sys
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_json
from lowres.core.errors import InputError
from lowres.core.settings.loading import validate
from lowres.data.readers.files import stream_lines
from lowres.store.identity import Decoding
from lowres.store.runs import find_finished_run
from lowres.store.workspace import Workspace

LINES_AT_ONCE = 10_000  # sorted by length together; bounds memory on a long input


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class Search:
    beam: Annotated[int, Parameter(help="Hypotheses kept at each step.")] = 5
    length_penalty: Annotated[float, Parameter(help="Exponent of the length that divides a score.")] = 1.0
    length_form: Annotated[Literal["plain", "gnmt"], Parameter(help="That length: L, or (5 + L) / 6.")] = "plain"
    coverage_penalty: Annotated[float, Parameter(help="Weight of GNMT's coverage penalty.")] = 0.0
    replace_unknown: Annotated[bool, Parameter(help="Copy the attended source word for each unknown one.")] = False

    def decoding(self) -> Decoding:
        return validate(Decoding, asdict(self))


DEFAULT_SEARCH = Search()


def translate(
    run: str,
    /,
    *more_runs: str,
    n_best: int | None = None,
    prepared: bool = False,
    to: str | None = None,
    search: Search = DEFAULT_SEARCH,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Translate stdin to stdout, one line for each line.

    Parameters
    ----------
    run
        A run id, a unique prefix of one, or an exported folder.
    more_runs
        Further runs, which make an ensemble.
    n_best
        Print this many translations of each line, as line number, score and text between tabs.
    prepared
        The input is already tokenized and cased like the corpus; leave the output in that form too.
    to
        The target language, for a run with helpers into several. By default that of its main pair.
    """
    decoding, runtime = search.decoding(), hardware.runtime()
    if n_best is not None and not 1 <= n_best <= decoding.beam:
        raise InputError(f"--n-best is {n_best} but must be between 1 and the beam width, {decoding.beam}")
    folders = [find_finished_run(Workspace(), name) for name in (run, *more_runs)]
    from lowres.runs.translator import Translator

    translator = Translator(folders, runtime)
    at_once = 1 if sys.stdin.isatty() else LINES_AT_ONCE
    collected: list[list[dict[str, object]]] = []
    given = stream_lines(sys.stdin.buffer, "the input")
    for first in count(1, at_once):
        lines = list(islice(given, at_once))
        if not lines:
            break
        translations = translator.search(lines, decoding, not prepared, n_best or 1, to)
        for number, found in enumerate(translations, first):
            if as_json:
                collected.append([{"text": one.text, "score": one.score} for one in found])
                continue
            for one in found:
                prefix = f"{number}\t{one.score:.4f}\t" if n_best else ""
                sys.stdout.buffer.write(f"{prefix}{one.text}\n".encode())
        sys.stdout.buffer.flush()
    if as_json:
        print_json({"translations": [found[0]["text"] for found in collected], "n_best": collected})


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
        A run id, a unique prefix of one, or an exported folder.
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
    evaluation, scores = result.record, result.record.all_scores()
    if as_json:
        about = {"runs": result.runs, "corpus": result.corpus, "split": split, "text": result.scored_on.info.form}
        made = {"seconds": evaluation.seconds, "precision": evaluation.precision, "hypotheses": str(result.hypotheses)}
        metrics = {one.metric.name: {"score": one.value, "signature": one.signature} for one in scores}
        print_json(
            evaluation.scores.model_dump()
            | {"metrics": metrics}
            | about
            | {"overlap": result.overlap, "collapsed": result.collapsed}
            | made
        )
        return
    print(result.heading())
    width = max(len(one.metric.label) for one in scores)
    for one in scores:
        print(f"{one.metric.label:{width}}  {one.metric.figure(one.value):>6}  {one.signature}")
    if result.overlap:
        print(result.overlap)
    print(f"translations: {result.hypotheses}")
