"""Storing a model that a user's own Trainer made as a finished run, with an id that no `lowres train` can give."""

from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora import forms
from lowres.data.corpora.storing import store_text
from lowres.data.corpora.subsets import Subset, select_subset
from lowres.data.corpora.transfer import Transfer
from lowres.data.readers.languages import Languages, check_languages
from lowres.models.build import build_network
from lowres.models.network import Network
from lowres.store.corpora import Pair, Split
from lowres.store.run_records import RunInfo, RunResult, Validation
from lowres.store.runs import RunFolder, model_digest, run_folder, run_lock_name
from lowres.store.workspace import Workspace, write_bytes
from lowres.training.checkpoint import copy_weights, weights_sha256
from lowres.training.datamodule import TranslationDataModule
from lowres.training.hardware import Hardware
from lowres.training.modules import UNKNOWN_DATA, TranslationModule
from lowres.training.provenance import describe
from lowres.training.validation import ValidationSet, evenly_spaced, validate

TRAINING_PAIRS_MEASURED = 100


def adopt_model(module: TranslationModule, data: TranslationDataModule, subset: Subset, runtime: Runtime) -> RunResult:
    """`subset` is the training text of `data`. Adopting the same weights again rewrites the same run."""
    _check_trained_on(module, data)
    from_data = {name: getattr(data.recipe, name) for name in ("subwords", "transfer", "metrics")}
    transfer = Transfer(module.recipe.model_copy(update=from_data), subset.corpus, data.seed)
    network = _own_copy(module, transfer.recipe, data.vocabulary_size)
    weights = safetensors.torch.save(copy_weights(network))
    digest = _digest_of_model(weights, data.subword_model)
    spec = transfer.run_spec(subset.manifest.digest).model_copy(update={"adopted": digest})
    info = RunInfo(
        id=spec.id,
        spec=spec,
        corpus=subset.corpus.info,
        size=subset.manifest.size,
        sample=subset.manifest.sample,
        helpers=transfer.helper_infos(),
        extra_metrics=list(data.validation_set.metrics),
    )
    hardware = Hardware.choose(runtime, info.spec.recipe.model)
    point = _measure(network, data, module.updates, hardware)
    unknown = {"hardware": "unknown", "precision": "unknown", "edited_code": None}
    result = RunResult(
        **dict(info),
        updates=module.updates,
        best=point,
        curve=[point],
        weights_sha256=weights_sha256(network),
        model_digest=digest,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        vocabulary_size=data.vocabulary_size,
        tokens_per_second=0,
        seconds=0,
        validation_seconds=0,
        provenance=[describe(hardware, 1, 0).model_copy(update=unknown)],
        left_out=data.left_out,
    )
    workspace = subset.corpus.workspace
    folder, corpora = run_folder(workspace, info.id), [subset.corpus, *(helper.corpus for helper in transfer.helpers)]
    with workspace.holding(run_lock_name(info.id), f"another process to finish run {info.id}"):
        write_bytes(folder.subwords, data.subword_model, [corpus.folder / "train.source" for corpus in corpora])
        write_bytes(folder.weights, weights, [folder.subwords])
        for name, text in spec.recipe.plugin_files().items():
            write_bytes(folder.path / name, text)
        result.write(folder.result)  # before the other record, with which alone the run would seem to be resumable
        info.write(folder.info)
    return result


def store_lists(workspace: Workspace, data: TranslationDataModule, languages: Languages) -> Subset:
    """Keep a data module's own pairs, so that any test set can be checked against them. No name points at them."""
    splits: dict[Split, list[Pair]] = {
        split: [(source.replace("\n", " "), target.replace("\n", " ")) for source, target in pairs]
        for split, pairs in data.given_pairs.items()
    }
    sources, targets = ([pair[side] for pairs in splits.values() for pair in pairs] for side in (0, 1))
    corpus = store_text(
        workspace,
        "unnamed",
        check_languages(languages),
        splits | {"test": []},
        tokenized=bool(forms.is_tokenized(targets)),
        lowercased=forms.is_lowercased(sources + targets),
        moses_source=forms.is_moses_tokenized([source for source, _ in splits["valid"]], languages[0]),
        bleu_tokenizer=data.validation_set.bleu_tokenizer,
    )
    return select_subset(corpus)


def _check_trained_on(module: TranslationModule, data: TranslationDataModule) -> None:
    if module.trained_on - {data.digest, UNKNOWN_DATA} or len(module.network.output_weight) != data.vocabulary_size:
        raise InputError(
            "the module was trained on other pairs or subwords than this data module has, so no test set could be "
            "checked against them; pass the one that it was trained on. For two stages, adopt the first and name it "
            "as transfer.parent of the second"
        )
    if module.trained_on != {data.digest}:
        warn("the module has no full record of its training text; the checks of test sets assume it was this data")


def _own_copy(module: TranslationModule, recipe: Recipe, vocabulary_size: int) -> Network:
    """Built as `Translator` will build it, so that a network which it could not load is refused now."""
    with torch.random.fork_rng(devices=[]):
        network = build_network(recipe, vocabulary_size)
    theirs = module.validated_network
    try:
        network.load_state_dict(theirs.state_dict())
        fits = [type(part) for part in network.modules()] == [type(part) for part in theirs.modules()]
    except RuntimeError:
        fits = False
    if not fits:
        raise InputError("the module's network is not the one that its recipe describes, so lowres could not load it")
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise InputError("the module's weights are not finite; adopt an earlier checkpoint")
    return network


def _digest_of_model(weights: bytes, subwords: bytes) -> str:
    with TemporaryDirectory() as name:
        folder = RunFolder(Path(name))
        folder.weights.write_bytes(weights)
        folder.subwords.write_bytes(subwords)
        return model_digest(folder)


def _measure(network: Network, data: TranslationDataModule, updates: int, hardware: Hardware) -> Validation:
    valid, network = data.validation_set, network.to(hardware.device)
    seen = evenly_spaced(data.given_pairs["train"], TRAINING_PAIRS_MEASURED)
    with hardware.using_threads(), hardware.autocast():
        train_loss = validate(network, ValidationSet(seen, valid.subwords, valid.bleu_tokenizer), beam=1)["loss"]
        scores = validate(network, valid, data.recipe.train.validation_beam)
    return Validation(update=updates, seconds=0, train_loss=train_loss, **scores)
