"""How long a run will take, from the speed of the runs that a workspace has finished. No torch here."""

import math
from contextlib import suppress

from lowres.core.errors import InputError
from lowres.core.messages import counted
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import TransformerSettings
from lowres.store.runs import RunResult, run_folder, run_ids
from lowres.store.workspace import Workspace

ASSUMED_GFLOPS = 50
ASSUMED_TOKENS_PER_PAIR = 25
CHARACTER_VOCABULARY = 400
RUNS_CONSULTED = 100
OVERHEAD_PER_BATCH = (
    2e9  # what a CPU core could multiply while it starts a batch's kernels; most of a tiny model's time
)


class Estimator:
    """Reads the workspace once, for any number of estimates.

    It scales the speed of the most similar finished run by the models' arithmetic, and leaves out decoding. On a GPU,
    where a larger model costs little more, it overestimates a large model from a small one.
    """

    def __init__(self, workspace: Workspace) -> None:
        finished = []
        for run_id in reversed(run_ids(workspace)[-RUNS_CONSULTED:]):
            with suppress(InputError):  # one unreadable run must not hide the others
                if (result := run_folder(workspace, run_id).read_result()) and result.tokens_per_second > 0:
                    finished.append(result)
        # Speeds of other devices or thread counts would make the estimates of one table disagree with each other.
        self._finished = [result for result in finished if _setup(result) == _setup(finished[0])]

    @property
    def basis(self) -> str:
        """What the estimates rest on, to print beside them."""
        if self._finished:
            return f"at the speed of this workspace's finished runs on {_setup(self._finished[0])}"
        return f"assuming {ASSUMED_GFLOPS} GFLOP/s, about one CPU core, since no run has finished in this workspace"

    def seconds(self, recipe: Recipe, pairs: int | None) -> float:
        """To train for all of `train.max_updates`, and a `parent_corpus` likewise. `pairs` is None where unknown."""
        batches = recipe.train.max_updates * recipe.train.accumulation * (2 if recipe.transfer.parent_corpus else 1)
        operations = batches * _operations_per_batch(recipe, pairs)
        if not self._finished:
            return operations / (ASSUMED_GFLOPS * 1e9)
        nearest = min(self._finished, key=lambda result: _distance(result.spec.recipe, recipe))
        return operations / _operations_per_second(nearest)


def _setup(result: RunResult) -> str:
    last = result.provenance[-1]
    processes = f"{last.processes} processes of " if last.processes > 1 else ""
    return f"{last.hardware}, {processes}{counted(last.threads, 'thread')}, {last.precision}"


def _tokens_per_batch(recipe: Recipe, pairs: int | None) -> int:
    return min(recipe.train.batch_tokens, pairs * ASSUMED_TOKENS_PER_PAIR) if pairs else recipe.train.batch_tokens


def _operations_per_batch(recipe: Recipe, pairs: int | None) -> float:
    return _tokens_per_batch(recipe, pairs) * _operations_per_token(recipe) + OVERHEAD_PER_BATCH


def _operations_per_second(result: RunResult) -> float:
    recipe, training_share = result.spec.recipe, 1 - result.validation_seconds / result.seconds
    batches_per_second = result.tokens_per_second * training_share / _tokens_per_batch(recipe, result.size)
    return batches_per_second * _operations_per_batch(recipe, result.size)


def _distance(first: Recipe, second: Recipe) -> tuple[bool, float]:
    """Efficiency depends on the kind of network and on its size, so the most similar run predicts best."""
    ratio = _operations_per_token(first) / _operations_per_token(second)
    return first.model.kind != second.model.kind, abs(math.log(ratio))


def _operations_per_token(recipe: Recipe) -> float:
    """Six per weight that a target token and its source token pass through: two forward and four backward."""
    model, regularization = recipe.model, recipe.regularization
    if isinstance(model, TransformerSettings):
        encoder_layer = 4 * model.width**2 + 2 * model.width * model.feedforward
        decoder_layer = encoder_layer + 4 * model.width**2
    else:
        gates = 4 if model.cell == "lstm" else 3
        encoder_layer = decoder_layer = gates * model.hidden * (model.width + model.hidden)
    vocabulary = CHARACTER_VOCABULARY if recipe.subwords.kind == "char" else recipe.subwords.size
    passes = 2 if regularization.rdrop or regularization.simcut else 1
    weights = (
        encoder_layer * model.encoder_layers * (1 - regularization.encoder_layerdrop)
        + decoder_layer * model.decoder_layers * (1 - regularization.decoder_layerdrop)
        + model.width * vocabulary
    )
    return 6 * passes * weights
