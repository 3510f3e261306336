"""The LIBSVM reader."""

import io
import re

import polars as pl
lazy from sklearn.datasets import load_svmlight_file

from tallybayes.tables.limits import check_sparse_shape
from tallybayes.tables.locations import ReadError
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest

_FEATURE_NAME = re.compile(r"f\d+")


def read_libsvm(text: str, request: ReadRequest) -> RawTable:
    """Read the dense columns `label`, `f1`, `f2` ..., named by the file's feature indices."""
    try:
        X, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ReadError("tables.source.invalid_libsvm", reason=str(error)) from error
    row_count, column_count = X.shape
    requested_names = set(filter(_FEATURE_NAME.fullmatch, request.column_specs))
    check_sparse_shape(max(column_count, len(requested_names)), row_count, X.nnz)
    names = [f"f{index}" for index in range(column_count)]
    frame = pl.DataFrame(X.toarray(order="F"), names, orient="row")
    if not (X.indices == 0).any():
        frame = frame.drop("f0")
    # The format omits zeros, so a requested feature need not occur in the file.
    absent_names = sorted(requested_names.difference(frame.columns))
    frame = frame.with_columns(pl.lit(0.0).alias(name) for name in absent_names)
    frame.insert_column(0, pl.Series("label", labels))
    return RawTable(frame, {"format": "libsvm"}, row_unit="data_row", label="label")
