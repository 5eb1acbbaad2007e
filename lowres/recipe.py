"""Recipes: every setting that decides what training computes.

A default never changes, because run ids leave defaults out. A new setting's default gives the earlier behavior,
and better values go into the files in recipes/.
"""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, model_validator

from lowres.errors import InputError, did_you_mean
from lowres.settings import Settings, find_toml, flatten, read_toml, validate

# Strict, so that `true` is not taken for 1.
Rate = Annotated[float, Field(ge=0, lt=1, strict=True)]
Amount = Annotated[float, Field(ge=0, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]
CountOrZero = Annotated[int, Field(ge=0, strict=True)]
Layers = Annotated[int, Field(gt=0, le=100, strict=True)]
Width = Annotated[int, Field(gt=0, le=65_536, strict=True)]

MAX_TOKENS = 1024  # the longest sentence, in subwords with its end marker, that any model reads or writes


class SubwordSettings(Settings):
    kind: Literal["bpe", "unigram", "char", "word"] = "bpe"
    """How text is cut. One vocabulary serves both languages."""
    size: Annotated[int, Field(gt=4, le=1_000_000, strict=True)] = 4000
    """Entries in the vocabulary, at most; all kinds but `word` spend 256 of them on bytes."""


class NetworkSettings(Settings):
    encoder_layers: Layers = 6
    """Layers of the encoder. `model.layers` sets both stacks."""
    decoder_layers: Layers = 6
    """Layers of the decoder."""
    width: Width = 512
    """Size of the embeddings, and of a Transformer's states."""
    tied_embeddings: Literal["all", "decoder", "none"] = "all"
    """One matrix for source, target and output; for target and output; or three."""


class TransformerSettings(NetworkSettings):
    kind: Literal["transformer"] = "transformer"
    """The network."""
    feedforward: Width = 2048
    """Inner size of the feed-forward blocks."""
    heads: Count = 8
    """Attention heads; must divide the width."""
    norm_position: Literal["pre", "post"] = "post"
    """Layer normalization before each block (plus once after each stack), or after each residual sum."""
    distance_bias: bool = False
    """Self-attention scores fall linearly with distance, at a slope from 1 in the first head to 0 in the last."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.width % 2 or self.width < 4:
            raise ValueError(f"width ({self.width}) must be even and at least 4, for the position encoding")
        return self


class RNNSettings(NetworkSettings):
    kind: Literal["rnn"] = "rnn"
    """The network."""
    encoder_layers: Layers = 2
    """Layers of the encoder. `model.layers` sets both stacks."""
    decoder_layers: Layers = 2
    """Layers of the decoder."""
    hidden: Width = 512
    """Size of the recurrent state; each direction of a bidirectional layer has half."""
    cell: Literal["lstm", "gru"] = "lstm"
    """The recurrent cell."""
    bidirectional: bool = True
    """The encoder reads in both directions."""
    reverse_source: bool = False
    """The encoder reads the source backward."""
    residual: bool = False
    """Layers above the first add their input to their output. LayerDrop needs this."""
    layer_norm: bool = False
    """Normalize the gates' input and state projections, and the output layer's input."""
    attention: Literal["none", "dot", "general", "additive", "location"] = "general"
    """The attention score."""
    window: Literal["global", "local-m", "local-p"] = "global"
    """Attend to the whole source, around the target position, or around a predicted position."""
    window_radius: Count = 10
    """Source positions on each side of a local window's center."""
    arrangement: Literal["luong", "bahdanau"] = "luong"
    """Attend from the new state, or from the previous state with the context fed into the recurrence."""
    input_feeding: bool = False
    """Luong's arrangement feeds each step's output into the next step."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bidirectional and self.hidden % 2:
            raise ValueError(f"hidden ({self.hidden}) must be even in a bidirectional encoder")
        return self


class Regularization(Settings):
    dropout: Rate = 0.0
    """On embeddings and on each block's or layer's output. An RNN draws one mask per sentence."""
    attention_dropout: Rate = 0.0
    """On attention weights."""
    activation_dropout: Rate = 0.0
    """Inside a Transformer's feed-forward blocks, after the ReLU."""
    embedding_dropout: Rate = 0.0
    """On an RNN's embeddings, on top of `dropout`; one mask per sentence."""
    hidden_dropout: Rate = 0.0
    """On the state that an RNN passes from step to step; one mask per sentence."""
    encoder_layerdrop: Rate = 0.0
    """Chance that a batch skips an encoder layer. An RNN never skips its first."""
    decoder_layerdrop: Rate = 0.0
    """The same for the decoder."""
    source_word_dropout: Rate = 0.0
    """Chance that a source token's embedding is zeroed, without rescaling. Markers are kept."""
    target_word_dropout: Rate = 0.0
    """The same for the decoder's inputs; labels never change."""
    label_smoothing: Rate = 0.0
    """Probability spread evenly over the vocabulary, as in torch's cross-entropy."""
    subword_dropout: Rate = 0.0
    """BPE-dropout: chance that a merge is skipped, drawn anew each epoch."""


class TrainSettings(Settings):
    max_updates: Count = 20_000
    """Training ends here at the latest."""
    batch_tokens: Count = 4096
    """Real target tokens in a batch, at most; a longer sentence is a batch of its own."""
    accumulation: Count = 1
    """Batches in an update."""
    max_length: Annotated[int, Field(gt=1, le=MAX_TOKENS, strict=True)] = 256
    """Training pairs with more subwords on a side, the end marker included, are left out, with a warning."""
    learning_rate: Annotated[float, Field(gt=0, strict=True)] = 5e-4
    """AdamW's peak rate."""
    schedule: Literal["inverse_sqrt", "linear", "cosine", "constant"] = "inverse_sqrt"
    """The rate after warm-up; `linear` and `cosine` fall to zero at `max_updates`."""
    warmup_updates: CountOrZero = 4000
    """The rate rises linearly over these."""
    adam_beta2: Rate = 0.98
    """Decay of Adam's second moment; the first has 0.9."""
    weight_decay: Amount = 0.0
    """Decoupled, on matrices only."""
    clip_norm: Amount = 0.0
    """Largest gradient norm; 0 for no clipping."""
    validate_every: Count = 500
    """Updates between validations. The last update is always validated."""
    validation_sentences: CountOrZero = 1000
    """Validate on this many evenly spaced sentences; 0 for all."""
    validation_beam: Annotated[int, Field(gt=0, le=100, strict=True)] = 1
    """Beam width in validation."""
    validation_metric: Literal["bleu", "chrf", "loss"] = "bleu"
    """Picks the best checkpoint and drives early stopping."""
    patience: CountOrZero = 0
    """Stop after this many updates past warm-up without a better score; 0 for never."""
    checkpoint_every: Count = 200
    """Updates between resume checkpoints. It changes no result, so it is not part of the run id."""


NETWORKS: dict[str, type[NetworkSettings]] = {"transformer": TransformerSettings, "rnn": RNNSettings}
SHORTHANDS = {"model.layers": ("model.encoder_layers", "model.decoder_layers")}


class Recipe(Settings):
    """Subwords, network, regularization and training. Build one with `load_recipe`."""

    subwords: SubwordSettings = SubwordSettings()
    model: TransformerSettings | RNNSettings = Field(default=TransformerSettings(), discriminator="kind")
    regularization: Regularization = Regularization()
    train: TrainSettings = TrainSettings()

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
            for key in ("regularization.attention_dropout", "model.window", "model.arrangement", "model.input_feeding"):
                ignored[key] = "model.attention is none"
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
    nested: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        if key not in known:
            raise InputError(prefix + _explain_unknown(key, kind, known))
        section, name = key.split(".")
        nested.setdefault(section, {})[name] = value
    return validate(Recipe, nested, origin)


def _explain_unknown(key: str, kind: str, known: list[str]) -> str:
    for other in NETWORKS:
        if key in recipe_keys(other):
            return f"{key} would be ignored: it belongs to model.kind = {other}, not {kind}"
    same_name = [candidate for candidate in known if candidate.endswith("." + key.rpartition(".")[2])]
    hint = f"; did you mean {same_name[0]}?" if len(same_name) == 1 else did_you_mean(key, [*known, "extends"])
    return f"unknown setting {key}{hint}"
