"""Testing whether a column predicts held-out labels, and whether it follows the row order."""

import numpy as np
import polars as pl

from tallybayes.data_checks.sample import DataSample, encode_series
from tallybayes.kernels.jit import Array
from tallybayes.training.trainers import TextTrainer

_MIN_Z_SCORE = 3.5
_BIN_COUNTS = (2, 4, 16)
_PRIOR_WEIGHT = 2
_MIN_CATEGORY_ROWS = 5
_MIN_FREQUENT_FRACTION = 0.2
_MIN_TEST_ROWS = 10
_MIN_STEP_COUNT = 10
_MIN_MONOTONIC_FRACTION = 0.9
_LAG_DIVISOR = 50
_MAX_RUNS_PER_VALUE = 1.5


def predicts_held_out_labels(sample: DataSample, column_name: str) -> bool:
    """Return whether held-out predictions from one column covary significantly with the labels."""
    column = sample.features[column_name]
    y_true = sample.class_indices
    if column.n_unique() > len(column) / 2:
        # Rows that share an identifier are one entity, and would predict each other.
        codes = encode_series(column)
        is_frequent = np.bincount(codes)[codes] >= _MIN_CATEGORY_ROWS
        is_frequent &= is_frequent.mean() >= _MIN_FREQUENT_FRACTION
        row_mask = is_frequent | column.is_first_distinct().to_numpy()
        column = column.filter(row_mask)
        y_true = y_true[row_mask]
    classes, y_true = np.unique(y_true, return_inverse=True)
    if len(classes) < 2:
        return False
    if sample.kinds[column_name] == "text":
        return _is_significant(_score_texts(column.cast(pl.String).fill_null(""), y_true))
    partitions = [encode_series(column)]
    if column.dtype.is_numeric():
        quantiles = ((column.rank("min") - 1) / column.count()).fill_null(1).to_numpy()
        partitions += [(quantiles * bin_count).astype(np.intp) for bin_count in _BIN_COUNTS]
    return any(_is_significant(_score_bins(bin_indices, y_true)) for bin_indices in partitions)


def _score_bins(bin_indices: Array, y_true: Array) -> Array:
    """Predict each row from the other rows in its bin, and return the covariance terms."""
    indicators = np.eye(y_true.max() + 1)[y_true]
    residuals = indicators - indicators.mean(axis=0)
    sums = np.zeros((bin_indices.max() + 1, residuals.shape[1]))
    np.add.at(sums, bin_indices, residuals)
    other_row_counts = np.bincount(bin_indices)[bin_indices, None] - 1
    predicted = (sums[bin_indices] - residuals) / (other_row_counts + _PRIOR_WEIGHT)
    terms: Array = (predicted * residuals).sum(axis=1)
    return terms


def _score_texts(texts: pl.Series, y_true: Array) -> Array:
    """Predict each half of the rows from the other half, and return the covariance terms."""
    shuffled = np.random.default_rng(0).permutation(len(y_true))
    order = shuffled[np.argsort(y_true[shuffled], kind="stable")]
    terms = [np.zeros(0)]
    for train_rows, test_rows in (order[::2], order[1::2]), (order[1::2], order[::2]):
        classes = np.unique(y_true[train_rows])
        if len(classes) < 2 or not texts[train_rows].str.contains(r"\w\w").any():
            continue
        model = TextTrainer().fit(texts[train_rows].to_list(), y_true[train_rows])
        predicted = np.asarray(model.predict(texts[test_rows].to_list()))[:, None] == classes
        indicators = y_true[test_rows, None] == classes
        residuals = indicators - indicators.mean(axis=0)
        terms.append(((predicted - predicted.mean(axis=0)) * residuals).sum(axis=1))
    return np.concatenate(terms)


def _is_significant(terms: Array) -> bool:
    """Return whether the mean of `terms` is more than `_MIN_Z_SCORE` standard errors above 0."""
    if len(terms) < _MIN_TEST_ROWS:
        return False
    return bool(terms.mean() > _MIN_Z_SCORE * terms.std() / np.sqrt(len(terms)) + 1e-9)


def follows_row_order(sample: DataSample, column_name: str) -> bool:
    """Return whether numbers are nearly monotonic, or equal strings are in consecutive rows.

    Numbers are compared within classes, because sorting by label partly sorts every predictor.
    """
    column = sample.features[column_name]
    class_indices = sample.class_indices[column.is_not_null().to_numpy()]
    column = column.drop_nulls()
    if not column.dtype.is_numeric():
        return len(column.rle()) < _MAX_RUNS_PER_VALUE * column.n_unique()
    ranks = column.rank("dense").to_numpy().astype(np.int64)
    # The longer lag detects a sequence with local disorder, such as a log of several servers.
    for lag in 1, len(ranks) // _LAG_DIVISOR + 1:
        steps = ranks[lag:] - ranks[:-lag]
        is_within_class = (class_indices[lag:] == class_indices[:-lag]) & (steps != 0)
        steps = steps[is_within_class if is_within_class.sum() >= _MIN_STEP_COUNT else steps != 0]
        if max((steps > 0).sum(), (steps < 0).sum()) >= _MIN_MONOTONIC_FRACTION * len(steps):
            return True
    return False
