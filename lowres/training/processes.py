"""Starting a process of our own from any script or notebook."""

import multiprocessing
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

_STARTING = threading.Lock()


def start_process(target: Callable[..., object], *arguments: Any) -> BaseProcess:
    """It never imports the user's `__main__`, so a script needs no guard, and nothing that it gets may come from there.

    multiprocessing runs the main module again if that has a file or a spec, so for a moment it has neither.
    """
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)  # CUDA survives no fork
    with _STARTING:
        main, stand_in = sys.modules["__main__"], ModuleType("__main__")
        vars(stand_in).update(vars(main), __file__=None, __spec__=None)
        chosen = multiprocessing.get_start_method(allow_none=True)
        sys.modules["__main__"] = stand_in
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
            multiprocessing.set_start_method(chosen, force=True)  # starting fixes it, and the user may yet choose one
    return process
