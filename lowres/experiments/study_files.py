"""The files that a study writes for its user, who may then edit them."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from lowres.console import note
from lowres.workspace import write_bytes


def write_unless_edited(path: Path, text: str, earlier: Iterable[str]) -> Path:
    """Write `text` to `path`, or under a numbered name if that holds none of the `earlier` texts. Returns where."""
    ours = itertools.chain([text], earlier)
    target, numbers = path, itertools.count(2)
    while target.exists():
        held = target.read_bytes()
        ours, unseen = itertools.tee(ours)  # most often the first matches, and the others are never made
        if any(held == each.encode() for each in unseen):
            break
        target = path.with_stem(f"{path.stem}-{next(numbers)}")
    write_bytes(target, text.encode())
    if target != path:
        note(f"{path} differs from what the study wrote, so it is kept; delete it to get {target.name} in its place")
    return target
