"""Results from textbooks, papers and worked examples."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import tallybayes as tb

TEXT_PARAMS = {
    "char_multinomial": {},
    "char_bernoulli": {"variant": "bernoulli"},
    "char12_multinomial": {"ngram_range": (1, 2)},
    "char_tfidf_multinomial": {"weighting": "tfidf"},
}


@pytest.fixture(scope="module")
def expected_results(shared):
    return json.loads((shared / "worked/expected.json").read_text("utf-8"))


def load_example(shared, name):
    """Return the training columns, their labels, and the test table."""
    train = tb.read_table(shared / f"worked/{name}_train.csv")
    test = tb.read_table(shared / f"worked/{name}_test.csv")
    return train[:, :-1], train[:, -1], test


@pytest.mark.parametrize(
    ("alpha", "expected"), [(0, [1 / 15, 1 / 45]), (1, [28 / 459, 5 / 153])], ids=["4.1", "4.2"]
)
def test_li_hang_joint_probabilities(shared, alpha, expected):
    table = tb.read_table(shared / "worked/li_hang.csv")
    model = tb.MixedNB(alpha=alpha, prior_alpha=alpha).fit(table.drop("y"), table["y"])
    assert model.classes_.tolist() == [-1, 1]
    assert_allclose(np.exp(model.predict_joint_log_proba({"x1": 2, "x2": "S"})), [expected])


def test_watermelon_joint_probabilities(shared):
    table = tb.read_table(shared / "data/as-found/西瓜数据集3.0.csv")
    model = tb.MixedNB(alpha=0, ddof=1).fit(table.drop("好瓜"), table["好瓜"])
    assert model.classes_.tolist() == ["否", "是"]
    assert_allclose(np.exp(model.predict_joint_log_proba(table[:1])), [[6.858e-5, 0.05238]], 1e-4)


@pytest.mark.parametrize(("name", "expected"), [("rt_polarity", 0.790), ("subjectivity", 0.936)])
@pytest.mark.slow
def test_wang_and_manning_accuracy(shared, name, expected):
    table = pl.read_parquet(shared / f"data/text/{name}.parquet")
    model = tb.TextNB(ngram_range=(1, 2), weighting="presence")
    cv = StratifiedKFold(10, shuffle=True, random_state=0)
    # The authors' own tokens, which include punctuation.
    tokens = [text.split() for text in table["text"]]
    accuracies = cross_val_score(model, tokens, table["label"].to_numpy(), cv=cv)
    assert accuracies.mean() == pytest.approx(expected, abs=0.008)


def test_adult_error_rate(shared):
    table = pl.read_parquet(shared / "data/tables/adult.parquet").drop_nulls()
    train = table.filter(split="train").drop("split")
    test = table.filter(split="test").drop("split")
    numeric_columns = tuple(name for name, dtype in train.schema.items() if dtype.is_numeric())
    model = tb.MixedNB({numeric_columns: "mdl"}).fit(train.drop("income"), train["income"])
    assert 1 - model.score(test, test["income"]) == pytest.approx(0.161, abs=0.003)


def test_two_gaussians_example(shared, expected_results):
    X, y, test = load_example(shared, "gaussian")
    expected = expected_results["gaussian"]
    model = tb.GaussianNB().fit(X, y)
    assert_allclose(model.class_prior_, expected["prior"])
    assert_allclose(model.theta_, expected["mean"], 1e-12)
    assert_allclose(model.var_, expected["var_unsmoothed"], 1e-12)
    smoothed_model = tb.GaussianNB(var_smoothing=1e-9).fit(X, y)
    assert_allclose(smoothed_model.var_, expected["var_sklearn"], 1e-12)
    assert_allclose(model.predict_joint_log_proba(test)[0], expected["first_test_joint_log"])
    y_score = model.predict_proba(test)[:, 1]
    assert_allclose(y_score, expected["test_p1_unsmoothed"], 1e-10)
    assert confusion_matrix(test["y"], model.predict(test)).tolist() == expected["confusion"]
    assert roc_auc_score(test["y"], y_score) == pytest.approx(expected["roc_auc"])
    assert log_loss(test["y"], y_score) == pytest.approx(expected["log_loss"])


def test_height_and_weight_example(shared, expected_results):
    X, y, test = load_example(shared, "height_weight")
    expected = expected_results["height_weight"]
    assert_allclose(tb.GaussianNB().fit(X, y).var_, expected["var_unsmoothed"])
    for model in tb.GaussianNB().fit(X, y), tb.MixedNB().fit(X, y):
        assert_allclose(model.predict_joint_log_proba(test), expected["joint_log"])
        assert_allclose(model.predict_proba(test), expected["proba"])
        assert model.predict(test).tolist() == expected["pred"]


def test_iris_example(shared, expected_results):
    X, y, test = load_example(shared, "iris")
    expected = expected_results["iris"]
    model = tb.GaussianNB().fit(X, y)
    assert_allclose(model.class_prior_, expected["prior"])
    assert_allclose(model.theta_, expected["mean"])
    smoothed_model = tb.GaussianNB(var_smoothing=1e-9).fit(X, y)
    assert_allclose(smoothed_model.var_, expected["var_sklearn"], 1e-12)
    assert confusion_matrix(test["species"], model.predict(test)).tolist() == expected["confusion"]


@pytest.mark.parametrize("estimator_type", [tb.CategoricalNB, tb.MixedNB])
def test_two_categorical_columns_example(shared, expected_results, estimator_type):
    X, y, test = load_example(shared, "discrete")
    expected = [
        [expected_results["discrete"][key]["joint"][label] for label in "NS"]
        for key in ("row0_laplace", "row1_laplace_unseen_skipped")
    ]
    assert_allclose(np.exp(estimator_type().fit(X, y).predict_joint_log_proba(test)), expected)


@pytest.mark.parametrize("name", ["comments", "mail", "sms"])
def test_short_chinese_text_examples(shared, expected_results, name):
    if name == "comments":
        table = pl.read_csv(shared / "worked/comments.csv")
        X, y = table.filter(split="train").select("text", "label")
        test = table.filter(split="test")
    else:
        X, y, test = load_example(shared, name)
    cases = {key: case for key, case in expected_results[name].items() if key.startswith("char")}
    assert len(cases) == 3
    for key, expected in cases.items():
        model = tb.TextNB(tokens="char", **TEXT_PARAMS[key]).fit(X, y)
        assert len(model.vocabulary_) == expected["vocab_size"]
        assert_allclose(model.predict_proba(test["text"]), expected["proba"], 1e-9)
        assert model.predict(test["text"]).tolist() == expected["pred"]
