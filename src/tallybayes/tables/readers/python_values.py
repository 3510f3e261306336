"""Building a frame from Python values, whose type can vary within a JSON or SQLite column."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import polars as pl

from tallybayes.tables.column_names import deduplicate_names

_MAX_EXACT_INTEGER = 2**53


def build_frame(names: list[str], columns: Iterable[Sequence[Any]]) -> pl.DataFrame:
    """Build a frame. Mixed numeric types become floats, and other mixed types become strings."""
    named_columns = zip(deduplicate_names(names), columns, strict=False)
    return pl.DataFrame([_build_series(values).alias(name) for name, values in named_columns])


def _are_long_integers(values: Sequence[int | float | Decimal | None]) -> bool:
    """Return whether all `values` are integers, and a float would round one of them."""
    numbers = [value for value in values if value is not None]
    if not any(
        not isinstance(number, float) and abs(float(number)) >= _MAX_EXACT_INTEGER
        for number in numbers
    ):
        return False
    return all(math.isfinite(number) and number == int(number) for number in numbers)


def _build_series(values: Sequence[Any]) -> pl.Series:
    value_types = set(map(type, values)) - {NoneType}
    if len(value_types) == 1 and value_types <= {int, bool, bytes, date, datetime, timedelta}:
        with suppress(OverflowError, TypeError):
            return pl.Series(values, dtype=pl.Int64 if value_types == {int} else None)
    elif value_types <= {int, float, Decimal}:
        if value_types != {float} and _are_long_integers(values):
            return _build_series([None if value is None else int(value) for value in values])
        floats = [None if value is None else float(value) for value in values]
        return pl.Series(floats, dtype=pl.Float64)
    elif value_types == {time} and not any(value and value.tzinfo for value in values):
        return pl.Series(values, dtype=pl.Time)  # this type would discard a UTC offset
    elif value_types == {str}:
        with suppress(UnicodeError):
            return pl.Series(values, dtype=pl.String)
    # A lone surrogate is valid in JSON but not in UTF-8.
    encoded = [None if value is None else str(value).encode(errors="replace") for value in values]
    return pl.Series(encoded, dtype=pl.Binary).cast(pl.String)
