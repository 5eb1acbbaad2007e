"""Free-length search beside another checkout of lowres, and whether both translate alike. Run it on an idle machine.

Both must be able to open the run. Each repeat is a new process, which warms up on a few lines first.
"""

import argparse
import json
import operator
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import Figures, alternate, median, print_table, run_json, spread

CHECKOUT = Path(__file__).parents[1]
BEAMS = (5, 1)


def time_searches(runs: list[Path], lines: list[str]) -> Figures:
    from lowres import Translator

    translator, figures = Translator.load(*runs, device="cpu"), {}
    translator.translate(lines[:20], raw=False)
    for beam in BEAMS:
        started, used = time.perf_counter(), time.process_time()
        figures[f"text {beam}"] = translator.translate(lines, raw=False, beam=beam)
        figures[f"rate {beam}"] = len(lines) / (time.perf_counter() - started)
        figures[f"cpu {beam}"] = time.process_time() - used
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a sentence a line, in the form of the run's corpus")
    parser.add_argument("runs", type=Path, nargs="+", help="an exported folder; several are an ensemble")
    parser.add_argument("--against", type=Path, help="the other checkout; without it, print one repeat's raw figures")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not options.against:
        print(json.dumps(time_searches(options.runs, options.sources.read_text().splitlines())))
        return
    command = [sys.executable, *(path.resolve() for path in (Path(__file__), options.sources, *options.runs))]
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            name: partial(run_json, command, {"PYTHONPATH": str(checkout.resolve())}, Path(folder))
            for name, checkout in (("this", CHECKOUT), ("other", options.against))
        }
        ours, theirs = alternate(contenders, options.repeats, "rate 5").values()
    rows = []
    for beam in BEAMS:
        rate, cpu, text = (f"{name} {beam}" for name in ("rate", "cpu", "text"))
        ratios = (median(ours, rate) / median(theirs, rate), median(theirs, cpu) / median(ours, cpu))
        same = f"{sum(map(operator.eq, ours[0][text], theirs[0][text])):,} of {len(ours[0][text]):,}"
        rows.append([str(beam), spread(ours, rate), spread(theirs, rate), *(f"{one:.2f}x" for one in ratios), same])
    print_table(["Beam", "Sentences/s", "The other's", "Ratio", "In CPU time", "Same translations"], rows)
    print(f"Peak MB: {spread(ours, 'peak_mb')}; the other's: {spread(theirs, 'peak_mb')}")


if __name__ == "__main__":
    main()
