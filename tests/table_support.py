"""Helpers for the tests of tables."""

import shutil

from lowres.store.runs import run_folder


def give_model_of(workspace, donor, to):
    """As if run `to` had been trained again, on other hardware, and had come out as `donor` did."""
    source, target = run_folder(workspace, donor), run_folder(workspace, to)
    for name in ("weights", "subwords"):
        shutil.copy(getattr(source, name), getattr(target, name))
    old = target.read_result()
    source.read_result().model_copy(update={"id": old.id, "spec": old.spec}).write(target.result)
