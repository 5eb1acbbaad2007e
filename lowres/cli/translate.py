"""`lowres translate`."""

import sys
from itertools import count, islice

from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_json
from lowres.cli.search import DEFAULT_SEARCH, Search
from lowres.core.errors import InputError
from lowres.data.readers.files import stream_lines
from lowres.store.run_lookup import find_finished_run
from lowres.store.workspace import Workspace

LINES_AT_ONCE = 10_000  # sorted by length together; bounds memory on a long input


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

    For a run with model.gender_tags, a word may end in |F or |M, as in "the doctor|F is here".

    Parameters
    ----------
    run
        A run's name, id, id prefix or exported folder.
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
