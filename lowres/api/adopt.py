"""`lowres.adopt`."""

from lowres.api.arguments import PathArgument, make_runtime, open_workspace
from lowres.api.train import Run
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.settings.runtime import Precision
from lowres.runs.adopt import adopt_model, store_lists
from lowres.store.names import add_name, checked_run_name
from lowres.store.runs import run_folder
from lowres.training.datamodule import TranslationDataModule
from lowres.training.modules import TranslationModule


@verb
def adopt(
    module: TranslationModule,
    data: TranslationDataModule,
    *,
    langs: tuple[str, str] | None = None,
    name: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> Run:
    """Store a module that your own Trainer has trained on `data` as a run, to translate with, score and export.

    Its id covers its weights, so it never stands in for a run of `train`, a study or a table. Its curve is one
    validation, made now; `train_loss` there is that of up to 100 training pairs, without regularizers.
    A data module that was made from lists needs `langs`, and its pairs are kept in the workspace.
    """
    runtime, subset = make_runtime(device, precision, threads), data.subset
    if name is not None:
        checked_run_name(name)
    if subset is None:
        if langs is None:
            raise InputError('the data module was made from lists, so name their languages, as in langs=("de", "en")')
        subset = store_lists(open_workspace(workspace), data, langs)
    home, info = subset.corpus.workspace, subset.corpus.info
    if langs not in (None, info.languages):
        raise InputError(f"corpus {info.name} is {' to '.join(info.languages)}; leave out langs")
    if workspace is not None and open_workspace(workspace).root != home.root:
        raise InputError(f"the data module's corpus is in {home.root}, so the run goes there; leave out workspace")
    result = adopt_model(module, data, subset, runtime)
    if name is not None:
        add_name(home, result.id, name)
    return Run(result, run_folder(home, result.id).path, home.root, cached=False)
