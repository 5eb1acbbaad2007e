"""Reading and checking a sweep's search space."""

# ruff: noqa: F401, F811  (imported fixtures)

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.trial import create_trial
from study_support import DROPOUT, RATE, sweep

from lowres.core.errors import InputError
from lowres.core.settings.loading import shipped_names
from lowres.core.settings.recipe_files import load_recipe
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.samplers import SamplerSettings, propose
from lowres.experiments.studies.space import parse_space
from lowres.experiments.sweep import load_sweep

RNN = {"model.kind": "rnn"}
WORD_DROPOUTS = {f"regularization.{side}_word_dropout": [0, 0.1] for side in ("source", "target")}
KINDS = {"model.kind": ["transformer", "rnn"]}
FREE = {"low": 0, "high": 0.5}


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"space": {"regularization.droput": RATE}}, "did you mean regularization.dropout?"),
        ({"space": {"dropout": RATE}}, "did you mean regularization.dropout?"),
        ({"space": {DROPOUT: {"low": 0, "hihg": 1}}}, "did you mean high?"),
        ({"space": {DROPOUT: 0.3}}, "a fixed value goes under [set]"),
        ({"space": {DROPOUT: {"low": 0, "high": 1}}}, "dropout is 1.0 but must be less than 1"),
        ({"space": {DROPOUT: [0.1, -0.1, 0.2]}}, "dropout is -0.1"),
        ({"space": {DROPOUT: {"low": 0.5, "high": 0.1}}}, "must be below high"),
        ({"space": {DROPOUT: FREE | {"log": True}}}, "a log range needs low above 0"),
        ({"space": {DROPOUT: FREE | {"step": 0.3}}}, "steps of 0.3 from 0 do not reach 0.5"),
        ({"space": {DROPOUT: FREE | {"choices": [0.1]}}}, "not both"),
        ({"space": {DROPOUT: [0, False]}}, "a choice is repeated"),
        ({"space": {DROPOUT: [[0, 0.1]]}}, "numbers, words or booleans"),
        ({"space": {DROPOUT: []}}, "one or more"),
        ({"space": {}}, "is empty"),
        ({"space": None}, "give either [study.space]"),
        ({"space": {"model.layers": {"low": 1, "high": 2.5}}}, "takes whole numbers"),
        ({"space": {"model.norm_position": FREE}}, "needs a list of choices"),
        ({"space": {"model.width": [64, 36], "model.heads": [2, 8]}}, "(at model.width=36 model.heads=8)"),
        ({"space": {"model.width": {"low": 32, "high": 512}}}, "width (33) must be"),
        ({"space": KINDS | {"regularization.activation_dropout": RATE}}, "add a `when`"),
        ({"space": {"model.cell": {"choices": ["gru"], "when": RNN}}}, "model.kind, which is not searched here"),
        ({"space": KINDS | {DROPOUT: RATE | {"when": {"model.kind": "rn"}}}}, "one of transformer, rnn"),
        ({"space": {DROPOUT: RATE | {"when": {DROPOUT: 0.1}}}}, "conditions go in a circle"),
        ({"space": {DROPOUT: FREE}, "sampler": "grid"}, "needs choices or a coarser step"),
        ({"space": {DROPOUT: FREE | {"step": 1e-9}}, "sampler": "grid"}, "needs choices or a coarser step"),
        ({"space": WORD_DROPOUTS | {"regularization.word_dropout_form": ["zero", "unknown"]}}, "form would be ignored"),
        ({"sampler": "tpee"}, "did you mean tpe?"),
        ({"pruner": {"kind": "halving", "startup_trials": 2}}, "startup_trials would be ignored"),
        ({"objectives": ["bleu", "seconds"], "pruner": "median"}, "pruner would be ignored with several objectives"),
        ({"trials": None}, "trials is missing"),
        ({"trials": 10**9}, "less than or equal to 100000"),
        ({"sizes": ["5 thousand"]}, "is not a size"),
        ({"sizes": [200, "165k"]}, "asks for 165,000 pairs"),
        ({"enqueue": [{DROPOUT: 0.9}]}, "enqueue.1: regularization.dropout is 0.9, outside the space"),
        ({"enqueue": [{}, {DROPOUT: 0.25}]}, "enqueue.2: regularization.dropout is 0.25, outside the space"),
        ({"enqueue": [{"regularization.droput": 0.1}]}, "did you mean regularization.dropout?"),
        ({"enqueue": [{"model.heads": 1}]}, "model.heads is 1, but the space leaves it at 2"),
        ({"space": None, "steps": [{DROPOUT: RATE}, {DROPOUT: [0.1]}]}, "already settled by an earlier step"),
        ({"space": None, "steps": [{"model.width": [36]}, {"model.heads": [8]}]}, "steps.2: model: width (36)"),
        ({"space": None, "steps": [{DROPOUT: RATE}], "sampler": "tpe"}, "ignored in a greedy search"),
    ],
)
def test_a_wrong_study_is_refused_before_it_exists(lowres, sweep, workspace, study, message):
    assert message in lowres("study", sweep(**study)).error
    assert not workspace.studies.exists()


def test_quoted_dotted_and_nested_keys_give_one_space():
    nested = {"regularization": {"dropout": RATE | {"when": {"model": {"kind": "rnn"}}}}, "model": {"kind": ["rnn"]}}
    assert parse_space(nested, "") == parse_space({"model.kind": ["rnn"], DROPOUT: RATE | {"when": RNN}}, "")


def test_steps_give_the_values_that_one_would_write():
    assert [point[DROPOUT] for point in parse_space({DROPOUT: RATE}, "").grid("")] == [0, 0.1, 0.2, 0.3, 0.4, 0.5]


CLASHING = {
    "model.attention": ["none", "dot", "general"],
    "model.layers": [1, 2, 3],
    "model.residual": [True, False],
    "model.hidden": [32, 33, 64],
    "model.bidirectional": [True, False],
    "regularization.decoder_layerdrop": [0.0, 0.2],
    "regularization.attention_dropout": [0.0, 0.1],
    "regularization.subword_dropout": [0.0, 0.1],
    "subwords.kind": ["bpe", "unigram"],
}


def is_refused(check, *arguments):
    try:
        check(*arguments)
    except InputError:
        return True
    return False


@given(st.lists(st.sampled_from(list(CLASHING)), min_size=1, max_size=4, unique=True), st.data())
def test_a_space_is_refused_exactly_when_one_of_its_points_is(keys, data):
    table = {key: data.draw(st.lists(st.sampled_from(CLASHING[key]), min_size=1, unique=True)) for key in keys}
    base = load_recipe("tiny-rnn")
    points = [dict(zip(table, values, strict=True)) for values in itertools.product(*table.values())]
    assert is_refused(parse_space(table, "").check, base, "") == any(is_refused(base.override, p) for p in points)


@pytest.mark.parametrize("kind", ["tpe", "random"])
def test_proposals_are_new_and_lie_in_the_space(kind):
    table = KINDS | {
        "train.learning_rate": {"low": 0.000123456, "high": 0.000123999, "log": True, "when": RNN},
        "subwords.size": {"low": 500, "high": 503, "log": True},
        "model.layers": {"low": 1, "high": 5, "step": 2},
        DROPOUT: {"low": 0.1, "high": 0.3, "step": 0.1},
    }
    space, trials, draw = parse_space(table, ""), [], random.Random(0)
    for _ in range(40):
        point = propose(SamplerSettings(kind=kind), space, ["maximize"], trials, 1)
        assert point not in [trial.params for trial in trials]
        assert point[DROPOUT] in (0.1, 0.2, 0.3) and point["model.layers"] in (1, 3, 5)
        assert ("train.learning_rate" in point) == (point["model.kind"] == "rnn")
        distributions = {key: space.distributions[key] for key in point}
        trials.append(create_trial(value=draw.random(), params=point, distributions=distributions))  # checks ranges


@pytest.mark.parametrize("name", [name for name in shipped_names("sweeps") if "study" in load_sweep(name).sections])
def test_a_shipped_study_is_valid_and_has_a_cost_at_any_size(lowres, name):
    costs = lowres("study", name, "--dry-run", "--sizes", "5k,165k", "--corpus", "iwslt14-de-en-165k", "--json").json[
        "studies"
    ]
    assert [cost["size"] for cost in costs] == ["5k", "165k"]
    assert all(cost["seconds"] > 0 and cost["trials"] > 0 for cost in costs)
