"""`lowres train`."""

import re

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_json
from lowres.core.errors import InputError
from lowres.core.messages import format_duration
from lowres.core.settings.recipe import load_recipe, parse_overrides
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest, finish_stored_run, get_or_train
from lowres.store.runs import check_model, run_folder
from lowres.store.workspace import Workspace


def train(
    recipe: str,
    /,
    *settings: str,
    corpus: str | None = None,
    size: str = "full",
    sample: int = 1,
    seed: int = 1,
    processes: int = 1,
    plugin: tuple[str, ...] = (),
    hardware: Hardware = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Train one run, resume it, or return it if it has finished.

    Parameters
    ----------
    recipe
        A TOML file, or the name of a shipped recipe. Or a run's id alone, to finish that run or repair it.
    settings
        KEY=VALUE changes to the recipe, such as regularization.dropout=0.3.
    corpus
        A prepared or built-in corpus.
    size
        Training pairs: 5000, 5k or full.
    sample
        Which random subset of that size.
    seed
        Decides the initial weights, the batch order and the noise.
    processes
        Share each batch among this many processes (DDP), one per GPU.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    """
    workspace, overrides = Workspace(), parse_overrides(settings)
    runtime = hardware.runtime(processes=processes, varied=tuple(overrides))
    if corpus is not None:
        resolved = load_recipe(recipe, overrides, plugin)
        resolved.warn_of_idle_plugins()
        subset = select_subset(open_corpus(workspace, corpus), size, sample)
        outcome = get_or_train(workspace, RunRequest(resolved, subset, seed), runtime)
        check_model(run_folder(workspace, outcome.result.id), outcome.result)
    elif not re.fullmatch("[0-9a-f]+", recipe):
        raise InputError(f"name the corpus to train {recipe} on with --corpus")
    elif settings or (size, sample, seed) != ("full", 1, 1):
        raise InputError(f"run {recipe} has its own settings, subset and seed; for others, give a recipe and --corpus")
    else:
        outcome = finish_stored_run(workspace, recipe, runtime, plugin)
    result = outcome.result
    if as_json:
        print_json(
            {
                "run": result.id,
                "cached": outcome.cached,
                "updates": result.updates,
                "resumed_from": outcome.resumed_from,
                "weights_sha256": result.weights_sha256,
                "valid_bleu": result.best.bleu,
                "valid_chrf": result.best.chrf,
                "valid_loss": result.best.loss,
                "best_update": result.best.update,
                "tokens_per_second": result.tokens_per_second,
                "seconds": result.seconds,
                "validation_seconds": result.validation_seconds,
                "parameters": result.parameters,
                "vocabulary_size": result.vocabulary_size,
                "left_out": result.left_out,
                "precision": result.provenance[-1].precision,
            }
        )
        return
    print(f"run {result.id}{' (already finished)' if outcome.cached else ''}")
    print(f"{result.updates:,} updates in {format_duration(result.seconds)}, {result.tokens_per_second:,.0f} tokens/s")
    print(
        f"best at update {result.best.update:,}: validation BLEU {result.best.bleu:.2f}, "
        f"chrF++ {result.best.chrf:.2f}, loss {result.best.loss:.3f} ({result.corpus.form} text)"
    )
