"""The layout, text and parameter validation of the drawing functions."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import tallybayes as tb
from tallybayes import plot
from tallybayes.evaluation.metrics import compute_metrics
from tallybayes.exceptions import InputError
from tallybayes.plot.data import PlotData

DRAW_FUNCTIONS = [plot.draw_boundary, plot.draw_likelihoods, plot.draw_confusion, plot.draw_roc]
RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
X = RNG.normal(size=(120, 3)) + np.outer(Y, [2, 1, 0])
COUNTS = RNG.poisson(1 + Y[:, None] * (np.arange(300) < 5))
FORTY_CLASSES = np.array([f"a rather long class name, {row % 40}" for row in range(120)])
TEXTS = np.array(["好吃 很快 tasty", "难吃 太慢 🧀 cold"])[Y].tolist()
FIVE_KINDS = ["kde", "log", "mdl", "poisson", "bernoulli"]
FIVE_COLUMNS = np.column_stack([X[:, 0], np.exp(X[:, 1]), X[:, 0], COUNTS[:, 0], X[:, 1] > 0])

# Each case is a model, its features and labels, and text that one of its figures must contain.
CASES = {
    "one column": (tb.GaussianNB(), X[:, :1], Y, "true class"),
    "many classes": (tb.GaussianNB(), X, FORTY_CLASSES, "30 largest of 40"),
    "five kinds": (tb.MixedNB(columns=FIVE_KINDS), FIVE_COLUMNS, Y, "most informative pair of 5"),
    "constant": (tb.GaussianNB(), np.ones((120, 2)), Y, "Nothing varies"),
    "all missing": (tb.MixedNB(columns="categorical"), X * np.nan, Y, "No column"),
    "mostly zero": (tb.GaussianNB(), np.exp(3 * X) * (X > 1), Y, "of rows are 0"),
    "large offset": (tb.GaussianNB(), 1e9 + X[:, :2], Y, "column 0 and column 1"),
    "no smoothing": (tb.CategoricalNB(alpha=0), np.column_stack([Y, range(120)]), Y, "16 of 120"),
    "sparse binary": (tb.BernoulliNB(), csr_array(COUNTS), Y, "of 300 terms"),
    "text": (tb.TextNB(), TEXTS, Y, "难"),
    "zero likelihoods": (tb.TextNB(alpha=0), TEXTS, Y, "0 of 120 rows"),
    "auto table": (tb.AutoNB(), X, Y, "AutoNB refitted"),
    "auto text": (tb.AutoNB(), TEXTS, Y, "fraction of the class's rows"),
    "auto counts": (tb.AutoNB(), csr_array(COUNTS), Y, "column 2"),
    "auto constant": (tb.AutoNB(), np.ones((120, 3)), Y, "not used by the model"),
    "abstentions": (tb.Decision(tb.GaussianNB(), unsure_below=0.8), X, Y, "(unsure)"),
    "empty texts": (tb.TextNB(), [""] * 120, Y, "evidence for 1"),
    "text in a table": (
        tb.MixedNB(columns={"note": "text"}),
        pd.DataFrame({"note": [f"w{row % 40} so" for row in range(120)], "size": X[:, 0]}),
        FORTY_CLASSES,
        "the closest 2 of 40",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_figures_render_without_clipped_or_overlapping_text(case, render_text):
    model, features, labels, expected = CASES[case]
    model.fit(features, labels)
    texts = [render_text(draw(model, features, labels)) for draw in DRAW_FUNCTIONS]
    assert expected in "\n".join(texts)


@pytest.mark.parametrize(
    "draw", [*DRAW_FUNCTIONS, plot.draw_evidence, plot.draw_qq, plot.draw_correlations]
)
def test_names_are_not_parsed_as_markup(draw, render_text):
    names = [r"$\nonsense{x_1$", "_x", "<b>类别 50%"]
    frame = pl.DataFrame(X, schema=names)
    labels = np.array(names)[np.arange(120) % 3]
    text = render_text(draw(tb.GaussianNB().fit(frame, labels), frame, labels))
    assert all(name in text for name in names)


def test_boundary_has_three_probability_contours(render_text):
    text = render_text(plot.draw_boundary(tb.GaussianNB().fit(X, Y), X, Y, positive=0))
    for expected in "P = 0.25", "P = 0.5", "P = 0.75", "Probability of 0":
        assert expected in text


def test_confusion_matrix_has_a_row_for_unknown_labels(render_text):
    labels = np.where(np.arange(120) < 9, 7, Y)
    ax = plot.draw_confusion(tb.GaussianNB().fit(X, Y), X, labels)
    assert "(not in the model)" in render_text(ax)
    counts = np.reshape([int(text.get_text()) for text in ax.texts], (3, 2))
    assert counts[2].sum() == 9


def test_roc_curve_is_undefined_for_rows_of_one_class(render_text):
    model = tb.GaussianNB().fit(X, Y)
    assert "1 (no curve)" in render_text(plot.draw_roc(model, X[::2], Y[::2]))


def test_drawing_on_provided_axes_changes_neither_figure_nor_rcparams():
    model = tb.GaussianNB().fit(X, Y)
    original_params = dict(matplotlib.rcParams.copy())
    figure = Figure()
    axes = list(figure.subplots(1, 6))
    assert plot.draw_boundary(model, X, Y, axes=axes[:2]) == axes[:2]
    assert plot.draw_likelihoods(model, X, Y, axes=axes[2:4]) == axes[2:4]
    assert plot.draw_confusion(model, X, Y, ax=axes[4]) is axes[4]
    assert plot.draw_roc(model, X, Y, ax=axes[5]) is axes[5]
    assert all(ax.has_data() for ax in axes)
    assert not (figure.legends or figure.texts)
    assert repr(dict(matplotlib.rcParams.copy())) == repr(original_params)


@pytest.mark.parametrize(("lang", "period"), [("en", "."), ("zh", "。")])
def test_single_panel_figures_draw_only_on_provided_axes(render_text, lang, period):
    model = tb.TAN().fit(X, Y)
    scores = np.arange(2), Y, model.predict_log_proba(X)
    figure = Figure((18, 14), layout="constrained")
    axes = iter(figure.subplots(3, 4).flat)
    plot.draw_structure(model, target="$y^$", lang=lang, ax=next(axes))
    plot.draw_top_features(model, 3, lang=lang, axes=next(axes))
    plot.draw_evidence(model, X, Y, lang=lang, axes=next(axes))
    plot.draw_correlations(model, X, Y, lang=lang, ax=next(axes))
    plot.draw_qq(tb.GaussianNB().fit(X, Y), X, Y, lang=lang, axes=next(axes))
    for draw in plot.draw_precision_recall, plot.draw_reliability, plot.draw_threshold:
        draw(*scores, lang=lang, ax=next(axes))
    plot.draw_alpha({0: 0.7, 0.1: 0.9, 1: 0.8}, lang=lang, ax=next(axes))
    curves = {"_$a^$": tb.learning_curve(tb.GaussianNB(), X, Y)}
    plot.draw_learning_curves(curves, lang=lang, ax=next(axes))
    assert "$y^$" in render_text(figure.axes[0])
    assert all(plot.caption(ax).endswith(period) for ax in figure.axes[:10])
    assert not (figure.legends or figure.texts)


def test_captions_report_poor_predictions():
    classes = np.array(["a", "b"])
    log_proba = np.log(np.tile([0.99, 0.01], (120, 1)))
    roc_caption = plot.caption(plot.draw_roc_of_scores(classes, Y, log_proba))
    assert "near or below the diagonal" in roc_caption
    reliability_caption = plot.caption(plot.draw_reliability(classes, Y, log_proba))
    assert "50.0% of rows, so it is overconfident" in reliability_caption
    confusion_ax = plot.draw_confusion_of_metrics(compute_metrics(classes, Y, log_proba))
    assert "never predicts “b”" in plot.caption(confusion_ax)


def test_likelihood_caption_reports_class_overlap():
    caption = plot.caption(plot.draw_likelihoods(tb.GaussianNB().fit(X, Y), X, Y))
    assert "least in “column 0”" in caption
    assert "more than 75% in “column 2”" in caption


@pytest.mark.parametrize("show_rows", [True, False])
def test_show_rows_controls_points_and_rare_categories(render_text, show_rows):
    frame = pl.DataFrame({"name": ["secret", *np.array(["a", "b"])[Y[1:]]], "size": X[:, 0]})
    model = tb.MixedNB().fit(frame, Y)
    draw_functions = plot.draw_boundary, plot.draw_likelihoods, plot.draw_evidence, plot.draw_qq
    figures = [draw(model, frame, Y, show_rows=show_rows) for draw in draw_functions]
    figures.append(plot.draw_top_features(model, show_rows=show_rows))
    assert ("secret" in "".join(map(render_text, figures))) == show_rows
    lines = [line for axes in figures for ax in axes for line in ax.lines]
    assert any(line.get_linestyle() == "None" for line in lines) == show_rows


def test_top_features_use_show_rows_of_plot_data(render_text):
    model = tb.TextNB().fit(TEXTS, Y)
    visible_data = PlotData.from_estimator(model, TEXTS, Y)
    assert "tasty" in render_text(plot.draw_top_features(visible_data))
    with pytest.raises(plot.NothingToDraw):
        plot.draw_top_features(PlotData.from_estimator(model, TEXTS, Y, show_rows=False))


def test_bayes_figure_shows_prior_posterior_and_joint():
    result = tb.posterior(prevalence=0.01, sensitivity=0.99, false_positive_rate=0.05)
    bar_ax, table_ax = plot.draw_bayes(result)
    assert [bar.get_width() for bar in bar_ax.patches] == pytest.approx([0.01, 0.99, 1 / 6, 5 / 6])
    cell_texts = {cell.get_text().get_text() for cell in table_ax.tables[0].get_celld().values()}
    assert {"0.0099", "0.0495", "0.0594"} <= cell_texts


def test_pyplot_is_not_imported():
    code = (
        "import sys, tallybayes.plot, tallybayes.reporting.builder;"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_invalid_arguments_raise_input_error():
    model = tb.GaussianNB().fit(X, Y)
    with pytest.raises(InputError, match="Call fit first"):
        plot.draw_roc(tb.GaussianNB(), X, Y)
    with pytest.raises(InputError, match="none of the model's classes"):
        plot.draw_roc(model, X, Y + 5)
    with pytest.raises(InputError, match='cannot show "column 9"'):
        plot.draw_likelihoods(model, X, Y, columns=[9])
    with pytest.raises(InputError, match="columns is empty"):
        plot.draw_likelihoods(model, X, Y, columns=[])
    with pytest.raises(InputError, match="one or two"):
        plot.draw_boundary(model, X, Y, columns=[0, 1, 2])
    with pytest.raises(InputError, match="needs 2 axes"):
        plot.draw_boundary(model, X, Y, axes=Figure().subplots())
    with pytest.raises(InputError, match='one of "en", "zh", got \'fr\''):
        plot.draw_roc(model, X, Y, lang="fr")
    with pytest.raises(plot.NothingToDraw, match="no edges"):
        plot.draw_structure(model)
    with pytest.raises(InputError, match="must map each name to a result"):
        plot.draw_learning_curves({"rows": [1], "test": [[1]]})
    with pytest.raises(InputError, match="0 or more"):
        plot.draw_alpha({-1: 0.5, 1: 0.5})
    with pytest.raises(InputError, match="one class"):
        plot.draw_boundary(tb.GaussianNB().fit(X, Y * 0), X, Y * 0)
    with pytest.raises(InputError, match='edges refers to "c"'):
        plot.draw_graph(None, ["a", "b"], [("a", "c")])
