from pathlib import Path

import yaml

import lowres


def test_the_citation_names_this_version():
    assert yaml.safe_load((Path(__file__).parents[1] / "CITATION.cff").read_text())["version"] == lowres.__version__
