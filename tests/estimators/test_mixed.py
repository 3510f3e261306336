"""`MixedNB`: its parameters, kind inference, and input from each data frame library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tallybayes as tb

RNG = np.random.default_rng(0)
LABELS = np.arange(600) % 3
SKEWED = RNG.gamma(2 + 2 * LABELS, 3.0)
COUNTS = RNG.poisson(np.array([[1, 2, 3, 1], [3, 2, 1, 1], [1, 4, 1, 2]])[LABELS])

ROW_INDICES = range(60)
TABLE = {
    "size": [None if row % 7 == 0 else float(SKEWED[row]) for row in ROW_INDICES],
    "rating": [None if row % 9 == 0 else int(min(COUNTS[row, 0], 3)) for row in ROW_INDICES],
    "color": [None if row % 5 == 0 else "红绿蓝"[row % 4 % 3] for row in ROW_INDICES],
    "member": [None if row % 11 == 0 else bool(COUNTS[row, 1] > 2) for row in ROW_INDICES],
    "paid": [bool(COUNTS[row, 2] > 1) for row in ROW_INDICES],
    "note": [None if row % 8 == 0 else f"order {row} came on day {row % 3}" for row in ROW_INDICES],
}
Y = LABELS[: len(ROW_INDICES)]
KINDS = ["gaussian", "categorical", "categorical", "bernoulli", "bernoulli", "text"]
CONVERTERS = {
    "dict": dict,
    "dict of series": lambda table: dict(pd.DataFrame(table).items()),
    "dict with NaN": lambda table: {
        name: [np.nan if value is None else value for value in values]
        for name, values in table.items()
    },
    "records": lambda table: pd.DataFrame(table).to_dict("records"),
    "sparse records": lambda table: [
        {name: value for name, value in row.items() if value is not None}
        for row in pl.DataFrame(table).to_dicts()
    ],
    "pandas": pd.DataFrame,
    "pandas objects": lambda table: pd.DataFrame(table, dtype=object, index=range(60, 0, -1)),
    "pandas nullable": lambda table: pd.DataFrame(table).convert_dtypes(),
    "pandas on arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas category": lambda table: pd.DataFrame(table).astype({"color": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda table: pl.DataFrame(table).cast({"color": pl.Categorical}),
    "polars decimal": lambda table: pl.DataFrame(table).cast({"rating": pl.Decimal(8, 2)}),
    "arrow": pa.table,
    "arrow dictionary": lambda table: pa.table(
        table | {"color": pa.array(table["color"]).dictionary_encode()}
    ),
}


def test_prior_alpha_smooths_class_prior():
    model = tb.MixedNB(prior_alpha=2).fit([[0.5]] * 4, [0, 1, 1, 1])
    assert_allclose(model.class_prior_, [3 / 8, 5 / 8])


@pytest.mark.parametrize("converter_name", CONVERTERS)
@pytest.mark.parametrize("columns", [None, "categorical"])
def test_model_is_independent_of_frame_library(converter_name, columns):
    rows = [list(row) for row in zip(*TABLE.values(), strict=True)]
    expected = tb.MixedNB(columns or KINDS).fit(rows, Y)
    X = CONVERTERS[converter_name](TABLE)
    model = tb.MixedNB(columns).fit(X, Y)
    assert model.kinds_ == dict(zip(TABLE, expected.kinds_.values(), strict=True))
    for X_test in X, pl.DataFrame(TABLE):
        assert_allclose(model.predict_proba(X_test), expected.predict_proba(rows))


@pytest.mark.parametrize("model", [tb.MixedNB("categorical"), tb.CategoricalNB()], ids=repr)
@pytest.mark.parametrize("train_container", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("test_container", [pd.DataFrame, pl.DataFrame, dict])
def test_boolean_categories_match_across_libraries(model, train_container, test_container):
    table = {"paid": [True, False]}
    probabilities = model.fit(train_container(table), [0, 1]).predict_proba(test_container(table))
    assert_allclose(probabilities, [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


def test_columns_match_by_name():
    frame = pl.DataFrame(TABLE)
    model = tb.MixedNB().fit(frame, Y)
    assert model.feature_names_in_.tolist() == list(TABLE)
    reordered = frame.select(pl.lit(0).alias("extra"), *reversed(TABLE))
    assert_allclose(model.predict_proba(reordered), model.predict_proba(frame))
    assert_allclose(model.predict_proba(frame.row(1, named=True)), model.predict_proba(frame[1]))
    with pytest.raises(tb.InputError, match=r'"color"\. Did you mean "colors"'):
        model.predict(frame.rename({"color": "colors"}))
    with pytest.raises(tb.InputError, match='column "size", row 2: "n/k" is not a number'):
        model.predict(TABLE | {"size": ["1", "n/k", *["2"] * 58]})


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda texts: [[text] for text in texts],
        lambda texts: [{"note": text} for text in texts],
        lambda texts: {"note": [text.split() for text in texts]},
        lambda texts: pl.DataFrame({"note": [text.split() for text in texts]}),
    ],
)
def test_single_text_column_is_parsed_consistently(convert):
    texts = ["win a big prize", "see you at noon today"]
    expected = tb.TextNB().fit(texts * 2, [1, 0] * 2).predict_proba(texts)
    model = tb.MixedNB().fit(convert(texts), [1, 0]).partial_fit(convert(texts), [1, 0])
    assert_allclose(model.predict_proba(convert(texts)), expected)


@pytest.mark.parametrize(("X", "expected_kind"), [(COUNTS, "counts"), (COUNTS - 1, "gaussian")])
def test_sparse_matrix_is_counts_unless_it_has_negative_values(X, expected_kind):
    assert set(tb.MixedNB().fit(sparse.csr_array(X), LABELS).kinds_.values()) == {expected_kind}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"columns": {"sise": "log"}}, 'Did you mean "size"'),
        ({"columns": {"size": "gausian"}}, 'Did you mean "gaussian"'),
        ({"columns": {"size": "log", 0: "kde"}}, "twice"),
        ({"columns": {"rating": "counts"}}, "by itself"),
        ({"columns": {"color": "kde"}}, 'column "color", row 2'),
        ({"text": {"ngram_rang": (1, 2)}}, 'Did you mean "ngram_range"'),
        ({"columns": "categorical", "text": {"variant": "other"}}, "variant"),
        ({"columns": "categorical", "text": {"k_best": 0}}, "k_best"),
        ({"prior_alpha": 1, "class_prior": [1, 1, 1]}, "prior_alpha"),
    ],
)
def test_invalid_parameters_raise(params, message):
    with pytest.raises(tb.InputError, match=message):
        tb.MixedNB(**params).fit(TABLE, Y)
