"""Keeping a report current while its study, table or runs go on. It only reads what they store."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from lowres.core.errors import Interrupted, LowresError
from lowres.core.messages import format_duration, note
from lowres.reports.document import Chapter, Following
from lowres.store.workspace import Workspace

POLL_SECONDS = 3.0
IDLE_SECONDS = 120.0
MOST_BUSY = 0.1  # the share of a core that drawing may take from training
WATCHED = ("runs/*/*.json", "studies/*/*.json", "records/*.json", "evaluations/*.json")
WORK_LOCKS = ("run-*", "evaluation-*", "corpus-*")

Read = Callable[[], Sequence[Chapter]]
Write = Callable[[Sequence[Chapter], Following], None]


def follow(workspace: Workspace, read: Read, write: Write, address: str) -> None:
    """Write the page whenever something has changed, until the work ends. Its last version reloads no more."""
    shown: list[Chapter] = []

    def read_and_keep() -> Sequence[Chapter]:
        shown[:] = read()
        return shown

    try:
        note(_follow(workspace, read_and_keep, write, address))
    except (Interrupted, KeyboardInterrupt, LowresError):
        if shown:
            write(shown, Following(f"Following stopped at {_now()}; the work may have gone on.", goes_on=False))
        raise


def _follow(workspace: Workspace, read: Read, write: Write, address: str) -> str:
    awaited: set[str] = set()
    while True:
        began, files = time.process_time(), _files(workspace)
        chapters = read()
        unended: set[str] = {chapter.kind for chapter in chapters if not chapter.has_ended}
        # Of a sweep with both a study and a table, a user may run only one.
        if not unended or (awaited - unended and not _is_busy(workspace)):
            ending = f"The work had ended by {_now()}."
            break
        write(chapters, Following(f"As of {_now()}. This page keeps itself current until the work ends.", True))
        if not awaited:
            note(f"open {address} in a browser; Ctrl-C stops following, not the work")
        awaited = unended
        time.sleep((time.process_time() - began) * (1 / MOST_BUSY - 1))
        if not _wait_for_change(workspace, files):
            chapters = read()  # a killed run changes its state, but no file
            ending = f"Unfinished, but by {_now()} nothing had run for {format_duration(IDLE_SECONDS)}."
            break
    write(chapters, Following(ending, goes_on=False))
    return ending


def _wait_for_change(workspace: Workspace, files: dict[str, int]) -> bool:
    """False if nothing runs any more."""
    last_busy = time.monotonic()
    while _files(workspace) == files:
        if _is_busy(workspace):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy >= IDLE_SECONDS:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _files(workspace: Workspace) -> dict[str, int]:
    changed = {}
    for path in (path for pattern in WATCHED for path in workspace.root.glob(pattern)):
        with suppress(FileNotFoundError):
            changed[str(path)] = path.stat().st_mtime_ns
    return changed


def _is_busy(workspace: Workspace) -> bool:
    locks = (path for pattern in WORK_LOCKS for path in workspace.root.glob(f"locks/{pattern}.lock"))
    return any(workspace.is_locked(path.stem) for path in locks)


def _now() -> str:
    return time.strftime("%H:%M:%S on %Y-%m-%d")
