"""`lowres verdict`: its rule on made-up scores, and the command on real, very small runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import run_support
from scipy import stats

import lowres as package
from lowres.experiments.verdicts import replicates
from lowres.experiments.verdicts.sequential import look, look_level
from lowres.metrics.catalog import BLEU, find_metric
from lowres.metrics.significance import RESAMPLES, Resampled
from lowres.store.origins import Origin
from lowres.store.runs import run_folder, run_ids

VERDICT = ["verdict", *run_support.TRAIN[1:]]
DROPOUT = ["--try", "regularization.dropout=0.3"]


def exact(scores):
    return [Resampled(score, np.full(RESAMPLES, score), "") for score in scores]


@pytest.mark.parametrize(
    ("gains", "metric", "expected"),
    [
        ([1.0, 1.1, 0.9, 1.0], BLEU, "better"),
        ([1.0, 1.1, 0.9, 1.0], find_metric("ter"), "worse"),
        ([-1.0, -1.1, -0.9, -1.0], BLEU, "worse"),
        ([0.02, -0.03, 0.01, 0.0], BLEU, "negligible"),
        ([0.10, 0.11, 0.09, 0.10], BLEU, "negligible"),
        ([1.0, -1.0, 2.0, 0.5], BLEU, "undecided"),
    ],
)
def test_a_look_is_a_paired_t_interval_at_its_own_level(gains, metric, expected):
    base = np.array([10.0, 12.0, 11.0, 15.0])
    found = look(exact(base + gains), exact(base), metric, margin=0.3)
    assert found.verdict == expected
    assert found.interval == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval(1 - look_level(4)))


def test_the_error_rate_holds_however_long_one_goes_on_looking():
    gains, count = np.random.default_rng(0).normal(size=(20_000, 60)), np.arange(2, 61)
    mean = gains.cumsum(1)[:, 1:] / count
    error = np.sqrt(((gains**2).cumsum(1)[:, 1:] / count - mean**2) / (count - 1))
    critical = stats.t.isf(np.array([look_level(each) for each in count]) / 2, count - 1)
    assert 0.035 < (np.abs(mean) > critical * error).any(1).mean() < 0.05


@pytest.fixture
def mine(workspace):
    run_support.store(workspace)
    return workspace


@pytest.fixture
def scripted(mine, monkeypatch):
    """Real runs, but scores that gain `gains[replicate - 1]` by the change."""
    gains, measure = [], replicates._measure

    def scored(question, slot, runtime):
        (score,) = exact([10 + slot.replicate + slot.changed * gains[slot.replicate - 1]])
        real = measure(question, slot, runtime)
        return replicates.Measured(real.run, score, real.signature, collapsed=False)

    monkeypatch.setattr(replicates, "_measure", scored)
    return gains


def test_it_stops_when_it_can_tell_and_goes_on_from_stored_runs(lowres, mine, scripted):
    scripted += [1.0, 1.2, 0.8, 1.0, 9.0]
    own = lowres(*run_support.TRAIN, "--seed", "2", "--json").json["run"]
    early = lowres(*VERDICT, *DROPOUT, "--max-replicates", "3", "--json").json
    assert (early["verdict"], early["replicates"], early["pairs"][1]["base_run"]) == ("undecided", 3, own)
    found = lowres(*VERDICT, *DROPOUT, "--json").json
    assert (found["verdict"], found["replicates"], len(run_ids(mine))) == ("better", 4, 8)
    assert found["sentence"] == (
        "On 40 pairs of mine, dropout (0 → 0.3) improved validation BLEU by 1.00 (12.50 → 13.50; "
        "95% sequential interval of the difference 0.48 to 1.52; 4 paired seeds)."
    )
    assert lowres(*VERDICT, *DROPOUT).out.endswith(f"verdict: better\n{found['sentence']}\n")
    assert lowres(*VERDICT, *DROPOUT, "--margin", "5", "--json").json["verdict"] == "negligible"


def test_the_runs_by_which_a_study_chose_are_not_its_evidence(lowres, mine, scripted):
    scripted += [0.0, 0.0]
    settings = run_support.SETTINGS | {"regularization.dropout": 0.3}
    chosen = run_folder(mine, package.train("tiny", corpus="mine", settings=settings).id)
    shutil.rmtree(chosen.origin_files)
    Origin(study="earlier").note_in(chosen)
    found = lowres(*VERDICT, *DROPOUT, "--json").json
    assert [pair["seed"] for pair in found["pairs"]] == [2, 3]
    Origin(study="later").note_in(run_folder(mine, found["pairs"][0]["base_run"]))
    assert lowres(*VERDICT, *DROPOUT, "--json").json == found


def test_several_settings_and_a_plugin_form_one_change_on_other_samples(mine, scripted):
    scripted += [0.0, 0.0]
    result = package.verdict(
        "tiny",
        corpus="mine",
        size=30,
        settings=run_support.SETTINGS,
        try_={"noise.deviation": 0.3, "decoding": {"beam": 2}},
        plugins=Path(__file__).parents[2] / "examples" / "noise.py",
    )
    assert "noise deviation (0 → 0.3), beam (5 → 2) changed validation BLEU by less than 0.3" in result.sentence
    assert list(result.pairs["sample"]) == [1, 2] and len(run_ids(mine)) == 4


def test_scores_are_those_of_evaluate_and_collapsed_runs_settle_nothing(lowres, mine):
    found = lowres(*VERDICT, *DROPOUT, "--metric", "chrf", "--margin", "1e9", "--json").json
    assert (found["verdict"], found["replicates"]) == ("undecided", 2) and "4 runs collapsed" in found["sentence"]
    pair = found["pairs"][1]
    assert pair["changed"] == pytest.approx(package.evaluate(pair["changed_run"], split="valid").chrf)
    by_loss = lowres(*VERDICT, *DROPOUT, "--metric", "loss", "--json").json
    assert by_loss["margin"] == 0.003 and by_loss["difference"] != 0 and "bits" in by_loss["signature"]


@pytest.mark.slow
def test_workers_reach_the_verdict_of_one_process(lowres, mine):
    shared = lowres(*VERDICT, *DROPOUT, "--workers", "2", "--json").json
    assert lowres(*VERDICT, *DROPOUT, "--json").json == shared and shared["replicates"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the change with --try"),
        (["--try", "regularization.dropout=0"], "changes nothing"),
        (["--try", "regularization.droput=0.1"], "did you mean regularization.dropout"),
        (["--try", "decoding.baem=1"], "baem"),
        ([*DROPOUT, "--max-replicates", "1"], "from 2 to"),
        ([*DROPOUT, "--margin", "nan"], "--margin is nan"),
        ([*DROPOUT, "--metric", "blue"], "bleu"),
        ([*DROPOUT, "--size", "5k"], "40"),
    ],
)
def test_bad_input_is_refused_before_anything_trains(lowres, mine, arguments, message):
    assert message in lowres(*VERDICT, *arguments).error and not run_ids(mine)
