"""`--export` of tables and studies, on runs of four updates."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w
from run_support import PAIRS, SETTINGS, store
from study_support import in_process

import lowres as api
from lowres import cli
from lowres.experiments.exports.sweep_files import SweepFiles
from lowres.experiments.studies.design import load_design
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.store.renewable import renew_file, without_seal
from lowres.store.runs import run_ids
from lowres.store.workspace import Workspace

__all__ = ["in_process"]

PLUGIN = """
import lowres

class Shift(lowres.Regularizer):
    by: float = 0.0

    def embeddings(self, embedded):
        return embedded + self.by
"""
SWEEP = """# What this is about.
corpus = "elsewhere"
recipe = "FOLDER/base.toml"

[study]
trials = 2
finalists = 0
sampler = "grid"
space = {"regularization.dropout" = [0.1, 0.2]}

[table]
decoding = {beam = 1}
rows = [{}, {set = {"shift.by" = 0.5}}, {recipe = "other/base.toml"}]
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The sweep's table and study, trained with every kind of option and exported to `out`."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "other").mkdir()
    (folder / "shift.py").write_text(PLUGIN)
    (folder / "base.toml").write_text(tomli_w.dumps({"extends": "tiny", **SETTINGS}))
    (folder / "other" / "base.toml").write_text('extends = "../base.toml"\nmodel.heads = 1')
    (folder / "s.toml").write_text(SWEEP.replace("FOLDER", str(folder)))
    store(Workspace(folder / "workspace"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(folder / "workspace"))
        patch.setattr("lowres.experiments.studies.worker.run_workers", lambda work, _, runtime, *rest: work(runtime))
        for command in ("table", "study"):
            assert cli.run([command, *map(str, arguments(folder)), "--export", str(folder / "out")]) == 0
    return folder


def arguments(folder):
    return [folder / "s.toml", "--corpus", "mine", "--plugin", folder / "shift.py", "train.learning_rate=0.01"]


@pytest.fixture
def exported(made, tmp_path):
    """The sweep of a copy that has moved."""
    return next(shutil.copytree(made / "out", tmp_path / "moved").glob("s+??????.toml"))


@pytest.fixture
def trained(made, workspace):
    shutil.copytree(made / "workspace", workspace.root)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_an_export_reprints_its_table_in_an_empty_workspace_and_gains_a_row(lowres, made, exported, workspace):
    original = api.table(
        made / "s.toml",
        corpus="mine",
        plugins=made / "shift.py",
        settings={"train.learning_rate": 0.01},
        no_train=True,
        records=made / "out",
    )
    done = lowres("table", exported, "--no-train", "--format", "latex")
    assert done.out == original.to_latex() and "missing" not in done.out and not done.err
    assert not workspace.root.exists() and "# What this is about." in exported.read_text()
    store(workspace)
    exported.write_text(text := exported.read_text() + '\n[[table.rows]]\nset = {"shift.by" = 0.1}\n')
    rows = lowres("table", exported, "--json", "--export", exported.parent).json["rows"]
    assert [row["cells"][0]["state"] for row in rows] == ["complete"] * 4 and len(run_ids(workspace)) == 1
    assert exported.read_text() == text and not list(exported.parent.glob("*-2.*"))
    assert "| all |  | 6 | 24 |" in (exported.parent / "README.md").read_text()


def test_an_export_holds_no_text_and_no_path_and_its_page_says_what_made_it(made):
    everything = "".join(files_of(made / "out").values())
    assert str(made.parent) not in everything and not any(side in everything for pair in PAIRS for side in pair)
    page, record = (made / "out" / "README.md").read_text(), json.loads(next(made.glob("out/*.json")).read_text())
    stretch, corpus = record["runs"][0]["provenance"][0], record["evaluation"]["corpus"]
    assert all(fact in page for fact in (stretch["hardware"], *stretch["versions"].values(), corpus["digests"]["test"]))
    assert "lowres prepare mine --langs de en" in page and "| all |  | 5 | 20 |" in page


def test_an_exported_study_has_its_report_winner_and_ladder_in_an_empty_workspace(lowres, exported, tmp_path):
    assert lowres("report", exported, "--section", "study", "--output", tmp_path / "report.html").status == 0
    assert "has not begun" not in (page := (tmp_path / "report.html").read_text()) and "2 complete" in page
    (best,), (ladder,) = exported.parent.glob("recipes/*-best-*"), exported.parent.glob("*-ablation.toml")
    winner = load_ablation(load_sweep(ladder)).rows[-1].recipes["full"][0]
    assert winner == api.load_recipe(best) and winner.regularization.dropout in (0.1, 0.2)


def test_a_later_export_of_a_study_has_its_new_winner_in_the_old_place(made, trained, tmp_path, exported, in_process):
    (best,), (ladder,) = exported.parent.glob("recipes/*-best-*"), exported.parent.glob("*-ablation.toml")
    written = {path: path.read_text() for path in (best, ladder)}
    for path, text in written.items():
        renew_file(path, without_seal(text).replace("= 0.", "= 0.9"))
        assert path.read_text() != text
    assert cli.run(["study", *map(str, arguments(made)), "--export", str(exported.parent)]) == 0
    assert {path: path.read_text() for path in written} == written


def test_an_export_of_some_rows_has_those_that_count_in_their_tests(lowres, made, trained, tmp_path):
    assert lowres("table", *arguments(made), "--rows", 3, "--export", tmp_path / "out").status == 0
    assert len(list(tmp_path.glob("out/*.json"))) == 3


def test_an_exported_study_gives_a_new_row_its_winner(exported):
    exported.write_text(exported.read_text() + f'\n[[table.rows]]\nstudy = "{exported.stem}"\n')
    (best,), row = exported.parent.glob("recipes/*-best-*"), load_ablation(load_sweep(exported)).rows[-1]
    assert row.recipes["full"][0].flat() == api.load_recipe(best).flat()


def test_an_export_that_has_more_trials_than_the_study_is_kept(lowres, made, trained, exported, in_process):
    (path,) = exported.parent.glob("studies/*/trials.json")
    held = json.loads(path.read_text())
    path.write_text(longer := json.dumps(held | {"trials": [*held["trials"], held["trials"][0] | {"number": 2}]}))
    assert "has trials that this study lacks" in lowres("study", *arguments(made), "--export", exported.parent).error
    assert path.read_text() == longer


def test_a_report_has_the_study_of_each_corpus(exported, tmp_path):
    notes = " ".join(api.report(exported, corpus=["other", "mine"], section="study", output=tmp_path / "r.html").notes)
    assert "other: `lowres study` has not begun" in notes and "2 complete" in (tmp_path / "r.html").read_text()


def test_a_users_files_are_kept_and_exports_at_once_agree(made, trained, tmp_path, exported):
    own = dict.fromkeys(("README.md", exported.name, "recipes/base.toml", "plugins/shift.py"), "mine")
    for name, text in own.items():
        (path := tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def export(row):
        asked = {"corpus": "mine", "settings": {"train.learning_rate": 0.01}, "plugins": made / "shift.py"}
        return api.table(made / "s.toml", **asked, rows=row, no_train=True, export=tmp_path / "out")

    whole = export(1) and export(None).means["mean"].tolist()
    for path in tmp_path.glob("out/*.json"):
        path.unlink()
    with ThreadPoolExecutor() as pool:
        list(pool.map(export, (1, 2, 3)))
    files = files_of(tmp_path / "out")
    assert files.items() >= own.items() and "| all |  | 3 | 12 |" in files["README-2.md"]
    (copy,) = tmp_path.glob("out/s+*-2.toml")
    assert api.table(copy, no_train=True, workspace=tmp_path / "empty").means["mean"].tolist() == whole


def test_a_later_export_renews_a_sweep_that_has_grown_and_keeps_one_that_differs(lowres, tmp_path):
    def export(rows):
        (tmp_path / "s.toml").write_text(f'corpus = "generated"\nrecipe = "tiny"\ntable.rows = [{rows}]')
        assert lowres("table", tmp_path / "s.toml", "--no-train", "--export", tmp_path / "out").status == 0
        return {path.name: path.read_text().count("[[table.rows]]") for path in tmp_path.glob("out/*.toml")}

    assert export("{}") == {"s.toml": 1}
    for path in tmp_path.glob("out/**/*.toml"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert export("{}, {recipe = 'small'}") == export("{}") == {"s.toml": 2}
    assert export("{recipe = 'small'}") == {"s.toml": 2, "s-2.toml": 1}


def test_beside_its_sweep_an_export_is_records_only(lowres, made, trained, tmp_path):
    shutil.copytree(made, tmp_path / "copy", ignore=shutil.ignore_patterns("workspace", "out"))
    assert lowres("table", *arguments(tmp_path / "copy"), "--export", tmp_path / "copy" / "records" / "s").status == 0
    assert [name[16:] for name in files_of(tmp_path / "copy" / "records" / "s")] == [".json"] * 3


def test_a_study_is_not_exported_over_another_or_into_a_workspace(lowres, made, trained, exported, in_process):
    (info,) = exported.parent.glob("studies/*/study.json")
    info.write_text(other := json.dumps(json.loads(info.read_text()) | {"token": "another"}))
    assert "not an export of this study" in lowres("study", *arguments(made), "--export", exported.parent).error
    assert info.read_text() == other
    assert "is a workspace" in lowres("study", *arguments(made), "--export", made / "workspace").error


def test_a_parent_is_exported_by_its_id(lowres, made, trained, workspace, tmp_path):
    parent = run_ids(workspace)[0]
    assert lowres("export", parent, tmp_path / "model").status == 0
    row = {"set": {"transfer.parent": str(tmp_path / "model")}}
    sweep = {"corpus": "mine", "recipe": str(made / "base.toml"), "table": {"decoding": {"beam": 1}, "rows": [row]}}
    scores = api.table(sweep, export=tmp_path / "out").means["mean"].tolist()
    assert str(tmp_path) not in "".join(files_of(tmp_path / "out").values())
    assert api.table(tmp_path / "out" / "sweep.toml", workspace=tmp_path / "empty").means["mean"].tolist() == scores


def test_a_winners_parent_is_exported_by_its_id(lowres, made, trained, workspace, tmp_path, in_process, capsys):
    assert lowres("export", run_ids(workspace)[0], tmp_path / "model").status == 0
    study = {"trials": 1, "finalists": 0, "space": {"regularization.dropout": [0.1, 0.2]}}
    table = {"seeds": [2], "baseline": None, "decoding": {"beam": 1}, "rows": [{"study": "sweep"}]}
    sweep = {"corpus": "mine", "recipe": str(made / "base.toml"), "study": study, "table": table}
    asked = {"settings": {"transfer.parent": str(tmp_path / "model")}, "export": tmp_path / "out"}
    api.study(sweep, **asked)
    scores = api.table(sweep, **asked).means["mean"].tolist()
    assert [name for name, text in files_of(tmp_path / "out").items() if str(tmp_path) in text] == []
    (copy,) = tmp_path.glob("out/sweep+??????.toml")
    assert api.table(copy, workspace=tmp_path / "empty").means["mean"].tolist() == scores
    # Here the parent is known by its path, which further cells need.
    again = api.table(sweep, records=tmp_path / "out", **asked).plan.ablation.rows[0].recipes["full"][0]
    assert again.transfer.parent == str(tmp_path / "model") and "differs" not in capsys.readouterr().err


def test_another_systems_row_reprints_without_its_file_or_its_path(workspace, tmp_path):
    store(workspace)
    (file := tmp_path / "theirs.txt").write_text("".join(f"{target}\n" for _, target in PAIRS[43:46]))
    sweep = {"corpus": "mine", "recipe": "tiny", "table": {"rows": [{"translations": str(file)}]}}
    printed = api.table(sweep, export=tmp_path / "out").to_markdown()
    everything = "".join(files_of(tmp_path / "out").values())
    assert str(tmp_path) not in everything and PAIRS[43][1] not in everything and "100.0" in printed
    assert api.table(tmp_path / "out" / "sweep.toml", workspace=tmp_path / "empty").to_markdown() == printed


@pytest.mark.parametrize("name", ["lowres_headline", "luong_ablation", "quickstart"])
def test_the_copy_of_a_shipped_sweep_has_its_rows_and_space(name, workspace, tmp_path):
    def meaning(sweep):
        rows = load_ablation(sweep).rows if "table" in sweep.sections else ()
        design = load_design(sweep) if "study" in sweep.sections else None
        return [(row.label, row.recipes, row.decoding) for row in rows], design and (design.enqueued, design.steps)

    copy = SweepFiles(load_sweep(name), tmp_path, workspace).write_study(trials=None, name=None)
    assert meaning(load_sweep(copy)) == meaning(load_sweep(name))


def test_records_that_do_not_fit_are_told_from_the_sweep_by_setting_or_corpus(lowres, exported, workspace):
    def told(*options):
        return lowres("table", exported, "--no-train", *options).err

    assert "train.learning_rate 0.01, not 0.02" in told("train.learning_rate=0.02")
    assert "the split test, not valid" in told("--split", "valid")
    assert "try --corpus mine" in told("--corpus", "other")
    exported.write_text(exported.read_text().replace("= 0.5", "= 0.25"))
    assert "row 2 at full has shift.by 0.5, not 0.25" in told()
    store(workspace, train=PAIRS[:39], test=PAIRS[50:53])
    assert "its training set has 40 pairs, not 39; its test set has other text" in told()
