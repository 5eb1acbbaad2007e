"""Sweeps for the study tests, and a stand-in for training whose scores are a known function of the recipe."""

import sys
import time
import types
from dataclasses import dataclass, field

import pytest
import tomli_w

from lowres.core.errors import RunPruned
from lowres.metrics.catalog import deciding_metric
from lowres.store.run_records import Provenance, RunProgress, RunResult, Validation
from lowres.store.runs import run_folder

DROPOUT = "regularization.dropout"
SMOOTHING = "regularization.label_smoothing"
RATE = {"low": 0.0, "high": 0.5, "step": 0.1}
SMALLEST = {
    "subwords.size": 300,
    "model.layers": 1,
    "model.width": 8,
    "model.feedforward": 8,
    "model.heads": 1,
    "train.batch_tokens": 64,
    "train.max_updates": 6,
    "train.warmup_updates": 2,
    "train.validate_every": 2,
    "train.checkpoint_every": 2,
    "train.validation_sentences": 2,
}


def peak_at_dropout_03(spec):
    rates = spec.recipe.regularization
    return 30 - 40 * abs(rates.dropout - 0.3) - 10 * abs(rates.label_smoothing - 0.1)


@dataclass
class FakeTraining:
    """Keeps a run's records as real training does. `score(spec)` is the final BLEU; the curve rises evenly to it."""

    score: object = peak_at_dropout_03
    before_validation: object = lambda spec, update: None
    scores: object = lambda spec, update: {}
    """Replaces any of a validation's figures."""
    trained: list = field(default_factory=list)
    """(run, update) of every validation."""

    def fit(self, workspace, info, subset, runtime, should_prune, stop, transfer):
        folder, train = run_folder(workspace, info.id), info.spec.recipe.train
        info.write(folder.info)
        start = folder.read_progress()
        curve = list(start.curve)
        for update in range(start.update + train.validate_every, train.max_updates + 1, train.validate_every):
            self.before_validation(info.spec, update)
            self.trained.append((info.id, update))
            bleu = self.score(info.spec) * update / train.max_updates
            scores = {"bleu": bleu, "chrf": 2 * bleu, "loss": 50 - bleu, "train_loss": 1}
            scores |= {"length_ratio": 1, "distinct_share": 1} | self.scores(info.spec, update)
            curve.append(Validation(update=update, seconds=update, **scores))
            RunProgress(update=update, curve=curve).write(folder.progress)
            if update < train.max_updates and should_prune and should_prune(curve[-1]):
                raise RunPruned
        origin = {"started": "2025-01-01", "versions": {}, "revision": None, "hardware": "", "precision": "fp32"}
        result = RunResult(
            **dict(info),
            updates=train.max_updates,
            best=max(reversed(curve), key=lambda point: point.oriented(deciding_metric(info.spec.recipe))),
            curve=curve,
            weights_sha256="",
            parameters=info.spec.recipe.model.width,
            vocabulary_size=300,
            tokens_per_second=1000,
            seconds=10,
            validation_seconds=1,
            provenance=[Provenance(from_update=start.update, threads=1, processes=1, **origin)],
        )
        for file in (folder.weights, folder.subwords):
            file.write_text(info.id)
        result.write(folder.result)
        return result


@pytest.fixture
def in_process(monkeypatch):
    """The study's one worker is this process."""
    monkeypatch.setattr("lowres.experiments.studies.worker.run_workers", lambda work, _, runtime, *rest: work(runtime))


@pytest.fixture
def training(monkeypatch, in_process):
    fake = FakeTraining()
    monkeypatch.setattr("gc.collect", lambda: 0)  # these two would take most of the time
    monkeypatch.setattr("os.fsync", lambda file: None)
    module = types.ModuleType("lowres.training.fit")
    module.fit = fake.fit
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return fake


@pytest.fixture
def sweep(tmp_path):
    """Write a sweep of `tiny` on 200 generated pairs; keyword arguments are its [study] section."""

    def write(file="search", set=None, corpus="generated", **study):
        defaults = {"sizes": [200], "trials": 6, "finalists": 0, "space": {DROPOUT: RATE, SMOOTHING: RATE}}
        study = {key: value for key, value in (defaults | study).items() if value is not None}
        base = {"train.max_updates": 500, "train.validate_every": 100, "model.heads": 2}
        path = tmp_path / f"{file}.toml"
        path.write_text(tomli_w.dumps({"corpus": corpus, "recipe": "tiny", "set": base | (set or {}), "study": study}))
        return path

    return write


def outline(study):
    return [(trial["params"], trial["state"], trial["value"], trial["updates"]) for trial in study["trials"]]


def states(study):
    return [trial["state"] for trial in study["trials"]]


def raising(error, when):
    def before_validation(spec, update):
        if when(spec, update):
            raise error

    return before_validation


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value
