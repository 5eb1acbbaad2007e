"""A corpus and a recipe that train in a fraction of a second."""

import itertools
import re
import shlex

import pytest

from lowres.core.errors import RunPruned
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.storing import prepared_corpus, store_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest, get_or_train

SETTINGS = {
    "model.width": 16,
    "model.layers": 1,
    "subwords.size": 290,
    "train.max_updates": 4,
    "train.validate_every": 2,
    "train.warmup_updates": 1,
    "train.batch_tokens": 64,
    "train.validation_sentences": 2,
}
TRAIN = ["train", "tiny", "--corpus", "mine", *(f"{key}={value}" for key, value in SETTINGS.items())]
_WORDS = {"rot": "red", "blau": "blue", "alt": "old", "neu": "new", "gut": "good"}
PAIRS = [(" ".join(words), " ".join(map(_WORDS.get, words))) for words in itertools.permutations(_WORDS, 4)]


def store(workspace, name="mine", languages=("de", "en"), **splits):
    splits = {"train": PAIRS[:40], "valid": PAIRS[40:43], "test": PAIRS[43:46]} | splits
    return store_corpus(workspace, name, languages, splits)


def request(workspace, settings=()):
    return RunRequest(load_recipe("tiny", SETTINGS | dict(settings)), select_subset(prepared_corpus(workspace, "mine")))


def train(workspace, precision="fp32", settings=()):
    return get_or_train(workspace, request(workspace, settings), Runtime(precision=precision)).result


def train_halfway(workspace):
    with pytest.raises(RunPruned):
        get_or_train(workspace, request(workspace), Runtime(precision="fp32"), lambda validation: True)


def command_in(message):
    return shlex.split(re.search("`lowres (.*?)`", message)[1])


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero_the_middle(path):
    content, third = path.read_bytes(), path.stat().st_size // 3
    path.write_bytes(content[:third] + bytes(third) + content[2 * third :])


HARMS = {
    "truncated": truncate,
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": zero_the_middle,
    "deleted": lambda path: path.unlink(),
}
