"""Finding the columns that cannot help to predict new rows.

A name or a shape only selects a column for testing. It is retained if it predicts held-out labels,
unless it merely follows the row order.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Literal, cast

import polars as pl

from tallybayes.data_checks.evidence import follows_row_order, predicts_held_out_labels
from tallybayes.data_checks.sample import DataSample
from tallybayes.diagnostics import Diagnostic
from tallybayes.preprocessing.column_types import MIN_SENTENCE_WORDS, estimate_word_count

type _DropReason = Literal["constant", "split", "timestamp", "row_number", "identifier", "recoding"]

# With fewer rows, an informative column can match a heuristic by chance.
_MIN_ROWS = 20
_MIN_SEQUENCE_ROWS = 10
_MAX_SPLIT_COUNT = 5
_MAX_COHORT_COUNT = 10
_TIMESTAMP_PROBE_ROWS = 5
_TEXT_PROBE_ROWS = 200
_TEXT_PROBE_LENGTH = 100
_RECODING_PROBE_ROWS = 200

_TRAINING_SPLIT_NAMES = ["train", "training", "训练", "训练集"]
_SPLIT_NAMES = [
    *_TRAINING_SPLIT_NAMES,
    *("test", "testing", "val", "valid", "validation", "dev", "测试", "测试集", "验证", "验证集"),
]
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|index|idx|key|uuid|guid|serial|row|phone)\.?$|^id[\W_]|^unnamed|^#$)"
    r"|[a-z](Id|ID|Number)$|(?i:[\W_]number$)|[编序代学工账单证卡机]号|编码|电话"
)
_PERSON_NAME = re.compile(r"(?i)name$|姓名|名称|名字")
_TIME_NAME = re.compile(r"(?i)time|date|(^|_)(ts|dt|at)$|时间|日期")
_TIME = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[-+]\d\d:?\d\d))?"
_DATE = r"(\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?|\d{1,2}[-/.](\d{1,2}|[A-Za-z]{3})[-/.](19|20)?\d\d)"
_TIMESTAMP = rf"^{_DATE}([ T]?{_TIME})?$"
# YYYYMMDD, and Unix time in seconds, milliseconds, microseconds and nanoseconds.
_INTEGER_TIMESTAMP_RANGES = [
    (19_000_101, 21_001_231),
    *((10**exponent, 4 * 10**exponent) for exponent in (9, 12, 15, 18)),
]


def screen_columns(
    sample: DataSample, features: pl.DataFrame, labels: pl.Series, keep: Collection[str]
) -> list[Diagnostic]:
    """Return one diagnostic per reason to drop columns, which are in its `details["left_out"]`.

    Columns in `keep` are not screened.
    """
    names_by_reason: dict[_DropReason, list[str]] = defaultdict(list)
    for name, kind in sample.kinds.items():
        if name in keep:
            continue
        reason = _find_drop_reason(features[name], sample.features[name], kind, labels)
        if reason and not _is_informative(sample, features[name], reason):
            names_by_reason[reason].append(name)
    reasons: list[_DropReason] = list(names_by_reason)
    if sum(map(len, names_by_reason.values())) == features.width:
        # Dubious columns are preferable to no columns.
        certain_reasons: list[_DropReason] = ["split", "constant"]
        reasons = [reason for reason in certain_reasons if reason in names_by_reason]
    return [_make_diagnostic(reason, names_by_reason[reason]) for reason in reasons]


def _make_diagnostic(reason: _DropReason, names: list[str]) -> Diagnostic:
    column = names[0] if len(names) == 1 else None
    return Diagnostic(f"data_checks.{reason}", column, {"left_out": names})


def _is_informative(sample: DataSample, column: pl.Series, reason: _DropReason) -> bool:
    """Return whether the evidence in `sample` refutes `reason` for dropping `column`."""
    if reason in ("constant", "recoding") or _encodes_row_order(sample, column, reason):
        return False
    return predicts_held_out_labels(sample, column.name)


def _encodes_row_order(sample: DataSample, column: pl.Series, reason: _DropReason) -> bool:
    """Return whether `column` would predict the labels of any file that is sorted by label."""
    column_sample = sample.features[column.name]
    if reason == "row_number":
        # A shuffled range can be a rank, unless its name also marks it as a row number.
        return _is_sequence(column) or _has_identifier_name(column)
    if reason == "identifier" and not column.dtype.is_numeric():
        return False
    if reason == "timestamp" and column_sample.n_unique() <= min(
        _MAX_COHORT_COUNT, len(column_sample) / 2
    ):
        return False
    if reason == "split":
        is_training_row = column_sample.str.to_lowercase().is_in(_TRAINING_SPLIT_NAMES)
        if not is_training_row.any():
            return False
    return follows_row_order(sample, column.name)


def _find_drop_reason(
    column: pl.Series, column_sample: pl.Series, kind: str, labels: pl.Series
) -> _DropReason | None:
    """Apply the heuristics in order. The sample rules out a reason, and all rows confirm it."""
    unique_count = column_sample.n_unique()
    if unique_count == 1 and column.n_unique() == 1:
        return "constant"
    if unique_count <= _MAX_SPLIT_COUNT and _is_split_marker(column, column_sample):
        return "split"
    if _is_string_timestamp(column, column_sample) or _is_integer_timestamp(column):
        return "timestamp"
    if kind == "text" and _resembles_names(column_sample):
        return "identifier"
    if kind != "text" and not column.dtype.is_float() and unique_count > len(column_sample) / 2:
        if _is_sequence(column) or _is_shuffled_range(column):
            return "row_number"
        return "identifier" if _is_identifier(column) else None
    if unique_count <= len(column_sample) / 3 and _is_label_recoding(column, labels):
        return "recoding"
    return None


def _is_split_marker(column: pl.Series, column_sample: pl.Series) -> bool:
    if column.dtype != pl.String or not column.count():
        return False
    return all(
        values.str.to_lowercase().is_in(_SPLIT_NAMES).all() for values in (column_sample, column)
    )


def _is_string_timestamp(column: pl.Series, column_sample: pl.Series) -> bool:
    if column.dtype != pl.String or not column.count():
        return False
    probe = column_sample.head(_TIMESTAMP_PROBE_ROWS)
    return all(values.str.contains(_TIMESTAMP).all() for values in (probe, column))


def _is_integer_timestamp(column: pl.Series) -> bool:
    if not column.dtype.is_integer() or not _TIME_NAME.search(column.name) or not column.count():
        return False
    minimum, maximum = _get_integer_range(column)
    return any(lower <= minimum and maximum <= upper for lower, upper in _INTEGER_TIMESTAMP_RANGES)


def _get_integer_range(column: pl.Series) -> tuple[int, int]:
    return cast(int, column.min()), cast(int, column.max())


def _has_identifier_name(column: pl.Series) -> bool:
    return _IDENTIFIER_NAME.search(column.name) is not None


def _is_sequence(column: pl.Series) -> bool:
    """Return whether integers rise or fall mostly by 1. A filtered table skips some numbers."""
    if not column.dtype.is_integer() or column.has_nulls():
        return False
    if len(column) < _MIN_SEQUENCE_ROWS and not _has_identifier_name(column):
        return False
    ascending = column if column[0] < column[-1] else column.reverse()
    steps = ascending.diff().drop_nulls()
    return (steps > 0).all() and (steps == 1).sum() >= 0.8 * len(steps)


def _is_shuffled_range(column: pl.Series) -> bool:
    """Return whether a column is a permutation of a range."""
    if not column.dtype.is_integer() or column.has_nulls():
        return False
    minimum, maximum = _get_integer_range(column)
    return _MIN_ROWS <= len(column) == maximum - minimum + 1 == column.n_unique()


def _is_identifier(column: pl.Series) -> bool:
    """Return whether strings, or integers with an identifier's name, are mostly unique."""
    row_count = len(column)
    if column.dtype == pl.Boolean:
        return False
    if (column.dtype.is_integer() or row_count < _MIN_ROWS) and not _has_identifier_name(column):
        return False
    min_unique_fraction = 0.5 if row_count >= 5 * _MIN_ROWS else 0.9
    return column.drop_nulls().n_unique() > min_unique_fraction * row_count


def _resembles_names(column: pl.Series) -> bool:
    """Return whether texts are mostly unique, and either short or in a column named like `name`."""
    if column.dtype != pl.String or column.drop_nulls().n_unique() <= len(column) / 2:
        return False
    if _PERSON_NAME.search(column.name) or _has_identifier_name(column):
        return True
    texts = column.drop_nulls().head(_TEXT_PROBE_ROWS).str.head(_TEXT_PROBE_LENGTH)
    word_count = sum(map(estimate_word_count, texts))
    return len(column) >= _MIN_ROWS and word_count < MIN_SENTENCE_WORDS * len(texts)


def _is_label_recoding(column: pl.Series, labels: pl.Series) -> bool:
    """Return whether the non-missing values map one-to-one to the classes."""
    if column.count() < max(_MIN_ROWS, len(column) / 2):
        return False
    all_pairs = pl.DataFrame({"value": column, "label": labels})
    for pairs in (all_pairs.head(_RECODING_PROBE_ROWS), all_pairs):
        unique_pairs = pairs.drop_nulls().unique()
        pair_count = unique_pairs.height
        if not pair_count == unique_pairs["value"].n_unique() == unique_pairs["label"].n_unique():
            return False
    return pair_count == labels.n_unique()
