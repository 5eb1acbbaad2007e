"""`lowres.list_runs`."""

from collections.abc import Iterable, Mapping

from lowres.api.arguments import Changes, PathArgument, open_workspace
from lowres.api.results import DataFrame, data_frame
from lowres.api.verb import verb
from lowres.core.settings.loading import flatten
from lowres.core.settings.recipe import Recipe
from lowres.runs.filtering import select_runs
from lowres.runs.listing import FACTS, ListedRun, read_runs
from lowres.store.workspace import Workspace


@verb
def list_runs(
    *conditions: str,
    settings: Changes = None,
    name: str | None = None,
    recipe: str | None = None,
    sweep: str | None = None,
    corpus: str | None = None,
    size: int | str | None = None,
    state: str | None = None,
    sort: str | None = None,
    reverse: bool = False,
    limit: int | None = None,
    workspace: PathArgument | None = None,
) -> DataFrame:
    """A line for each run, with its facts, its scores and a column for each setting.

    A condition is text such as `"dropout>=0.1"`, and `settings` are values that must be equal, such as
    `{"regularization.dropout": 0.1}`. `lowres status --help` explains the rest.
    """
    equal = {"name": name, "recipe": recipe, "sweep": sweep, "corpus": corpus, "size": size, "state": state}
    wanted = [*conditions, *equalities(equal | flatten(settings or {}))]
    runs = find_runs(open_workspace(workspace), wanted, sort, reverse, limit)
    facts = dict.fromkeys([*FACTS, *(key for run in runs for key in run.scores())])
    keys = dict.fromkeys(key for run in runs for key in run.settings) or Recipe().flat()
    return data_frame((run.facts() | run.settings for run in runs), [*facts, *keys])


def equalities(values: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items() if value is not None]


def find_runs(
    workspace: Workspace, conditions: Iterable[str], sort: str | None, reverse: bool, limit: int | None
) -> list[ListedRun]:
    return select_runs(read_runs(workspace), conditions, sort, reverse, limit)
