"""Changes of settings in a paper's words: "dropout (0.1 → 0.3)"."""

from collections.abc import Iterable, Mapping
from typing import Any

from lowres.core.settings.recipe import Recipe, full_keys

NAMES = {
    "subwords.kind": "segmentation",
    "subwords.size": "vocabulary size",
    "model.kind": "network",
    "model.feedforward": "feed-forward size",
    "model.heads": "attention heads",
    "model.hidden": "hidden size",
    "model.reverse_source": "source reversal",
    "regularization.encoder_layerdrop": "encoder LayerDrop",
    "regularization.decoder_layerdrop": "decoder LayerDrop",
    "regularization.rdrop": "R-Drop",
    "regularization.simcut": "SimCut",
    "model.fixnorm": "FixNorm",
    "train.ema_decay": "EMA decay",
    "decoding.replace_unknown": "unknown-word replacement",
}


def describe_changes(
    keys: Iterable[str], before: Mapping[str, Any], after: Mapping[str, Any], leaving_out: bool = False
) -> str:
    """Name those of `keys` that differ. A switch that is added, or with `leaving_out` removed, needs no values."""
    descriptions = []
    for key in keys:
        old, new = _value(before, key), _value(after, key)
        if old == new:
            continue
        name = setting_name(key)
        if new == ("off" if leaving_out else "on"):
            descriptions.append(name)
        elif after.get(key) == "" and not leaving_out:
            descriptions.append(f"{name} ({old} → none)")
        else:
            descriptions.append(f"{name} ({old} → {new})" if old and new else f"{name} ({old or new})")
    return ", ".join(descriptions)


def setting_name(key: str) -> str:
    """A plug-in's setting keeps its prefix, since `rate` alone would not say of what."""
    section, _, name = key.rpartition(".")
    is_own = section in ("", "decoding", *Recipe.model_fields)
    return NAMES.get(key) or (name if is_own else f"{section} {name}").replace("_", " ")


def format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.10g}" if isinstance(value, float) else str(value) or "none"


def split_name(split: str) -> str:
    return "validation" if split == "valid" else split


def _value(settings: Mapping[str, Any], key: str) -> str:
    """Empty where the setting is empty or absent, and "6/3" where the two sides of a shorthand differ."""
    parts = [format_value(settings[part]) for part in full_keys(key) if settings.get(part, "") != ""]
    return "/".join(dict.fromkeys(parts))
