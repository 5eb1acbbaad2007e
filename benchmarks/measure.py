"""Running a contender in a process of its own, and printing repeated measurements."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

Figures = dict[str, Any]

# glibc then reuses freed blocks, as lowres has it do. Peers get the same advantage.
TUNED_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}

# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the contender.
PEAK_MEMORY = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run_json(command: Sequence[object], environment: Mapping[str, str], folder: Path | None = None) -> Figures:
    """The JSON object on the command's last line, with the process's peak memory."""
    measured = [sys.executable, "-S", "-c", PEAK_MEMORY, *map(str, command)]
    done = subprocess.run(measured, capture_output=True, text=True, cwd=folder, env=os.environ | dict(environment))
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    *_, figures, kibibytes = done.stdout.splitlines()
    return json.loads(figures) | {"peak_mb": int(kibibytes) * 1024 / 10**6}


def run_lowres(workspace: Path, *arguments: object, source: Path | None = None) -> Figures:
    """`source` is a folder with the package to run, in place of the installed one."""
    environment = {"LOWRES_HOME": str(workspace), "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    environment |= {"PYTHONPATH": str(source)} if source else {}
    return run_json([sys.executable, "-P", "-m", "lowres", *arguments, "--json"], environment)


def alternate(contenders: Mapping[str, Callable[[], Figures]], repeats: int, key: str) -> dict[str, list[Figures]]:
    """Take turns, so that a slow spell of the machine hits all contenders alike."""
    measured: dict[str, list[Figures]] = {name: [] for name in contenders}
    for repeat in range(1, repeats + 1):
        for name, measure in contenders.items():
            measured[name].append(measure())
            print(f"repeat {repeat}, {name}: {measured[name][-1][key]:,.1f}", file=sys.stderr)
    return measured


def median(repeats: Sequence[Figures], key: str) -> float:
    return statistics.median(figures[key] for figures in repeats)


def spread(repeats: Sequence[Figures], key: str) -> str:
    values = [figures[key] for figures in repeats]
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
