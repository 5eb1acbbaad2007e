"""The settings that would have no effect beside a recipe's others."""

from lowres.core.settings.sections import (
    Regularization,
    RNNSettings,
    SubwordSettings,
    TrainSettings,
    TransferSettings,
    TransformerSettings,
)


def ignored_settings(
    subwords: SubwordSettings,
    model: TransformerSettings | RNNSettings,
    rates: Regularization,
    train: TrainSettings,
    transfer: TransferSettings,
) -> dict[str, str]:
    """The reason for each, by its dotted key."""
    ignored = {}
    if subwords.kind != "bpe":
        ignored["regularization.subword_dropout"] = "it needs subwords.kind = bpe"
    if subwords.kind == "char":
        ignored["subwords.size"] = "a character vocabulary holds every character"
    if subwords.kind == "word":
        ignored["regularization.word_copy"] = "a word vocabulary cannot spell a made-up word"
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
    if not transfer.back_translation:
        ignored["transfer.reverse_settings"] = "transfer.back_translation is 0"
        if not transfer.helpers:
            ignored["transfer.temperature"] = "transfer.helpers names no corpus"
    if transfer.parent:
        ignored["transfer.parent_corpus"] = "transfer.parent already names the parent"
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
