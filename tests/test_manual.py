import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
CODE = re.compile(rf"{FENCED.pattern}|`[^`]+`", FENCED.flags)
FOLDERS = "benchmarks|data_subsets|docs|examples|lowres|recipes|scripts|sweeps|tests|\\.ci"
# A path from the root, or a source file with its folder. Capitals, as in sweeps/records/SWEEP, stand for a name.
PATH = re.compile(rf"(?<![\w/.$~-])(?:(?:{FOLDERS})/[a-z0-9_./*-]*|[a-z_]+/[a-z0-9_/]+\.py\b)")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = CODE.sub("", page.read_text(encoding="utf-8"))
    for link in re.findall(r"""(?:\]\(|src="|href=")(?!\w+:)([^)"\s]+)""", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def missing_paths(page):
    text = re.sub(r"### Removed\n.*?(?=\n#|\Z)", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path in PATH.findall(" ".join(CODE.findall(text))):
        if not any(any(base.glob(path.rstrip("./"))) for base in (ROOT, ROOT / "lowres")):
            yield path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_anchor_and_repository_path_leads_somewhere(page):
    assert [*broken_links(page), *missing_paths(page)] == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_dead_links_and_paths_are_told_from_live_ones(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Luong's `[train]` step\n[a](#luongs-train-step) [b](page.md#gone) [`c`](gone.md) [d](https://example.org/x)\n"
        '<img src="gone.png"> `python scripts/gone.py` `core/errors.py` `core/gone.py` `sweeps/records/SWEEP`\n'
        "```sh\n# gone\npytest tests/gone.py tests/test_manual.py\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.md", "gone.png"]
    assert list(missing_paths(page)) == ["scripts/gone.py", "core/gone.py", "tests/gone.py"]
