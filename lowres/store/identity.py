"""What identifies a run and an evaluation. Ids hash resolved settings and data, never names, paths or commits."""

import hashlib
import json
import operator
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from lowres.core.settings.first_values import FIRST_DECODING, first_recipe_values
from lowres.core.settings.loading import Settings
from lowres.core.settings.recipe import Recipe, StoredRecipe
from lowres.core.settings.sections import Amount
from lowres.core.version import NUMERICS_VERSION

ID_LENGTH = 16
# The first changes no result. The others are names, which `helper_digest` and `parent` resolve.
NOT_HASHED = ("train.checkpoint_every", "transfer.helpers", "transfer.parent", "transfer.parent_corpus")
_FIRST_OF_RUN = {"bleu_tokenizer": "13a", "helper_digest": "", "parent": "", "scoring": ""}
_FIRST_OF_EVALUATION = {"bleu_tokenizer": "13a", "language": None}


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

    recipe: Annotated[StoredRecipe, AfterValidator(Recipe.without_idle_plugins)]
    """The id covers the settings and the source of each plug-in that is on."""
    train_digest: str
    valid_digest: str
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    bleu_tokenizer: str = "13a"
    """It decides validation BLEU, and so the best checkpoint."""
    helper_digest: str = ""
    """Of the helper corpora's pairs as trained on, and of the languages that decide their tags."""
    monolingual_digest: str = Field(default="", exclude_if=operator.not_)
    """Of the text that the sentences for back-translation are taken from, and of how they are chosen."""
    parent: str = ""
    """The id of the run whose weights this one starts from."""
    scoring: str = ""
    """How the validation metric departs from that of sacrebleu, which can change the best checkpoint."""
    adopted: str = Field(default="", exclude_if=operator.not_)
    """The model's digest, if a user's own Trainer made it. The rest then does not decide the result."""
    numerics: int = NUMERICS_VERSION

    @property
    def id(self) -> str:
        settings = {key: value for key, value in self.recipe.flat().items() if key not in NOT_HASHED}
        recipe = _departures(settings, first_recipe_values(self.recipe.model.kind), "recipe.")
        others = _departures(self.model_dump(exclude={"recipe"}), _FIRST_OF_RUN)
        return digest_of(recipe | others)[:ID_LENGTH]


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
        decoding = _departures(self.decoding.model_dump(), FIRST_DECODING, "decoding.")
        others = _departures(self.model_dump(exclude={"decoding"}), _FIRST_OF_EVALUATION)
        return digest_of(decoding | others | {"runs": sorted(self.runs)})[:ID_LENGTH]


def _departures(values: Mapping[str, Any], first: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """First values are left out of an id, so that adding a setting keeps every earlier one."""
    return {prefix + key: value for key, value in values.items() if key not in first or value != first[key]}
