import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_readmes_table_is_what_the_committed_records_give():
    script = runpy.run_path(str(ROOT / "scripts/headline.py"))
    (shown,) = script["TABLE_IN_README"].findall((ROOT / "README.md").read_text(encoding="utf-8"))
    assert shown == script["table"](), "run `make headline`"


def test_the_table_of_regularizers_is_what_the_committed_records_give(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts/regularizers.py"))
    (shown,) = script["TABLE_IN_PAGE"].findall(script["PAGE"].read_text(encoding="utf-8"))
    assert shown == script["table"](str(tmp_path)), "run `make regularizers`"
