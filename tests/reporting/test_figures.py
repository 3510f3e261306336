"""Which figures a report has, their language, and their files."""

import re

import matplotlib.style
import numpy as np
import polars as pl
import pytest

from tallybayes.i18n import Translator
from tallybayes.jobs import fit_dataset, read_dataset, select_trainer
from tallybayes.reporting import figures as figures_module
from tallybayes.reporting.analysis.assessment import assess_by_cross_validation
from tallybayes.reporting.figures import FigureInputs, draw_figures
from tallybayes.reporting.output_files import FIGURE_FILES

MAIN_FIGURES = {"nb_boundary_prob", "nb_likelihood", "nb_confusion", "nb_roc"}
MARKUP_NAME = r"\input{x} $x_1^$ <b> 50%"
HAN_CHARACTER = re.compile("[一-鿿]")


def draw_report_figures(frame, model_name=None, language="en", **inputs):
    """Return the figures of a report on `frame`, by name."""
    dataset = read_dataset(frame.write_csv().encode(), "label")
    trainer = select_trainer(dataset, model_name, None)
    scores = assess_by_cross_validation(dataset, trainer, cv=3).scores
    model = fit_dataset(dataset, trainer)
    figure_inputs = FigureInputs(dataset, model, scores, uncalibrated_scores=scores, **inputs)
    return {figure.name: figure for figure in draw_figures(figure_inputs, Translator(language))}


@pytest.fixture
def frame():
    y = np.arange(90) % 2
    values = np.random.default_rng(0).normal(size=(2, 90)) + 2 * y
    labels = np.array([MARKUP_NAME, "c"])[y]
    return pl.DataFrame({MARKUP_NAME: values[0], "b": values[1], "label": labels})


@pytest.mark.slow
def test_numeric_table_has_all_figures_except_structure(frame, recwarn):
    curve = {"rows": np.array([10, 60]), "test": np.array([[0.5, 0.7], [0.8, 0.9]])}
    figures = draw_report_figures(
        frame, language="zh", alpha_curve={0.1: 0.8, 1: 0.9}, learning_curves={"reported": curve}
    )
    assert not recwarn.list  # a missing glyph or a failed layout would warn
    files = {f"figures/{name}.{extension}" for name in figures for extension in ("png", "pdf")}
    assert set(FIGURE_FILES) - files == {"figures/nb_structure.png", "figures/nb_structure.pdf"}
    for figure in figures.values():
        assert figure.png.startswith(b"\x89PNG")
        assert figure.pdf.startswith(b"%PDF")
        assert b"CreationDate" not in figure.pdf  # a rerun must give the same bytes
        assert HAN_CHARACTER.search(figure.title)
        assert figure.caption.endswith("。")
    assert MARKUP_NAME in figures["nb_correlation"].caption
    assert "由 0.600 变为 0.850" in figures["nb_learning_curves"].caption


@pytest.mark.slow
def test_semi_naive_model_has_structure_figure(frame):
    figures = draw_report_figures(frame, "tan")
    assert "1 more edge" in figures["nb_structure"].caption
    assert not any(
        HAN_CHARACTER.search(figure.title + figure.caption) for figure in figures.values()
    )


def test_multiclass_text_omits_column_and_binary_figures():
    topics = ["sport", "food", "money"] * 30
    texts = [f"this is one more note about {topic} from w{i}" for i, topic in enumerate(topics)]
    figures = draw_report_figures(pl.DataFrame({"text": texts, "label": topics}))
    assert set(figures) == MAIN_FIGURES | {
        "nb_top_features",
        "nb_precision_recall",
        "nb_reliability",
    }


@pytest.mark.parametrize("model_name", ["auto", "multinomial"])
def test_figures_with_words_are_omitted_without_show_rows(model_name):
    texts = ["please ask quokka about the lunch today", "you have won a prize so call us now"] * 30
    unique_texts = [f"{text} w{index}" for index, text in enumerate(texts)]
    frame = pl.DataFrame({"text": unique_texts, "label": [0, 1] * 30})
    figures = draw_report_figures(frame, model_name, show_rows=False)
    assert not {"nb_likelihood", "nb_top_features"} & set(figures)


def test_evidence_figure_uses_most_confused_held_out_pair(frame, monkeypatch):
    assert figures_module._find_most_confused_pair([[9, 3, 0], [0, 9, 2], [0, 2, 9]]) == (1, 2)
    assert figures_module._find_most_confused_pair([[9, 0], [0, 9]]) is None
    monkeypatch.setattr(figures_module, "_find_most_confused_pair", lambda confusion: (0, 2))
    frame = frame.with_columns(label=pl.Series(list("pqr") * 30))
    assert "for r against p" in draw_report_figures(frame, "gaussian")["nb_evidence"].caption


@pytest.mark.slow
def test_figures_ignore_and_preserve_matplotlib_style(frame):
    frame = frame.drop("b")
    expected = draw_report_figures(frame, "gaussian")
    with matplotlib.style.context(["dark_background", {"figure.autolayout": True}]):
        assert draw_report_figures(frame, "gaussian") == expected
        assert matplotlib.rcParams["text.color"] == "white"
