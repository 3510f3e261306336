"""The native frame adapters, compared with reading the same frames through Narwhals."""

import datetime
from decimal import Decimal
from itertools import combinations_with_replacement

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallybayes as tb
from tallybayes.preprocessing import frames
from tallybayes.preprocessing.encoding import factorize_column
from tallybayes.preprocessing.input_table import FrameTable
from tallybayes.preprocessing.inputs import to_input_table

COLUMNS = [
    pl.Series([1, 2, 3, 2], dtype=pl.Int8),
    pl.Series([30_001, None, 30_002, 30_002], dtype=pl.Int16),
    pl.Series([2**31 - 1, 2**31 - 2, None, 7], dtype=pl.Int32),
    pl.Series([2**60, 2**60 + 1, 2**60 + 1, 2**60 + 1]),
    pl.Series([2**60, 2**60 + 1, None, 2**60 + 1]),
    pl.Series([2**63 + 1, 2**63, 1, 1], dtype=pl.UInt64),
    pl.Series([None] * 4, dtype=pl.Float64),
    pl.Series([0.1, 0.2, None, 0.1], dtype=pl.Float32),
    pl.Series([0.1, float("nan"), 0.3, 0.1]),
    pl.Series([True, False, None, True]),
    pl.Series(["a", None, "b", "a"]),
    pl.Series(["a", None, "b", "a"], dtype=pl.Categorical),
    pl.Series([Decimal("1.50"), Decimal("2.25"), None, Decimal("1.50")]),
    pl.Series([datetime.date(2020, 1, day) for day in (1, 2, 2, 1)]),
]


def to_nullable_pandas(frame):
    """Convert to pandas' nullable dtypes, except for columns with fractional values."""
    original = frame.to_pandas()
    nullable = original.convert_dtypes()
    float_columns = [name for name, dtype in nullable.dtypes.items() if dtype.kind == "f"]
    return nullable.assign(**{name: original[name] for name in float_columns})


CONVERTERS = {
    "polars": lambda frame: frame,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "nullable pandas": to_nullable_pandas,
}


def fit_and_summarize(X, y):
    """Return the categories, the inferred column types and the probabilities learned from `X`."""
    categorical = tb.MixedNB("categorical").fit(X, y)._model
    categories = categorical.likelihoods[0].get_categories(categorical.statistics[0])
    mixed = tb.MixedNB().fit(X, y)
    return categories, mixed.kinds_, mixed.predict_proba(X).round(9).tolist()


@pytest.mark.parametrize("repeat_count", [1, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("library", CONVERTERS)
def test_all_adapter_paths_agree_for_each_dtype_pair(library, repeat_count, monkeypatch):
    y = [0, 0, 1, 1] * repeat_count
    for first, second in combinations_with_replacement(COLUMNS, 2):
        frame = pl.concat([pl.DataFrame({"a": first, "b": second})] * repeat_count, rechunk=False)
        X = CONVERTERS[library](frame)
        assert not isinstance(to_input_table(X), FrameTable)
        expected = fit_and_summarize(X, y)
        with monkeypatch.context() as patch:
            for limit in "_MAX_MATRIX_SIZE", "_MAX_SHORT_MATRIX_SIZE", "_MAX_SHORT_ROW_COUNT":
                patch.setattr(frames, limit, 0)
            assert fit_and_summarize(X, y) == expected, frame.schema
            patch.setattr(frames, "_get_adapter", lambda data_type: None)
            assert isinstance(to_input_table(X), FrameTable)
            assert fit_and_summarize(X, y) == expected, frame.schema


@pytest.mark.parametrize("row_count", [4, 100, 5000])
@pytest.mark.parametrize("library", CONVERTERS)
def test_keep_dtypes_preserves_integer_columns(library, row_count):
    integers = np.arange(row_count) % 2
    X = CONVERTERS[library](pl.DataFrame({"count": integers, "size": integers + 0.5}))
    table = to_input_table(X, keep_dtypes=True)
    assert list(map(repr, factorize_column(table, 0).values)) == ["0", "1"]
    assert factorize_column(table, 1).values == [0.5, 1.5]


@pytest.mark.parametrize("series_class", [pd.Series, pl.Series])
def test_integer_labels_keep_their_dtype(series_class):
    labels = np.array([-3, 200, 200, -3], np.int16)
    model = tb.GaussianNB().fit([[0], [1], [2], [-1]], series_class(labels))
    assert model.classes_.dtype == np.int16
    assert model.predict([[-1], [2]]).tolist() == [-3, 200]


@pytest.mark.parametrize("row_count", [40, 12_000])
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_arrow().to_batches()[0],
        lambda frame: frame.to_arrow(compat_level=pl.CompatLevel.newest()),
        lambda frame: frame.cast({"size": pl.Int128}),
        nw.from_native,
    ],
    ids=["record batch", "string views", "int128", "narwhals"],
)
def test_uncommon_frames_keep_names_and_values(convert, row_count):
    y = np.arange(row_count) % 2
    size = y + np.arange(row_count) % 3
    frame = pl.DataFrame({"size": size, "letter": np.array(list("abcd"))[size]})
    model = tb.MixedNB().fit(convert(frame), y)
    expected = tb.MixedNB().fit(frame, y).predict_proba(frame)
    np.testing.assert_allclose(model.predict_proba(convert(frame["letter", "size"])), expected)
    subset = to_input_table(convert(frame)).take_rows(np.array([3, 0]))
    assert subset.get_texts(1).values == ["b", "a"]


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame([[1, 2, 3]], columns=list("aba")), pa.table([[1], [2], [3]], names=list("aba"))],
)
def test_duplicate_column_name_raises(frame):
    with pytest.raises(tb.InputError, match=r'several columns named "a"\.'):
        tb.GaussianNB().fit(frame, [0])


def test_forget_rejects_lazy_frame():
    frame = pl.DataFrame({"a": [0.0, 1, 2, 3]})
    with pytest.raises(tb.InputError, match="Collect"):
        tb.GaussianNB().fit(frame, [0, 0, 1, 1]).forget(frame.lazy(), [0, 0, 1, 1])
