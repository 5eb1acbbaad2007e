"""`lowres list`."""

import shutil
import textwrap
from typing import Literal

from lowres.cli.common import JsonFlag, print_json
from lowres.cli.status import WIDTH_OF_A_FILE
from lowres.experiments.shipped import shipped_recipes, shipped_sweeps


def list_shipped(kind: Literal["recipes", "sweeps"] | None = None, /, *, as_json: JsonFlag = False) -> None:
    """List the recipes and sweeps that ship with lowres. `lowres show` prints one, and `lowres status` lists runs.

    Parameters
    ----------
    kind
        Only these.
    """
    sweeps = {name: f"{title} ({', '.join(commands)})" for name, (commands, title) in shipped_sweeps().items()}
    every = {"recipes": shipped_recipes(), "sweeps": sweeps}
    listed = {heading: lines for heading, lines in every.items() if kind in (None, heading)}
    if as_json:
        print_json(listed)
        return
    indent = 4 + max(len(name) for lines in listed.values() for name in lines)
    width = max(shutil.get_terminal_size((WIDTH_OF_A_FILE, 0)).columns, 2 * indent)
    for heading, lines in listed.items():
        print(f"{heading}:")
        for name, line in lines.items():
            print(textwrap.fill(line, width, initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent))
