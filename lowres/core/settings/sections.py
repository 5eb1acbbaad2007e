"""The sections of a recipe: every setting that decides what training computes.

A new setting also gets a line in first_values.py, which run ids are hashed against.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lowres.core.settings.loading import Settings

# Strict, so that `true` is not taken for 1.
Rate = Annotated[float, Field(ge=0, lt=1, strict=True)]
Amount = Annotated[float, Field(ge=0, le=10**12, strict=True)]
Positive = Annotated[float, Field(gt=0, le=10**12, strict=True)]
Count = Annotated[int, Field(gt=0, le=10**9, strict=True)]
CountOrZero = Annotated[int, Field(ge=0, le=10**9, strict=True)]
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
    fixnorm: bool = False
    """FixNorm: every embedding and every row of the output matrix has length 1."""
    lexical_shortcut: bool = False
    """The aligning heads' weighted sum of source embeddings is projected and added before the output layer."""
    gender_tags: bool = False
    """A source word may carry the gender of its German translation, as in `doctor|F`. Training needs a tagger."""


class TransformerSettings(NetworkSettings):
    kind: Literal["transformer"] = "transformer"
    """The network."""
    feedforward: Width = 2048
    """Inner size of the feed-forward blocks."""
    heads: Count = 8
    """Attention heads; must divide the width."""
    norm_position: Literal["pre", "post"] = "post"
    """Normalize before each block (plus once after each stack), or after each residual sum."""
    norm: Literal["layer", "rms", "scale"] = "layer"
    """LayerNorm, RMSNorm, or ScaleNorm with its one gain."""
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
    revision: Annotated[int, Field(ge=1, le=2, strict=True)] = 2
    """Earlier runs have 1, in which the decoder's projected start and local-p's position can saturate."""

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
    word_dropout_form: Literal["zero", "unknown"] = "zero"
    """A dropped token's embedding becomes zero, or that of `<unk>`."""
    label_smoothing: Rate = 0.0
    """Probability spread evenly over the vocabulary, as in torch's cross-entropy."""
    subword_dropout: Rate = 0.0
    """BPE-dropout: chance that a merge is skipped, drawn anew each epoch."""
    word_swap: Rate = 0.0
    """Chance that an uncommon word and its aligned translation are replaced by two others, drawn anew each epoch."""
    word_copy: Rate = 0.0
    """Chance that both become one made-up word instead, which teaches a model to copy the words that it never saw."""
    concatenation: Rate = 0.0
    """Chance that another pair is appended to a pair, again and again up to 256 subwords; drawn anew each epoch."""
    guided_alignment: Amount = 0.0
    """Weight of the cross-entropy between the aligning heads and a word aligner fitted on the training pairs."""
    rdrop: Amount = 0.0
    """R-Drop's alpha: the weight of the divergence between two noisy passes over each batch."""
    simcut: Amount = 0.0
    """SimCut's alpha: the weight of the divergence from a pass over each batch to one with tokens cut."""
    simcut_rate: Rate = 0.05
    """Chance that SimCut zeroes a token's embedding, on either side."""


class TrainSettings(Settings):
    max_updates: Count = 20_000
    """Training ends here at the latest."""
    batch_tokens: Count = 4096
    """Real target tokens in a batch, at most; a longer sentence is a batch of its own."""
    accumulation: Annotated[Count, Field(le=10_000)] = 1
    """Batches in an update."""
    max_length: Annotated[int, Field(ge=0, le=MAX_TOKENS, strict=True)] = 0
    """Leave out pairs with more subwords on a side, the end marker included; 0 for those of over 1,020 characters."""
    output_ratio: Annotated[int, Field(ge=0, le=MAX_TOKENS, strict=True)] = 0
    """A translation has at most this many subwords for each of its source's, plus 10; 0 follows the corpus."""
    both_directions_share: Rate = 0.0
    """For this first share of `max_updates`, each pair is reversed with probability one half."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon takes the hidden matrices, and leaves embeddings, gains and biases to AdamW."""
    learning_rate: Positive = 5e-4
    """AdamW's peak rate."""
    muon_learning_rate: Positive = 5e-3
    """Muon's peak rate. Its updates are scaled to the size of AdamW's."""
    schedule: Literal["inverse_sqrt", "linear", "cosine", "constant", "wsd"] = "inverse_sqrt"
    """The rate after warm-up; `linear`, `cosine` and `wsd` (stable, then linear) fall to zero at `max_updates`."""
    decay_share: Annotated[Positive, Field(le=1)] = 0.2
    """The last share of `max_updates`, over which `wsd` falls."""
    warmup_updates: CountOrZero = 4000
    """The rate rises linearly over these."""
    adam_beta2: Rate = 0.98
    """Decay of Adam's second moment; the first has 0.9."""
    weight_decay: Amount = 0.0
    """Decoupled, on matrices only."""
    clip_norm: Amount = 0.0
    """Largest gradient norm; 0 for no clipping."""
    ema_decay: Rate = 0.0
    """Validate and keep an exponential moving average of the weights, with this decay per update; 0 for none."""
    average_last: Annotated[Count, Field(le=100)] = 1
    """Validate and keep the mean of the weights at this many of the latest validations."""
    validate_every: Count = 500
    """Updates between validations. The last update is always validated."""
    validation_sentences: CountOrZero = 1000
    """Validate on this many evenly spaced sentences; 0 for all."""
    validation_beam: Annotated[int, Field(gt=0, le=100, strict=True)] = 1
    """Beam width in validation."""
    validation_metric: str = "bleu"
    """Picks the best checkpoint and drives early stopping: `loss`, a shipped metric or a plug-in's."""
    patience: CountOrZero = 0
    """Stop after this many updates past warm-up and both directions without a better score; 0 for never."""
    checkpoint_every: Count = 200
    """Updates between resume checkpoints; on a GPU they are at least a minute apart. It is not part of the run id."""

    @property
    def averages_weights(self) -> bool:
        return self.ema_decay > 0 or self.average_last > 1

    @property
    def both_directions_updates(self) -> int:
        return min(round(self.both_directions_share * self.max_updates), self.max_updates - 1)


class TransferSettings(Settings):
    helpers: str = ""
    """Other corpora to train on at the same time, each CORPUS[:SIZE[:DIRECTION]], between commas."""
    temperature: Annotated[Positive, Field(ge=0.01)] = 1.0
    """A corpus with n pairs is sampled in proportion to n ** (1 / temperature)."""
    parent: str = ""
    """Start from the weights of this finished run."""
    parent_corpus: str = ""
    """Or first train this same recipe on CORPUS[:SIZE[:DIRECTION]], and start from that run."""
    back_translation: CountOrZero = 0
    """Also train on this many of the corpus's monolingual sentences at most, with sources from a reverse model."""
    reverse_settings: str = ""
    """That model has this same recipe, but for these changes: KEY=VALUE, between commas."""

    @property
    def uses_outside_text(self) -> bool:
        return bool(self.helpers or self.parent or self.parent_corpus or self.back_translation)

    @field_validator("helpers", "reverse_settings", mode="before")
    @classmethod
    def _list_or_text(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("reverse_settings")
    @classmethod
    def _in_one_spelling(cls, value: str) -> str:
        parts = sorted(filter(None, ("".join(part.split()) for part in value.split(","))))
        keys = [part.partition("=")[0] for part in parts]
        for key, part in zip(keys, parts, strict=True):
            if key in ("", part):
                raise ValueError(f"{part!r} is not of the form KEY=VALUE, such as train.max_updates=800")
            if keys.count(key) > 1:
                raise ValueError(f"{key} is set twice")
        return ", ".join(parts)

    @field_validator("helpers", "parent_corpus")
    @classmethod
    def _corpus_parts(cls, value: str, info: ValidationInfo) -> str:
        parts = [part.strip() for part in value.split(",") if part.strip()]
        for index, part in enumerate(parts):
            if not re.fullmatch(r"[^:\s]+(:[^:\s]+){0,2}", part) or part.partition(":")[0].isdigit():
                raise ValueError(f"{part!r} is not of the form CORPUS[:SIZE[:DIRECTION]], such as iwslt14:20k:de-en")
            if part in parts[:index]:
                raise ValueError(f"{part} is listed twice")
        if len(parts) > 1 and info.field_name == "parent_corpus":
            raise ValueError("a run has one parent, so name one corpus")
        return ", ".join(parts)
