"""`lowres export`."""

from pathlib import Path

import lowres
from lowres.cli.common import JsonFlag, print_json


def export(run: str, folder: Path, /, *, as_json: JsonFlag = False) -> None:
    """Write a finished run as a folder that translates anywhere, with a model card.

    Parameters
    ----------
    run
        A run's name, id, id prefix or exported folder.
    folder
        Where to write. Files that are there already are never changed.
    """
    result = lowres.export(run, folder)
    if as_json:
        print_json({"run": result.run, "folder": str(result.folder), "files": result.files})
    else:
        print(f"exported run {result.run} to {folder}")
