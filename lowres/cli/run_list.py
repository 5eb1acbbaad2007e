"""A list of runs as text: what all share is said once, and what differs gets as much room as the terminal has."""

import shlex
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

from rich.cells import cell_len, set_cell_size

from lowres.core.messages import counted
from lowres.core.settings.labels import format_value
from lowres.core.settings.recipe import SHORTHANDS
from lowres.data.corpora.subsets import format_size
from lowres.metrics.catalog import STANDARD
from lowres.runs.listing import NEAR, ListedRun, changed_keys, describe_decoding
from lowres.store.identity import Decoding

Columns = dict[str, list[str]]
GAP = "  "
SHORT_ID = 8
SHARED = ("state", "recipe", "sweep", "corpus", "size", "sample", "seed")


def run_list(runs: Sequence[ListedRun], width: int, sort: str | None = None) -> list[str]:
    """Always shown are the column that the runs are sorted by, and each score that picked a run's checkpoint."""
    columns = _fact_columns(runs, sort)
    shared = {key: columns.pop(key)[0] for key in SHARED if key in columns and len(set(columns[key])) == 1}
    title = " ".join(f"{key}={_one_word(value)}" for key, value in shared.items())
    lines = _wrapped(counted(len(runs), "run") + (f" with {title}" if title else ""), width)
    differing = _differing(runs)
    own = _beyond_recipes(runs, differing) | ({sort: differing[sort]} if sort in differing else {})
    shortened = columns | {"run": [run.id[:SHORT_ID] for run in runs]}
    for settings, facts in ((differing, columns), (differing, shortened), (own, columns), (own, shortened)):
        if _width(table := _with_settings(facts, settings)) <= width:
            lines += _aligned(table)
            break
    else:
        settings = own
        lines += _with_lines_below(shortened, own, width)
    for footnote in _footnotes(runs, len(differing) - len(settings)):
        lines += _wrapped(footnote, width)
    return lines


def _fact_columns(runs: Sequence[ListedRun], sort: str | None) -> Columns:
    facts = [run.facts() for run in runs]
    is_one_year = {run.started.year for run in runs if run.started} <= {datetime.now().year}
    date = "%m-%d %H:%M" if is_one_year else "%Y-%m-%d"
    shown: dict[str, Callable[..., str]] = {
        **dict.fromkeys(("run", "name", "state", "recipe", "sweep", "corpus"), str),
        **{"size": format_size, "sample": str, "seed": str, "started": lambda started: started.strftime(date)},
    }
    deciding = (f"valid_{run.info.validation_metrics[0].name}" for run in runs if run.info)
    shown |= dict.fromkeys(("valid_bleu", *deciding, "test_bleu"), "{:.2f}".format)
    if sort and any(sort in one for one in facts):
        shown.setdefault(sort, lambda value: f"{value:.2f}" if isinstance(value, float) else str(value))
    columns = {key: ["" if one.get(key) is None else text(one[key]) for one in facts] for key, text in shown.items()}
    for index, run in enumerate(runs):
        if run.updates and run.state != "finished":
            columns["state"][index] += f" at {run.updates:,}"
        if _has_other_search(run):
            columns["test_bleu"][index] += "*"
    return {key: cells for key, cells in columns.items() if any(cells)}


def _differing(runs: Sequence[ListedRun]) -> Columns:
    """A setting that only one kind of network has counts where the runs of that kind differ in it."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    columns = {key: [format_value(run.settings[key]) if key in run.settings else "" for run in runs] for key in keys}
    return {key: cells for key, cells in columns.items() if len(set(cells) - {""}) > 1}


def _beyond_recipes(runs: Sequence[ListedRun], differing: Columns) -> Columns:
    """Those that the recipes' names do not account for: a run changes them, or runs of one recipe differ in them."""
    changed: set[str] = set()
    values = defaultdict(set)
    for index, run in enumerate(runs):
        recipe = next(iter(run.recipes), "")
        changed.update(changed_keys(run.info, recipe) or () if run.info else ())
        for key, cells in differing.items():
            values[key, recipe].add(cells[index])
    changed |= {key for (key, _), found in values.items() if len(found - {""}) > 1}
    return {key: cells for key, cells in differing.items() if key in changed}


def _short_keys(settings: Columns) -> Columns:
    """Without their sections, where that is clear, and with both stacks' layers as one where they agree."""
    for short, (first, second) in SHORTHANDS.items():
        if first in settings and settings[first] == settings.get(second):
            settings = {short if key == first else key: cells for key, cells in settings.items() if key != second}
    ends = [key.rpartition(".")[2] for key in settings]
    is_clear = ("regularization.", "train.", "model.", "transfer.")
    return {
        end if ends.count(end) == 1 and key.startswith(is_clear) else key: cells
        for end, (key, cells) in zip(ends, settings.items(), strict=True)
    }


def _with_settings(facts: Columns, settings: Columns) -> Columns:
    last = {key: cells for key, cells in facts.items() if key.startswith(("started", "valid_", "test_"))}
    return {key: cells for key, cells in facts.items() if key not in last} | _short_keys(settings) | last


def _with_lines_below(facts: Columns, settings: Columns, width: int) -> list[str]:
    """Each run's settings go below it. If that is not enough, so do its longest facts."""
    facts = dict(facts)
    below: Columns = {}
    for key in ("sweep", "corpus", "started", "recipe", "name"):
        if _width(facts) > width and key in facts:
            below[key] = [_one_word(cell) for cell in facts.pop(key)]
    below |= _short_keys(settings)
    aligned = _aligned(facts)
    count = len(facts["run"])
    lines = aligned[:-count]
    for index, line in enumerate(aligned[-count:]):
        words = " ".join(f"{key}={cells[index]}" for key, cells in below.items() if cells[index])
        lines += [line, *_wrapped(words, width, indent="    ")]
    return lines


def _one_word(cell: str) -> str:
    cell = cell.replace(", ", ",")
    return shlex.quote(cell) if " " in cell else cell


def _heading(key: str) -> tuple[str, str]:
    """In two lines, since most are far longer than their values."""
    if key.startswith(("valid_", "test_")):
        split, _, metric = key.partition("_")
        return split, next((one.label for one in STANDARD if one.name == metric), metric)
    cuts = [index + 1 for index, character in enumerate(key) if character in "._"]
    cut = min(cuts, key=lambda cut: max(cut, len(key) - cut), default=0)
    return key[:cut], key[cut:]


def _widths(columns: Columns) -> list[int]:
    return [max(map(cell_len, [*_heading(key), *cells])) for key, cells in columns.items()]


def _width(columns: Columns) -> int:
    return sum(_widths(columns)) + len(GAP) * (len(columns) - 1)


def _aligned(columns: Columns) -> list[str]:
    rows, widths = zip(*([*_heading(key), *cells] for key, cells in columns.items()), strict=True), _widths(columns)
    return list(filter(None, (GAP.join(map(set_cell_size, row, widths)).rstrip() for row in rows)))


def _footnotes(runs: Sequence[ListedRun], left_out: int) -> list[str]:
    notes = []
    if left_out:
        notes.append(f"The recipes differ in {counted(left_out, 'more setting')}; `lowres show RUN` has them all.")
    if any(name.startswith(NEAR) for run in runs for name in run.recipes):
        notes.append(f"{NEAR} The nearest shipped recipe; the run has no recipe's name on file.")
    if searches := {describe_decoding(run.test.spec.decoding) for run in runs if run.test and _has_other_search(run)}:
        notes.append(f"* Not the default search, but {' or '.join(sorted(searches))}.")
    overlaps = {(run.test.corpus.name, run.test.corpus.overlap_note("test")) for run in runs if run.test}
    return notes + [f"In corpus {name}, {overlap}." for name, overlap in sorted(overlaps) if overlap]


def _has_other_search(run: ListedRun) -> bool:
    return run.test is not None and run.test.spec.decoding != Decoding()


def _wrapped(text: str, width: int, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
