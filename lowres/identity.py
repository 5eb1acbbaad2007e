"""What identifies a run and an evaluation. Ids hash resolved settings and data, never names, paths or commits."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from lowres.recipe import Recipe
from lowres.recipe_sections import Amount
from lowres.settings import Settings, flatten
from lowres.version import NUMERICS_VERSION

ID_LENGTH = 16
# The first changes no result. The others are names, which `helper_digest` and `parent` resolve.
NOT_HASHED = ("train.checkpoint_every", "transfer.helpers", "transfer.parent", "transfer.parent_corpus")


def digest_of(value: Any) -> str:
    """SHA-256 of a JSON value's canonical form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def digest_of_pairs(pairs: Iterable[tuple[str, str]]) -> str:
    """SHA-256 of sentence pairs in order. A sentence never holds a line feed, so one can end each."""
    digest = hashlib.sha256()
    for source, target in pairs:
        digest.update(f"{source}\n{target}\n".encode())
    return digest.hexdigest()


class RunSpec(Settings):
    """Everything that decides a run's result."""

    recipe: Recipe
    train_digest: str
    valid_digest: str
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    bleu_tokenizer: str = "13a"
    """It decides validation BLEU, and so the best checkpoint."""
    helper_digest: str = ""
    """Of the helper corpora's pairs as trained on, and of the languages that decide their tags."""
    parent: str = ""
    """The id of the run whose weights this one starts from."""
    numerics: int = NUMERICS_VERSION

    @property
    def id(self) -> str:
        # Defaults are left out, so that adding a setting keeps every earlier id.
        values = flatten(self.model_dump(exclude_defaults=True))
        for key in NOT_HASHED:
            values.pop(f"recipe.{key}", None)
        return digest_of(values | {"recipe.model.kind": self.recipe.model.kind, "numerics": self.numerics})[:ID_LENGTH]


class Decoding(Settings):
    """How a trained model is searched. It is not part of a run id, so changing it never retrains."""

    beam: Annotated[int, Field(gt=0, le=100)] = 5
    """Hypotheses kept at each step."""
    length_penalty: Annotated[Amount, Field(le=10)] = 1.0
    """Exponent of the length that a finished hypothesis's log-probability is divided by."""
    length_form: Literal["plain", "gnmt"] = "plain"
    """That length: L, or GNMT's (5 + L) / 6. L counts the end marker."""
    coverage_penalty: Annotated[Amount, Field(le=10)] = 0.0
    """Weight of GNMT's penalty for source tokens that got less than one unit of attention."""
    replace_unknown: bool = False
    """Replace each unknown word by the most attended source word. Needs a word vocabulary."""


class EvaluationSpec(Settings):
    """Everything that decides the scores of a run, or of an ensemble, on one split."""

    runs: tuple[str, ...]
    split_digest: str
    decoding: Decoding = Decoding()
    bleu_tokenizer: str = "13a"
    language: str | None = None
    """What a multilingual run was asked to write, if not its main pair's target language."""

    @property
    def id(self) -> str:
        return digest_of(flatten(self.model_dump(exclude_defaults=True)) | {"runs": sorted(self.runs)})[:ID_LENGTH]
