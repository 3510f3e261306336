"""The report's numbers and statements, against independent computations."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallybayes as tb
from tallybayes import plot
from tallybayes.reporting.analysis import comparison
from tallybayes.training.out_of_fold.splits import assign_folds

pytestmark = pytest.mark.usefixtures("stub_figures")


@pytest.fixture
def run_report(tmp_path):
    """A function that reports on a frame whose last column is the target."""
    return lambda frame, **params: tb.report(
        frame.write_csv().encode(), frame.columns[-1], tmp_path, **params
    )


def make_correlated_frame(row_count=200):
    """Return two correlated columns. Their difference, invisible to Naive Bayes, is the signal."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % 2
    common = rng.normal(size=row_count)
    return pl.DataFrame({"a": common, "b": common + rng.normal(y * 0.5, 0.2), "y": y})


def make_text_frame(row_count=120):
    rng = np.random.default_rng(1)
    words = np.array(["zebra", "quokka", "narwhal", "ibex", "okapi", "tapir", "new york"])
    y = np.arange(row_count) % 2
    texts = [
        " ".join(rng.choice(words[label : label + 6], 4)) + f" w{index}"
        for index, label in enumerate(y)
    ]
    return pl.DataFrame({"text": texts, "y": y})


def get_compared_models(report):
    return {model["name"]: model for model in report.summary["comparison"]["models"]}


def test_comparison_uses_same_folds_and_reports_significant_loss(run_report):
    frame = make_correlated_frame()
    report = run_report(frame, model="gaussian")
    models = get_compared_models(report)
    X = frame.drop("y").to_numpy()
    y = frame["y"].to_numpy()
    cv = PredefinedSplit(assign_folds(y))
    logistic = make_pipeline(StandardScaler(), LogisticRegression())
    logistic_pred = cross_val_predict(logistic, X, y, cv=cv)
    gaussian_pred = cross_val_predict(tb.GaussianNB(), X, y, cv=cv)
    assert models["logistic"]["accuracy"] == np.mean(logistic_pred == y)
    assert models["reported"]["accuracy"] == report.summary["metrics"]["accuracy"]
    discordant_wins = (gaussian_pred == y)[gaussian_pred != logistic_pred]
    expected_p_value = stats.binomtest(discordant_wins.sum(), len(discordant_wins)).pvalue
    assert models["logistic"]["p_value"] == pytest.approx(expected_p_value)
    assert "GaussianNB is not the most accurate" in " ".join(report.summary["verdict"]["findings"])

    residuals = X - np.array([X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)])[y]
    strongest_pair = report.summary["assumptions"]["pairs"][0]
    assert strongest_pair["value"] == pytest.approx(np.corrcoef(residuals.T)[0, 1])
    assert "counts their shared evidence twice" in report.html


@pytest.mark.parametrize(
    ("model", "estimator"), [("mixed", tb.MixedNB()), ("auto", tb.AutoNB()), ("tan", tb.TAN())]
)
def test_folds_and_misclassifications_match_cross_validate(run_report, loans, model, estimator):
    summary = run_report(loans, model=model, compare="none").summary
    y = loans["defaulted"].to_numpy()
    expected = tb.cross_validate(estimator, loans.drop("defaulted"), y)
    assert summary["metrics"]["log_loss"] == pytest.approx(expected.metrics["log_loss"])
    assert summary["fold_accuracies"] == pytest.approx(expected.fold_scores())

    error_confidence = expected.proba.max(axis=1) * (expected.predicted != y)
    row_indices = np.argsort(-error_confidence)[:5]
    errors = summary["mistakes"]
    assert [error["place"] for error in errors] == [f"row {index + 2}" for index in row_indices]
    assert [error["probability"] for error in errors] == pytest.approx(
        error_confidence[row_indices]
    )
    assert all(error["reasons"] for error in errors)


@pytest.mark.parametrize(
    ("params", "formula"),
    [
        ({}, r"w_t \, e_{tk}(x)"),
        ({"model": "aode"}, r"\prod_{j \ne i}"),
        ({"model": "kdb"}, r"N(x_j, u_j, c_k)"),
        ({"kinds": {"age": "kde", "income": "log", "late_payments": "poisson"}}, r"\rho_{kj}"),
        ({"model": "mixed", "settings": {"calibrate": "temperature", "threshold": 0.3}}, r"\tau"),
        ({"model": "mixed", "settings": {"balance": "weights", "unsure_below": 0.7}}, r"\sigma"),
    ],
)
def test_formulas_and_breakdown_describe_saved_model(run_report, loans, params, formula):
    report = run_report(loans, compare="none", **params)
    assert formula in (report.output_directory / "report.tex").read_text("utf-8")
    breakdown = report.summary["model"]["worked"]
    log_factors = [breakdown["log_prior"], *(values for _, values in breakdown["factors"])]
    joint = np.exp(np.sum(log_factors, axis=0) + (breakdown["log_more"] or 0))
    assert joint / joint.sum() == pytest.approx(breakdown["posterior"])
    row = loans[int(breakdown["place"].split()[1]) - 2].drop("defaulted")
    expected = tb.load(report.output_directory / "model.tb").predict_proba(row)[0]
    assert (breakdown["calibrated"] or breakdown["posterior"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "params", "estimators"),
    [
        ("loans", {"model": "mixed"}, {"GaussianNB", "CategoricalNB"}),
        ("loans", {"kinds": {"age": "quantile", "income": "log"}}, {"GaussianNB", "CategoricalNB"}),
        ("texts", {"model": "bernoulli"}, {"BernoulliNB"}),
        ("texts", {"model": "complement", "settings": {"weighting": "tfidf"}}, {"ComplementNB"}),
    ],
)
def test_textbook_models_agree_with_sklearn(run_report, loans, data, params, estimators):
    summary = run_report(loans if data == "loans" else make_text_frame(), **params).summary
    agreement = summary["agreement"]
    assert set(agreement["estimators"]) == estimators
    assert agreement["equal_predictions"] == 1
    assert agreement["largest_difference"] < 1e-9
    assert summary["comparison"]["failed"] == []


def test_disagreement_with_sklearn_is_reported(run_report, loans):
    report = run_report(loans, model="mixed", settings={"ddof": 1})
    assert report.summary["agreement"]["largest_difference"] > 1e-4
    assert "the same up to rounding" not in report.html


@pytest.mark.parametrize("language", ["en", "zh"])
def test_leakage_warning_gives_accuracy_without_column(run_report, language):
    refund = pl.col("y") * 10 + pl.col("b") / 10
    frame = make_correlated_frame().select("a", refund=refund, y="y")
    summary = run_report(frame, model="gaussian", compare="none", lang=language).summary
    expected = tb.cross_validate(tb.GaussianNB(), frame.select("a"), frame["y"]).metrics
    (warning,) = summary["verdict"]["warnings"]
    assert "refund" in warning
    assert f"{expected['accuracy']:.1%}" in warning
    assert summary["model"]["drivers"][0]["column"] == "refund"


def test_noise_is_not_reported_as_above_baseline(run_report):
    frame = make_correlated_frame().select("a", "y")
    findings = run_report(frame, model="gaussian", compare="none").summary["verdict"]["findings"]
    assert "no better" in findings[1] or "not shown to be" in findings[1]


def test_most_dependent_word_pair_is_listed_first(run_report):
    pair = run_report(make_text_frame(), compare="none").summary["assumptions"]["pairs"][0]
    assert {pair["first"], pair["second"]} == {"new", "york"}
    assert pair["value"] == pytest.approx(1)


def test_compare_all_adds_four_baselines(run_report):
    report = run_report(make_correlated_frame(60), model="gaussian", compare="all", cv=2)
    models = get_compared_models(report)
    assert {"svm", "neighbours", "forest", "boosting", "logistic", "auto"} < set(models)
    assert all(model["seconds"] > 0 for model in models.values())


def test_sampled_comparison_states_sample_size(run_report, monkeypatch):
    monkeypatch.setattr(comparison, "_MAX_ROW_COUNT", 100)
    report = run_report(make_correlated_frame(), model="gaussian", holdout=0.3)
    assert report.summary["metrics"]["rows"] == 60
    assert "sample of 100 of the 200 rows" in report.html


@pytest.mark.parametrize(
    ("params", "expected_fold_count"),
    [({"cv": "loo"}, 10), ({"cv": 3, "repeats": 2}, 3), ({"cv": 20}, 10)],
)
def test_comparison_uses_at_most_ten_folds_of_one_repeat(run_report, params, expected_fold_count):
    summary = run_report(make_correlated_frame(40), model="tan", **params).summary
    assert summary["comparison"]["folds"] == expected_fold_count
    assert not summary["comparison"]["failed"]


@pytest.mark.parametrize("show_rows", [True, False])
def test_cell_values_are_quoted_only_with_rows(run_report, show_rows):
    sizes = pl.Series(["1", "2", "3", "4"] * 29 + ["Alice"] * 2 + ["5", "6"])
    frame = make_text_frame().select("text", size=sizes, y="y")
    output_directory = run_report(frame, model="mixed", rows=show_rows).output_directory
    for name in ("report.html", "report.tex", "summary.json"):
        content = (output_directory / name).read_text("utf-8")
        assert ("zebra" in content) == show_rows, name
        assert ("Alice" in content) == show_rows, name


@pytest.mark.parametrize("model", ["auto", "mixed", "tan"])
def test_dependence_table_matches_figure(run_report, model):
    codes, noise = np.random.default_rng(0).integers(0, 20, (2, 2500))
    categories = [f"v{code}" for code in codes]
    noisy_categories = [
        category if draw > 6 else None if draw > 3 else f"v{draw}"
        for category, draw in zip(categories, noise, strict=True)
    ]
    frame = make_correlated_frame(2500).select(
        "a", "b", c=pl.Series(categories), d=pl.Series(noisy_categories), y="y"
    )
    report = run_report(frame, model=model, compare="none", cv=2)
    saved_model = tb.load(report.output_directory / "model.tb")
    matrix = plot.draw_correlations(saved_model, frame.drop("y"), frame["y"]).images[0].get_array()
    listed = {pair["first"]: pair["value"] for pair in report.summary["assumptions"]["pairs"]}
    assert listed == pytest.approx({"a": matrix[0, 1], "c": matrix[2, 3]})


def test_breakdown_omits_factors_of_unused_columns(run_report):
    frame = make_correlated_frame().select("a", "b", constant=pl.lit(1.5), y="y")
    model = run_report(frame, model="auto", compare="none", cv=2, keep=["constant"]).summary[
        "model"
    ]
    factors = model["worked"]["factors"]
    assert model["left_out"]
    assert all(any(log_values) for _, log_values in factors)
    assert factors[-1][0] == "common to all classes"


def test_chinese_verdict_quotes_full_words_and_results_mention_duplicates(run_report):
    texts = ["送餐非常迅速", "非常迅速啊", "也非常迅速", "我要投诉", "投诉了", "必须投诉你"]
    frame = pl.DataFrame({"评论": texts * 8, "类别": [1, 1, 1, 0, 0, 0] * 8})
    report = run_report(frame, model="auto", kinds={"评论": "text"}, compare="none", cv=3)
    finding = report.summary["verdict"]["findings"][2]
    assert "“非常迅速”" in finding
    assert "“投诉”" in finding
    assert "“常迅”" not in finding
    assert "相同的文本不会同时" in report.html
    assert "字共现" in report.html
