"""Conversion of Parquet dtypes."""

from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, ReadOptions, read_source, read_table


def test_dtype_conversion(tmp_path):
    path = tmp_path / "a [1].parquet"
    columns = {
        "small": pl.Series([1, 2], dtype=pl.UInt8),
        "real": [1.5, float("nan")],
        "money": [Decimal("1.25"), Decimal("2.50")],
        "category": pl.Series(["1", "2"], dtype=pl.Categorical),
        "day": [date(2024, 1, 2), None],
        "flag": [True, False],
        "nested": [[1], [2]],
    }
    pl.DataFrame(columns).write_parquet(path)
    with pytest.raises(InputError, match=r"drop=\['nested'\]"):
        read_source(path)
    assert read_source(path, ReadOptions(na=("2",)), skip=["nested"]).frame.rows() == [
        (1, 1.5, 1.25, "1", date(2024, 1, 2), True, [1]),
        (None, None, 2.5, None, None, False, [2]),
    ]
    specs = dict.fromkeys(["small", "real", "day", "flag"], ColumnSpec("category"))
    result = read_source(path, ReadOptions(na=("x",)), column_specs=specs, specified_only=True)
    assert result.frame[list(specs)].rows() == [
        ("1", "1.5", "2024-01-02", "true"),
        ("2", None, None, "false"),
    ]


def test_durations_are_seconds_unless_declared_categorical(tmp_path):
    path = tmp_path / "no_suffix"
    pl.DataFrame({"wait": [timedelta(seconds=90.5), None]}).write_parquet(path)
    assert read_table(path)["wait"].to_list() == [90.5, None]
    assert read_table(path, kinds={"wait": "category"})["wait"][0] == "0:01:30.500000"
