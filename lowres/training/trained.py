"""Loading a finished run's model, and making sure that it is the one that was trained."""

import json
from contextlib import suppress
from typing import NamedTuple

import safetensors.torch
import torch

from lowres.data.batching.subwords import Subwords
from lowres.models.build import build_network
from lowres.models.network import Network
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder, check_model, damaged_model
from lowres.store.workspace import write_bytes
from lowres.training.checkpoint import weights_sha256
from lowres.training.hardware import is_out_of_memory


class Trained(NamedTuple):
    result: RunResult
    """Always with a `model_digest`."""
    subwords: Subwords
    network: Network


def load_trained(run: RunFolder) -> Trained:
    """Raises Damaged. A workspace's run from before models had digests gains one, if nothing speaks against it."""
    result = RunResult.read(run.result)
    digest = check_model(run, result)
    with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's random numbers
        network = build_network(result.spec.recipe, result.vocabulary_size)
    try:
        subwords = Subwords(run.subwords.read_bytes())
        network.load_state_dict(safetensors.torch.load_file(run.weights))
    except (safetensors.SafetensorError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise damaged_model(run) from error
    if not result.model_digest:
        if subwords.size != result.vocabulary_size or not _could_be_trained(network, result):
            raise damaged_model(run)
        gained = {"model_digest": digest, "digest_added_later": True}
        result = result.model_copy(update=gained)
        if run.is_in_workspace:  # an exported folder is the user's
            with suppress(OSError):  # a workspace may be read-only
                stored = json.loads(run.result.read_bytes()) | gained
                write_bytes(run.result, json.dumps(stored, indent=1, ensure_ascii=False).encode() + b"\n")
    return Trained(result, subwords, network)


def _could_be_trained(network: Network, result: RunResult) -> bool:
    """Exact where the best weights are the last. Otherwise it finds the zeros that an unfinished copy leaves."""
    if result.best.update == result.updates and not result.spec.recipe.train.averages_weights:
        return weights_sha256(network) == result.weights_sha256
    matrices = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    return all(matrix.isfinite().all() and 2 * matrix.count_nonzero() > matrix.numel() for matrix in matrices)
