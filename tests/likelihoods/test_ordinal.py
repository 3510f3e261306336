"""An unseen number in a column of few integers is scored as the nearest training value."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb

UNSEEN = [-3, 0.4, 2, 2.5, 2.6, 3, 5, 12, 1000]
NEAREST = [0, 0, 1, 1, 4, 4, 4, 4, 4]
ESTIMATORS = [tb.AutoNB, tb.MixedNB, tb.TAN, tb.AODE, tb.KDB]
CONVERTERS = {
    "polars": lambda values: pl.DataFrame({"count": values}, strict=False),
    "pandas": lambda values: pd.DataFrame({"count": values}),
    "array": lambda values: np.array(values)[:, None],
    "rows": lambda values: [[value] for value in values],
    "with_strings": lambda values: {"count": values, "unit": ["cm"] * len(values)},
}


def generate_counts(offset=0):
    rng = np.random.default_rng(0)
    counts = rng.choice([0, 1, 4], 600)
    return (counts + offset).tolist(), rng.random(600) < 0.1 + counts / 5


@pytest.mark.parametrize("offset", [0, -2])
@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unseen_number_is_scored_as_nearest_category(estimator, convert, offset, tmp_path):
    counts, y = generate_counts(offset)
    estimator().fit(convert(counts), y).save(tmp_path / "a.model")
    model = tb.load(tmp_path / "a.model")
    unseen = [value + offset for value in UNSEEN]
    expected = model.predict_proba(convert([value + offset for value in NEAREST]))
    assert expected[-1, 1] > 0.8
    assert_allclose(model.predict_proba(convert(unseen)), expected)
    assert_allclose(model.predict_proba(convert(unseen[-1:])), expected[-1:])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unseen_number_is_ignored_in_declared_categorical_column(estimator):
    counts, y = generate_counts()
    model = estimator(columns={"count": "categorical"}).fit({"count": counts}, y)
    assert model.predict_proba({"count": [12]})[0, 1] == pytest.approx(y.mean(), abs=0.05)


def test_auto_update_counts_unseen_number_as_nearest_category():
    counts, y = generate_counts()
    models = [tb.AutoNB().fit({"count": counts}, y) for _ in range(2)]
    for model, value in zip(models, [4, 7], strict=True):
        model.partial_fit({"count": [value]}, [True])
    assert_allclose(*(model.predict_proba({"count": [4, 7, 12]}) for model in models))


@pytest.mark.parametrize("model_name", ["auto", "mixed", "tan"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_train_command_infers_ordinal_column(cli, model_name, is_declared):
    counts, y = generate_counts()
    pl.DataFrame({"count": counts, "y": y}).write_csv("a.csv")
    options = ["--kind", "count=category"] if is_declared else []
    cli("train", "a.csv", "-y", "y", "--model", model_name, "-o", "a.model", *options)
    known, unseen = tb.load("a.model").predict_proba({"count": [4, 12]})[:, 1]
    assert (unseen == pytest.approx(known)) != is_declared


@pytest.mark.parametrize("row_index", [5, 199])
@pytest.mark.parametrize(("unseen", "nearest"), [(-1, 0), (9, 3), (1.7, 2)])
def test_single_unseen_number_is_found_in_large_array(row_index, unseen, nearest):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(200, 3)).astype(type(unseen))
    model = tb.MixedNB().fit(X, X[:, 1] > 1)
    X[row_index, 1] = nearest
    expected = model.predict_proba(X)
    X[row_index, 1] = unseen
    assert_allclose(model.predict_proba(X), expected)
    assert X[row_index, 1] == unseen
