"""Fit lowres/runs/speeds.json, which dry runs estimate from, to the result records under sweeps/records.

Prints how far each kind of time is from the fit. Records of a crowded machine must be left out with --without.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import numpy as np
from scipy.optimize import least_squares

from lowres.core.settings.loading import shipped_folder
from lowres.core.settings.recipe_files import load_recipe
from lowres.experiments.shipped import shipped_record_folders
from lowres.experiments.tables.result_records import ResultRecord, read_records
from lowres.runs import speeds as measured
from lowres.runs.speeds import Measurements, Setup, Speeds, Stop
from lowres.runs.workload import Family, Workload
from lowres.store.run_records import RunResult

CROWDED = ["Intel(R) Xeon(R)"]  # its recorded runs shared their cores with other programs
FIRST_GUESS = {
    "cpu": dict.fromkeys(get_args(Family), 0.004)
    | {"operations_per_second": 5e10, "thread_exponent": 0.7, "bf16_gain": 2, "activation_seconds": 1e-7}
    | {"sentence_layer_seconds": 1e-3, "sentence_weights_per_second": 1e9, "validation_factor": 2},
    "gpu": dict.fromkeys(get_args(Family), 0.002)
    | {"operations_per_second": 1e14, "decoding_start_seconds": 0.5}
    | {"sentence_layer_seconds": 1e-4, "sentence_weights_per_second": 1e12, "validation_factor": 2},
}
PULL = 0.2  # toward the first guess, which decides what the records leave open
MOST_THREAD_EXPONENT = 0.8  # no record has more than two threads, and further ones gain less
# Batch tokens and tokens a second, as benchmarks/gpu_speed.py measured them with 0.1.0. GPU records replace them.
ON_AN_H100 = {"bench": (2048, 75_900), "bench-rnn": (2048, 21_900), "araabi-5k": (4096, 112_500)}
# No record of an idle machine has an RNN, so these are six runs of `luong` on Multi30k, on one AMD EPYC thread in fp32:
# input feeding, tokens a second, and the seconds to validate 1,000 sentences and to translate as many with beam 5.
RNN_ON_A_CPU = [
    (False, 2741, 4.52, 8.44),
    (False, 2498, 4.35, 7.90),
    (False, 3024, 4.31, 7.78),
    (False, 2744, 6.24, 24.71),
    (True, 1542, 7.42, 7.47),
    (True, 1861, 7.16, 18.71),
]
RNN_SIZE = {"model": {"layers": 2, "width": 128, "hidden": 256}, "subwords.size": 8000, "train.batch_tokens": 1024}


@dataclass(frozen=True)
class Observation:
    kind: str
    seconds: float
    predict: Callable[[Speeds], float]


def observations(records: Sequence[ResultRecord], runs: Sequence[RunResult]) -> list[Observation]:
    """The GPU's runs all shared one device."""
    found = []
    setups = {run.id: Setup.of(run, at_once) for run, at_once in zip(runs, measured.mean_at_once(runs), strict=True)}
    for run in runs:
        on = {"work": Workload.of(run.spec.recipe, run.size), "setup": setups[run.id]}
        sentences, beam = measured.validation_sentences(run), run.spec.recipe.train.validation_beam
        validation = partial(Speeds.validation_seconds, **on, sentences=sentences, beam=beam)
        batch = on["work"].batch_tokens / run.tokens_per_second
        found.append(Observation("batch", batch, partial(Speeds.batch_seconds, **on)))
        found.append(Observation("validation", run.validation_seconds / len(run.curve), validation))
    for record in records:
        evaluation, (run, *others) = record.evaluation, record.runs
        if run.id in setups and not others:
            on = {"work": Workload.of(run.spec.recipe), "setup": setups[run.id]}
            sentences, beam = evaluation.corpus.pairs[evaluation.split], evaluation.spec.decoding.beam
            decoding = partial(Speeds.decoding_seconds, **on, sentences=sentences, beam=beam)
            found.append(Observation("decoding", evaluation.seconds, decoding))
    return found


def fit(device: str, seen: Sequence[Observation], **fixed: Any) -> Speeds:
    guess = np.log(list(FIRST_GUESS[device].values()))

    def speeds(logarithms: np.ndarray) -> Speeds:
        values = dict(zip(FIRST_GUESS[device], np.exp(logarithms), strict=True))
        return Speeds(layer_seconds={family: values.pop(family) for family in get_args(Family)}, **values, **fixed)

    def errors(logarithms: np.ndarray) -> list[float]:
        trial = speeds(logarithms)
        return [*(math.log(one.predict(trial) / one.seconds) for one in seen), *(PULL * (logarithms - guess))]

    highest = [math.log(MOST_THREAD_EXPONENT) if name == "thread_exponent" else np.inf for name in FIRST_GUESS[device]]
    best = least_squares(errors, guess, bounds=(-np.inf, highest), loss="soft_l1", f_scale=0.3).x
    fitted = Speeds.model_validate(rounded(speeds(best).model_dump()))
    print(f"{device}: {fitted.source}")
    for kind in dict.fromkeys(one.kind for one in seen):
        ratios = np.array([one.predict(fitted) / one.seconds for one in seen if one.kind == kind])
        within = int((abs(np.log2(ratios)) <= 1).sum())
        print(f"  {kind}: {within} of {len(ratios)} within 2x; fit / measured {ratios.min():.2f} to {ratios.max():.2f}")
    return fitted


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in value.items()}
    return float(f"{value:.3g}") if isinstance(value, float) else value


def fit_to_runs(device: str, records: Sequence[ResultRecord], runs: Sequence[RunResult]) -> Speeds:
    names = sorted({run.provenance[-1].hardware.partition(" (")[0] for run in runs})
    source = f"{len(runs)} recorded runs on {' and '.join(names)}"
    start = max(0.0, float(np.median([beyond_steady_speed(run) for run in runs]))) if device == "gpu" else 0.0
    seen = observations(records, runs) + (rnn_observations() if device == "cpu" else [])
    return fit(device, seen, source=source, start_seconds=start)


def rnn_observations() -> list[Observation]:
    seen = []
    for feeding, rate, validation, decoding in RNN_ON_A_CPU:
        work = Workload.of(load_recipe("luong", RNN_SIZE | {"model.input_feeding": feeding}))
        on = {"work": work, "setup": Setup(precision="fp32")}
        seen += [
            Observation("batch", work.batch_tokens / rate, partial(Speeds.batch_seconds, **on)),
            Observation("validation", validation, partial(Speeds.validation_seconds, **on, sentences=1000, beam=1)),
            Observation("decoding", decoding, partial(Speeds.decoding_seconds, **on, sentences=1000, beam=5)),
        ]
    return seen


def beyond_steady_speed(run: RunResult) -> float:
    tokens = run.updates * run.spec.recipe.train.accumulation * Workload.of(run.spec.recipe, run.size).batch_tokens
    return run.seconds - run.validation_seconds - tokens / run.tokens_per_second


def fit_to_benchmark() -> Speeds:
    seen = []
    for name, (tokens, rate) in ON_AN_H100.items():
        work = Workload.of(load_recipe(shipped_folder("recipes") / f"{name}.toml", {"train.batch_tokens": tokens}))
        predict = partial(Speeds.batch_seconds, work=work, setup=Setup(gpu=True))
        seen.append(Observation("batch", work.batch_tokens / rate, predict))
    return fit("gpu", seen, source="three small models on an H100, with a guess at the rest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without", nargs="*", default=CROWDED, help="the start of hardware names to leave out")
    crowded = tuple(parser.parse_args().without)
    records = list(read_records(shipped_record_folders()).values())
    runs = list({run.id: run for record in records for run in record.runs}.values())
    timed = [run for run in runs if measured.is_timed(run) and not run.provenance[-1].hardware.startswith(crowded)]
    on_gpu = [run for run in timed if Setup.of(run).gpu]
    result = Measurements(
        cpu=fit_to_runs("cpu", records, [run for run in timed if not Setup.of(run).gpu]),
        gpu=fit_to_runs("gpu", records, on_gpu) if on_gpu else fit_to_benchmark(),
        stops=[Stop.of(run) for run in runs if measured.has_stopped_early(run)],
    )
    measured.SHIPPED_FILE.write_text(result.model_dump_json(indent=1, exclude_defaults=True) + "\n")


if __name__ == "__main__":
    main()
