"""Whether a run failed for its own settings or for its surroundings. No torch here."""

from lowres.core.errors import InputError, RunFailed


class UnfitSettings(InputError):
    """Valid settings that cannot train on this data, such as a vocabulary too small for its characters."""


class SurroundingsFailed(RunFailed):
    """The machine stopped a run that might succeed later: a full disk, or a GPU that another process has filled."""


def failed_for_its_settings(error: BaseException) -> bool:
    """True if the run would fail again, so a study or a table should record that and go on with the next.

    False if the error says nothing about the settings (a full disk, a damaged file, a missing or occupied GPU, another
    precision, a bug). The run must then keep its place, and the command should stop.
    """
    if isinstance(error, RunFailed):
        return not isinstance(error, SurroundingsFailed) and not isinstance(error.__cause__, OSError)
    return isinstance(error, UnfitSettings)
