"""`check_drift` compares new rows with summaries that follow the model's statistics."""

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes import jobs

ESTIMATORS = [
    tb.AutoNB(),
    tb.MixedNB(),
    tb.TAN(),
    tb.Balanced(tb.MixedNB()),
    *(tb.MixedNB({"debt_ratio": kind}) for kind in ("kde", "quantile", "yeo-johnson")),
]


@pytest.fixture
def loans(examples):
    table = pl.read_csv(examples / "loans.csv")
    return table.drop("defaulted"), table["defaulted"]


def get_drift(model, X, column):
    return model.check_drift(X).row(by_predicate=pl.col("column") == column, named=True)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_training_rows_have_no_drift_and_changed_columns_do(estimator, loans):
    X, y = loans
    model = estimator.fit(X, y)
    drift = model.check_drift(X)
    assert drift.columns == ["column", "psi", "unseen", "missing", "out_of_range"]
    assert drift["column"].to_list() == X.columns
    assert drift["missing"].to_list() == pytest.approx(np.divide(X.null_count().row(0), X.height))
    assert drift["psi"].max() < 0.001
    assert drift["unseen"].max() == 0
    assert drift["out_of_range"].max() < 0.01

    changed = X.with_columns(pl.col("debt_ratio") * 100, pl.col("home") + "?")
    assert get_drift(model, changed, "debt_ratio")["out_of_range"] > 0.95
    assert get_drift(model, changed, "debt_ratio")["psi"] > 1
    assert get_drift(model, changed, "home")["unseen"] == 1


def test_psi_matches_its_formula():
    model = tb.CategoricalNB().fit({"color": ["red"] * 3 + ["blue"]}, ["a", "a", "b", "b"])
    drift = get_drift(model, {"color": ["red", "blue", None]}, "color")
    expected = (0.5 - 0.75) * np.log(0.5 / 0.75) + (0.5 - 0.25) * np.log(0.5 / 0.25)
    assert drift["psi"] == pytest.approx(expected)


def test_gaussian_psi_is_the_squared_standardized_shift():
    model = tb.GaussianNB().fit([[0.0], [4.0], [0.0], [4.0]], [0, 0, 1, 1])
    assert get_drift(model, [[3.0]], 0)["psi"] == pytest.approx(0.25)


@pytest.mark.parametrize("estimator", [tb.AutoNB(), tb.MixedNB(), tb.TAN()], ids=repr)
def test_summary_follows_update_forget_and_merge(estimator, loans):
    X, y = loans
    new_X = X.head(30).with_columns(home=pl.lit("houseboat"))
    model = estimator.fit(X, y).partial_fit(new_X, y[:30])
    assert get_drift(model, new_X, "home")["unseen"] == 0
    assert get_drift(model.forget(new_X, y[:30]), new_X, "home")["unseen"] == 1
    model.merge(model.empty().partial_fit(new_X, y[:30]))
    assert get_drift(model, new_X, "home")["unseen"] == 0


def test_text_without_known_terms_is_unseen():
    model = tb.TextNB().fit(["free prize", "team meeting"], ["spam", "ham"])
    assert model.check_drift(["free lunch", None, "zebra", " "]).row(0) == (0, None, 0.25, 0.5, 0)


def test_column_without_summary_has_null_values():
    model = tb.MultinomialNB().fit([[3, 0], [0, 3]], [0, 1])
    assert model.check_drift([[np.nan, 1]]).row(0) == (0, None, None, 1, None)


@pytest.mark.parametrize("method", ["partial_fit", "merge"])
def test_python_update_discards_the_stored_range(method, tmp_path):
    jobs.train(b"x,y\n1.5,a\n2.5,a\n3.5,b\n4.5,b\n", "y", tmp_path / "m.tb", model="gaussian")
    model = tb.load(tmp_path / "m.tb")
    X = {"x": [5.0]}
    assert get_drift(model, X, "x")["out_of_range"] == 1
    if method == "merge":
        model.merge(model.empty().partial_fit(X, ["b"]))
    else:
        model.partial_fit(X, ["b"])
    assert get_drift(model, X, "x")["out_of_range"] == 0


@pytest.mark.parametrize("estimator", [tb.AutoNB(), tb.MixedNB(), tb.TAN()], ids=repr)
def test_new_number_of_an_ordinal_column_is_out_of_range_not_unseen(estimator, loans):
    X, y = loans
    new_X = X.head(4).with_columns(late_payments=pl.Series([1.0, 1.5, 12.0, 40.0]))
    drift = get_drift(estimator.fit(X, y), new_X, "late_payments")
    assert (drift["unseen"], drift["out_of_range"]) == (0, 0.5)
