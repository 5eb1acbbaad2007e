"""The manual's worked example, applied to a copy of the package."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_manuals_new_regularizer_can_be_searched_and_keeps_earlier_runs(lowres, lowres_process, tmp_path):
    for folder in ("lowres", "recipes"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    manual = (ROOT / "docs" / "methods.md").read_text()
    for name, hunk in re.findall(r"```diff\n--- (.*?)\n(.*?)```", manual, re.DOTALL):
        lines = hunk.splitlines(keepends=True)
        before, after = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" -", " +"))
        source = (tmp_path / name).read_text()
        assert source.count(before) == 1
        (tmp_path / name).write_text(source.replace(before, after))
    (sweep,) = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    short = ["train.max_updates=4", "train.validation_sentences=2"]
    (tmp_path / "noise.toml").write_text("\n".join([sweep, "[set]", *short]))

    earlier = lowres("train", "tiny", "--corpus", "generated", *short, "--json").json["run"]
    trials = lowres_process("study", "noise.toml", "--json", cwd=tmp_path).json["trials"]
    runs = {trial["params"]["regularization.embedding_noise"]: trial["run"] for trial in trials}
    weights = {
        re.search(r'"weights_sha256": "(\w+)"', (tmp_path / "workspace" / "runs" / run / "result.json").read_text())[1]
        for run in runs.values()
    }
    assert runs[0.0] == earlier and len(weights) == 3
