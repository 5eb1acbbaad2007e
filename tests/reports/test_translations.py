"""The report's topic on translations."""

# ruff: noqa: F401, F811  (imported fixtures)
import html
import stat

import pytest
import sacrebleu
from reports.test_report import SENTENCES, figures, grid_of, page, table_sweep, table_workspace, text_of

pytestmark = pytest.mark.usefixtures("figures")


def chrf(text, reference):
    return sacrebleu.sentence_chrf(html.unescape(text), [html.unescape(reference)], word_order=2).score


def test_sentences_run_from_gain_to_loss_below_the_accuracy_of_words(table_sweep, page):
    report = page(table_sweep, "--sizes", 20)
    gains = []
    for passage in report.find_class("passage"):
        _, reference, baseline, best, _ = (cell.text for cell in passage.iter("td"))
        before, after = (chrf(text, reference) for text in (baseline, best))
        assert passage.findtext("caption").endswith(f"chrF++ {before:.1f} → {after:.1f}")
        gains.append(after - before)
    assert len(gains) > 1 and gains == sorted(gains, reverse=True)
    text = text_of(report, "table-translations")
    assert text.index("is better than") < text.index("Line ")  # it says whose scores those are
    counts, *systems = grid_of(report, "table-translations")
    # No word of the test set is in training, and each row spoils the first words of every sentence.
    words = 12  # ten between spaces; in raw text, the two signs around "amp" are words too
    assert counts[1:] == [str(words * len(SENTENCES))]
    assert [row[1] for row in systems] == [f"{100 * (1 - spoiled / words):.1f}" for spoiled in (6, 3, 5)]


def test_a_page_that_quotes_a_private_corpus_is_private(table_sweep, page, workspace, tmp_path):
    next(workspace.corpora.glob("*/test.source")).chmod(0o600)
    page(table_sweep, "--sizes", 20)
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


def test_a_page_says_that_it_lacks_the_training_subset(table_sweep, page, workspace):
    next(workspace.corpora.glob("*/train.target")).unlink()
    report = page(table_sweep, "--sizes", 20)
    assert "is not in this workspace" in text_of(report, "table-translations") and report.find_class("passage")
