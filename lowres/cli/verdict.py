"""`lowres verdict`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_columns, print_json
from lowres.cli.workers import ONE_WORKER, Workers
from lowres.core.settings.overrides import parse_overrides


def verdict(
    recipe: str,
    /,
    *settings: str,
    corpus: str,
    change: Annotated[
        tuple[str, ...], Parameter(name="--try", help="KEY=VALUE: the change to judge. Several form one change.")
    ] = (),
    margin: float | None = None,
    max_replicates: int = 10,
    metric: str = "bleu",
    size: str = "full",
    sample: int | None = None,
    plugin: tuple[str, ...] = (),
    workers: Workers = ONE_WORKER,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Train pairs of runs without and with a change, until they tell whether it helps.

    Parameters
    ----------
    recipe
        A TOML file, or the name of a shipped recipe.
    settings
        KEY=VALUE changes for both sides: of the recipe, or of decoding, such as decoding.beam=1.
    corpus
        A prepared or built-in corpus. Its whole validation set is scored.
    margin
        A difference under this is negligible. By default 0.3, or 3 in the last decimal that the metric prints.
    max_replicates
        After so many pairs of runs the verdict is undecided. A higher number goes on from there.
    metric
        What to score: bleu, chrf, ter, loss, or a plug-in's metric.
    size
        Training pairs: 5000, 5k or full.
    sample
        Train every replicate on this subset. By default seed N goes with sample N, as in a table.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    """
    result = lowres.verdict(
        recipe,
        corpus=corpus,
        try_=parse_overrides(change),
        settings=parse_overrides(settings),
        margin=margin,
        max_replicates=max_replicates,
        metric=metric,
        size=size,
        sample=sample,
        plugins=plugin,
        **asdict(workers),
        **asdict(hardware),
    )
    found = result.to_dict()
    if as_json:
        print_json(found)
        return
    digits = result.evidence.question.metric.decimals + 1
    rows = [
        [
            pair["seed"],
            *(f"{pair[side]:.{digits}f}" + " (collapsed)" * pair[f"{side}_collapsed"] for side in ("base", "changed")),
            f"{pair['difference']:+.{digits}f}",
            f"{pair['base_run'][:8]} {pair['changed_run'][:8]}",
        ]
        for pair in found["pairs"]
    ]
    print_columns(["seed", "without", "with", "difference", "runs"], rows)
    print(*filter(None, [found["signature"], found["overlap"], result.advice]), sep="\n")
    print(f"\nverdict: {result.verdict}\n{result.sentence}")
