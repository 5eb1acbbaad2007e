"""Options and output that several commands share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from lowres.api.arguments import make_runtime
from lowres.core.errors import InputError
from lowres.core.settings.overrides import parse_overrides
from lowres.core.settings.runtime import Precision, Runtime

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]


@Parameter(name="*", group="Hardware")
@dataclass(frozen=True, kw_only=True)
class HardwareOptions:
    device: Annotated[str, Parameter(help="auto, cpu, cuda or cuda:N.")] = "auto"
    precision: Annotated[Precision, Parameter(help="auto is bf16 where it is faster, else fp32.")] = "auto"
    threads: Annotated[int | None, Parameter(help="CPU threads of each process.")] = None

    def runtime(self) -> Runtime:
        return make_runtime(**asdict(self))


AUTOMATIC = HardwareOptions()


def sweep_changes(arguments: Sequence[str]) -> dict[str, Any]:
    """The KEY=VALUE arguments of a command whose options take lists, whose second item would land among them."""
    for argument in arguments:
        if argument[:1].isdigit() or argument == "full":
            raise InputError(f"there is no place for {argument}; join several with commas, as in --sizes 5k,10k")
    return parse_overrides(arguments)


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
