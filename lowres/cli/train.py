"""`lowres train`."""

from dataclasses import asdict

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_json
from lowres.core.settings.overrides import parse_overrides


def train(
    recipe: str,
    /,
    *settings: str,
    corpus: str | None = None,
    size: str = "full",
    sample: int = 1,
    seed: int = 1,
    minutes: float | None = None,
    name: str | None = None,
    processes: int = 1,
    plugin: tuple[str, ...] = (),
    dry_run: bool = False,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Train one run, resume it, or return it if it has finished.

    Parameters
    ----------
    recipe
        A TOML file, the name of a shipped recipe, or auto, which suits the corpus and --minutes. auto:30 is for 30
        minutes of two bf16 cores, on any machine. Or a run's id or name alone, to finish that run or repair it.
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
    minutes
        Time this machine, and fit the schedule so that the whole command takes this long.
    name
        A name for the run, which then works wherever its id does.
    processes
        Share each batch among this many processes (DDP), one per GPU.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    dry_run
        Check the recipe and estimate the cost, without training.
    """
    run = lowres.train(
        recipe,
        corpus=corpus,
        settings=parse_overrides(settings),
        size=size,
        sample=sample,
        seed=seed,
        minutes=minutes,
        name=name,
        plugins=plugin,
        dry_run=dry_run,
        processes=processes,
        **asdict(hardware),
    )
    if not as_json:
        print(*run.summary(), sep="\n")
    elif isinstance(run, lowres.RunCost):
        print_json(run.to_dict())
    else:
        result = run.record
        print_json(
            {
                "run": result.id,
                "names": run.names,
                "cached": run.cached,
                "updates": result.updates,
                "resumed_from": run.resumed_from,
                "weights_sha256": result.weights_sha256,
                **{f"valid_{metric}": value for metric, value in result.best_scores().items()},
                "best_update": result.best.update,
                "tokens_per_second": result.tokens_per_second,
                "seconds": result.seconds,
                "validation_seconds": result.validation_seconds,
                "parameters": result.parameters,
                "vocabulary_size": result.vocabulary_size,
                "left_out": result.left_out,
                "precision": result.provenance[-1].precision,
                "settings": run.settings,
            }
        )
