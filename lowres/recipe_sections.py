"""The sections of a recipe: every setting that decides what training computes.

A default never changes, because run ids leave defaults out. A new setting's default gives the earlier behavior,
and better values go into the files in recipes/.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lowres.settings import Settings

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
