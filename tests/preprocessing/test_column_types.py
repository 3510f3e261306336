"""Inference of column types."""

import pytest

from tallybayes.preprocessing.column_types import infer_column_type


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([0.5, 1.5] * 20, "gaussian"),
        (list(range(11)) * 20, "gaussian"),
        ([1, 2] * 600 + [2.5], "gaussian"),
        ([170, 175, 160], "gaussian"),
        ([1, 2, 3, None] * 20, "categorical"),
        ([True, None, False], "bernoulli"),
        (["red", "blue", "red"], "categorical"),
        (["New York", "Los Angeles", "Rome"] * 20, "categorical"),
        ([f"id{n}" for n in range(50)], "categorical"),
        (["北京", "上海", "广州"], "categorical"),
        ([1, "two", 3], "categorical"),
        ([f"parcel {n} came late" for n in range(50)], "text"),
        ([["a", "b"], None, ["c"]], "text"),
    ],
)
def test_infer_column_type(column, expected):
    assert infer_column_type(column) == expected
