"""The `lowres` command: parses, calls, prints. Command modules import heavy libraries only when they run."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from lowres.cli.examples import epilogue
from lowres.cli.usage import explain
from lowres.core.errors import WRONG_PATH, Ended, Interrupted, LowresError
from lowres.core.messages import each_warning_once, logger
from lowres.core.version import __version__
from lowres.training.signals import StopOnSignals

COMMANDS = {
    "prepare": "prepare:prepare",
    "train": "train:train",
    "translate": "translate:translate",
    "evaluate": "evaluate:evaluate",
    "score": "score:score",
    "compare": "compare:compare",
    "verdict": "verdict:verdict",
    "bias": "bias:bias",
    "study": "study:study",
    "table": "table:table",
    "report": "report:report",
    "plot": "plot:plot",
    "dashboard": "dashboard:dashboard",
    "status": "status:status",
    "show": "show:show",
    "list": "shipped:list_shipped",
    "name": "name:name",
    "export": "export:export",
    "remove": "remove:remove",
    "clean": "clean:clean",
}


def build_app() -> App:
    app = App(
        name="lowres",
        help="Regularization experiments for low-resource machine translation.",
        help_epilogue=epilogue(""),
        version=__version__,
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for order, (name, target) in enumerate(COMMANDS.items()):
        module, function = target.split(":")
        app.command(getattr(import_module(f"lowres.cli.{module}"), function), name=name)
        app[name].sort_key = order
        app[name].help_epilogue = epilogue(name)
    app.register_install_completion_command(help="Set up tab completion for your shell.")
    return app


def run(arguments: Sequence[str], stops: AbstractContextManager[None] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        with stops or nullcontext(), each_warning_once():
            build_app()(list(arguments), exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except CycloptsError as error:
        return _fail(explain(error), 2)
    except Ended:
        return 0
    except (LowresError, Interrupted) as error:
        return _fail(error, error.exit_status)
    except MemoryError:
        return _fail("out of memory; use a smaller input, or a machine with more memory", 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains too
        return 128 + signal.SIGPIPE
    except OSError as error:
        wrong_path = isinstance(error, WRONG_PATH)
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 2 if wrong_path else 1)
    return 0


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(run(sys.argv[1:], StopOnSignals((signal.SIGINT, signal.SIGTERM), echoes=False)))


def _fail(message: object, exit_status: int) -> int:
    logger.error(str(message))
    return exit_status
