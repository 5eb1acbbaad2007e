"""A recipe as a whole: which settings go together, and loading and overriding them."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BeforeValidator, Field, model_validator

from lowres.errors import InputError
from lowres.first_values import first_recipe_values
from lowres.recipe_sections import (
    NetworkSettings,
    Regularization,
    RNNSettings,
    SubwordSettings,
    TrainSettings,
    TransferSettings,
    TransformerSettings,
)
from lowres.settings import Settings, find_toml, flatten, read_toml, validate

NETWORKS: dict[str, type[NetworkSettings]] = {"transformer": TransformerSettings, "rnn": RNNSettings}
SHORTHANDS = {"model.layers": ("model.encoder_layers", "model.decoder_layers")}


class Recipe(Settings):
    """Subwords, network, regularization, training and transfer. Build one with `load_recipe`."""

    subwords: SubwordSettings = SubwordSettings()
    model: TransformerSettings | RNNSettings = Field(default=TransformerSettings(), discriminator="kind")
    regularization: Regularization = Regularization()
    train: TrainSettings = TrainSettings()
    transfer: TransferSettings = TransferSettings()

    @model_validator(mode="after")
    def _refuse_ignored_settings(self) -> Self:
        changed = flatten(self.model_dump(exclude_defaults=True))
        for key, reason in self._ignored_settings().items():
            if key in changed:
                raise ValueError(f"{key} would be ignored: {reason}")
        return self

    def _ignored_settings(self) -> dict[str, str]:
        ignored = {}
        if self.subwords.kind != "bpe":
            ignored["regularization.subword_dropout"] = "it needs subwords.kind = bpe"
        if self.subwords.kind == "char":
            ignored["subwords.size"] = "a character vocabulary holds every character"
        rates, train = self.regularization, self.train
        if not (rates.source_word_dropout or rates.target_word_dropout):
            ignored["regularization.word_dropout_form"] = "both word dropout rates are 0"
        if not rates.simcut:
            ignored["regularization.simcut_rate"] = "regularization.simcut is 0"
        if train.optimizer != "muon":
            ignored["train.muon_learning_rate"] = "train.optimizer is not muon"
        if train.schedule != "wsd":
            ignored["train.decay_share"] = "train.schedule is not wsd"
        if train.ema_decay:
            ignored["train.average_last"] = "train.ema_decay already averages the weights"
        if not self.transfer.helpers:
            ignored["transfer.temperature"] = "transfer.helpers names no corpus"
        if self.transfer.parent:
            ignored["transfer.parent_corpus"] = "transfer.parent already names the parent"
        model = self.model
        if isinstance(model, TransformerSettings):
            for name in ("embedding_dropout", "hidden_dropout"):
                ignored[f"regularization.{name}"] = "only an RNN has it; use regularization.dropout"
            return ignored
        ignored["regularization.activation_dropout"] = "an RNN has no feed-forward blocks"
        for stack, layers in (("encoder", model.encoder_layers), ("decoder", model.decoder_layers)):
            if not model.residual or layers == 1:
                ignored[f"regularization.{stack}_layerdrop"] = (
                    f"an RNN can skip layers only with model.residual = true and two or more {stack} layers"
                )
        if model.encoder_layers == model.decoder_layers == 1:
            ignored["model.residual"] = "it joins layers, and each stack has only one"
        if model.window == "global":
            ignored["model.window_radius"] = "model.window is global"
        if model.arrangement == "bahdanau":
            ignored["model.input_feeding"] = "Bahdanau's arrangement feeds the context instead"
        if model.attention == "none":
            keys = ["model.window", "model.arrangement", "model.input_feeding", "model.lexical_shortcut"]
            keys += ["regularization.attention_dropout", "regularization.guided_alignment"]
            ignored |= dict.fromkeys(keys, "model.attention is none")
        return ignored

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted key."""
        return flatten(self.model_dump())

    def override(self, changes: Mapping[str, Any], origin: str | Path | None = None) -> "Recipe":
        """A validated copy with `changes` (dotted or nested keys) applied. `origin` starts any error message."""
        try:
            return _build(_merge(self._stated(), changes), origin)
        except InputError as error:
            message = str(error)
            for short, (first, _) in SHORTHANDS.items():
                if short in (flat := flatten(changes)) and first not in flat:
                    message = message.replace(first, short)
            raise InputError(message) from None

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump())

    def _stated(self) -> dict[str, Any]:
        return flatten(self.model_dump(exclude_unset=True)) | {"model.kind": self.model.kind}


def _with_first_values(stored: Any) -> Any:
    if not isinstance(stored, dict) or (kind := flatten(stored).get("model.kind")) not in NETWORKS:
        return stored
    first = _nested(first_recipe_values(kind))
    return first | {name: first.get(name, {}) | section for name, section in stored.items()}


StoredRecipe = Annotated[Recipe, BeforeValidator(_with_first_values)]
"""A recipe in a record. A setting that was added since it was written had its first value, not today's default."""


def load_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The recipe in a TOML file, or the shipped one of that name, with `overrides` applied."""
    recipe = _load(find_toml(name, "recipes"), ())
    return recipe.override(overrides) if overrides else recipe


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE arguments. A value is read as TOML, or else taken as text, so words need no quotes."""
    overrides = {}
    for argument in arguments:
        key, equals, text = (part.strip() for part in argument.partition("="))
        if not (key and equals):
            raise InputError(f"{argument!r} is not of the form KEY=VALUE, such as regularization.dropout=0.3")
        try:
            overrides[key] = tomllib.loads(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
        if key == "transfer.parent" and not isinstance(overrides[key], str):  # an id may look like a number
            overrides[key] = text
    return overrides


def recipe_keys(kind: str) -> list[str]:
    """Every key that a recipe for this kind of network takes."""
    return [*Recipe.model_validate({"model": {"kind": kind}}).flat(), *SHORTHANDS]


def _load(path: Path, extended_by: tuple[Path, ...]) -> Recipe:
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself")
    values = read_toml(path)
    if not flatten(values):
        raise InputError(f'{path} holds no settings; to start from a shipped recipe, write extends = "small"')
    if "extends" not in values:
        return Recipe().override(values, path)
    try:
        parent = find_toml(str(values.pop("extends")), "recipes", path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    return _load(parent, (*extended_by, path.resolve())).override(values, path)


def _merge(stated: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(changes)
    if flat.get("model.kind", stated["model.kind"]) != stated["model.kind"]:
        shared = {f"model.{name}" for name in NetworkSettings.model_fields}
        stated = {key: value for key, value in stated.items() if key in shared or not key.startswith("model.")}
    if flat.get("subwords.kind") == "char":
        stated = {key: value for key, value in stated.items() if key != "subwords.size"}
    expanded = {key: flat[short] for short, keys in SHORTHANDS.items() if short in flat for key in keys}
    return stated | expanded | {key: value for key, value in flat.items() if key not in SHORTHANDS}


def _build(flat: dict[str, Any], origin: str | Path | None) -> Recipe:
    prefix = f"{origin}: " if origin else ""
    kind = str(flat["model.kind"])
    if kind not in NETWORKS:
        raise InputError(f"{prefix}model.kind is {kind!r} but must be 'transformer' or 'rnn'")
    known = recipe_keys(kind)
    for key in flat:
        if key not in known:
            raise InputError(prefix + _explain_unknown(key, kind, known))
    return validate(Recipe, _nested(flat), origin)


def _nested(flat: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        section, name = key.split(".")
        nested.setdefault(section, {})[name] = value
    return nested


def _explain_unknown(key: str, kind: str, known: list[str]) -> str:
    for other in NETWORKS:
        if key in recipe_keys(other):
            return f"{key} would be ignored: it belongs to model.kind = {other}, not {kind}"
    return f"unknown setting {key}{suggest_key(key, [*known, 'extends'])}"


def suggest_key(wrong: str, known: Iterable[str]) -> str:
    """As `did_you_mean`. A method with a setting for each side is known by its own name too, not taken for another."""
    by_name: dict[str, list[str]] = {}
    for key in known:
        name = key.rpartition(".")[2]
        by_name.setdefault(name, []).append(key)
        if sideless := re.fullmatch("(?:source|target|encoder|decoder)_(.*drop.*)", name):
            by_name.setdefault(sideless[1], []).append(key)
    nearest = difflib.get_close_matches(wrong.rpartition(".")[2], by_name, n=1)
    return f"; did you mean {' or '.join(by_name[nearest[0]])}?" if nearest else ""
