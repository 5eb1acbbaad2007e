"""Each setting's first value: what a run computed before the setting existed, or else its first default.

Ids hash what differs from these, and a stored recipe that lacks a setting had its first value. So a default may
change, but a line here never does. A new setting appends one.
"""

from typing import Any

_RECIPE: dict[str, Any] = {
    "subwords.kind": "bpe",
    "subwords.size": 4000,
    "regularization.dropout": 0.0,
    "regularization.attention_dropout": 0.0,
    "regularization.activation_dropout": 0.0,
    "regularization.embedding_dropout": 0.0,
    "regularization.hidden_dropout": 0.0,
    "regularization.encoder_layerdrop": 0.0,
    "regularization.decoder_layerdrop": 0.0,
    "regularization.source_word_dropout": 0.0,
    "regularization.target_word_dropout": 0.0,
    "regularization.word_dropout_form": "zero",
    "regularization.label_smoothing": 0.0,
    "regularization.subword_dropout": 0.0,
    "regularization.word_swap": 0.0,
    "regularization.guided_alignment": 0.0,
    "regularization.rdrop": 0.0,
    "regularization.simcut": 0.0,
    "regularization.simcut_rate": 0.05,
    "train.max_updates": 20000,
    "train.batch_tokens": 4096,
    "train.accumulation": 1,
    "train.max_length": 256,
    "train.both_directions_share": 0.0,
    "train.optimizer": "adamw",
    "train.learning_rate": 0.0005,
    "train.muon_learning_rate": 0.005,
    "train.schedule": "inverse_sqrt",
    "train.decay_share": 0.2,
    "train.warmup_updates": 4000,
    "train.adam_beta2": 0.98,
    "train.weight_decay": 0.0,
    "train.clip_norm": 0.0,
    "train.ema_decay": 0.0,
    "train.average_last": 1,
    "train.validate_every": 500,
    "train.validation_sentences": 1000,
    "train.validation_beam": 1,
    "train.validation_metric": "bleu",
    "train.patience": 0,
    "train.checkpoint_every": 200,
    "transfer.helpers": "",
    "transfer.temperature": 1.0,
    "transfer.parent": "",
    "transfer.parent_corpus": "",
    "train.output_ratio": 2,
    "regularization.concatenation": 0.0,
    "transfer.back_translation": 0,
    "transfer.reverse_settings": "",
    "regularization.word_copy": 0.0,
}

_NETWORKS: dict[str, dict[str, Any]] = {
    "transformer": {
        "model.encoder_layers": 6,
        "model.decoder_layers": 6,
        "model.width": 512,
        "model.tied_embeddings": "all",
        "model.fixnorm": False,
        "model.lexical_shortcut": False,
        "model.feedforward": 2048,
        "model.heads": 8,
        "model.norm_position": "post",
        "model.norm": "layer",
        "model.distance_bias": False,
        "model.gender_tags": False,
    },
    "rnn": {
        "model.encoder_layers": 2,
        "model.decoder_layers": 2,
        "model.width": 512,
        "model.tied_embeddings": "all",
        "model.fixnorm": False,
        "model.lexical_shortcut": False,
        "model.hidden": 512,
        "model.cell": "lstm",
        "model.bidirectional": True,
        "model.reverse_source": False,
        "model.residual": False,
        "model.layer_norm": False,
        "model.attention": "general",
        "model.window": "global",
        "model.window_radius": 10,
        "model.arrangement": "luong",
        "model.input_feeding": False,
        "model.gender_tags": False,
        "model.revision": 1,
    },
}

_LAST_OF_FIRST_RELEASE = {"transfer.parent_corpus", "model.distance_bias", "model.input_feeding"}

FIRST_DECODING: dict[str, Any] = {
    "beam": 5,
    "length_penalty": 1.0,
    "length_form": "plain",
    "coverage_penalty": 0.0,
    "replace_unknown": False,
}


def first_recipe_values(kind: str) -> dict[str, Any]:
    return _RECIPE | _NETWORKS[kind]


def added_settings(kind: str) -> set[str]:
    """Those that the first release lacked."""
    tables = [list(_RECIPE), list(_NETWORKS[kind])]
    return {key for keys in tables for last in _LAST_OF_FIRST_RELEASE & {*keys} for key in keys[keys.index(last) + 1 :]}
