"""What a run must remember to go on exactly where it stopped, and the file that holds it."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from lowres.core.messages import note
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.version import FORMAT_VERSION
from lowres.store.run_records import Provenance, Validation, best_validation
from lowres.store.runs import RunFolder
from lowres.store.workspace import atomic_file, check_format

Weights = dict[str, Tensor]


class History(BaseModel):
    """A run's counters."""

    update: int = 0
    curve: list[Validation] = []
    provenance: list[Provenance] = []
    subwords_sha256: str = ""
    nll_since_validation: float = 0.0
    tokens_since_validation: int = 0
    seconds: float = 0.0
    validation_seconds: float = 0.0
    timed_tokens: int = 0
    timed_seconds: float = 0.0

    def best(self, metric: MetricInfo) -> Validation:
        return best_validation(self.curve, metric)


@dataclass
class Checkpoint:
    history: History = field(default_factory=History)
    best_weights: Weights = field(default_factory=dict)
    states: dict[str, Any] = field(default_factory=dict)  # of the network, average, optimizer, schedule and stream

    def write(self, path: Path) -> None:
        content = {"format": FORMAT_VERSION, **vars(self), "history": self.history.model_dump()}
        with atomic_file(path, [RunFolder(path.parent).subwords]) as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # torch reports a failed write as its own error
                raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """The stored checkpoint. If there is none or it is damaged, the empty one of a run that has not begun."""
        if not path.exists():
            return cls()
        if not _is_intact(path):
            note(f"{path} is damaged, so the run starts from update 0")
            return cls()
        content = torch.load(path, map_location="cpu", weights_only=True)
        check_format(path, content["format"])
        return cls(History.model_validate(content["history"]), content["best_weights"], content["states"])


def _is_intact(path: Path) -> bool:
    """torch writes a zip file with checksums, but does not test them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError):
        return False


def copy_weights(network: nn.Module) -> Weights:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in network.state_dict().items()}


def weights_sha256(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in network.parameters():
        digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
