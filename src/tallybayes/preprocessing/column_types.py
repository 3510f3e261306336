"""Inference of a column's type (`MixedNB.kinds_`) from its values."""

import re
from decimal import Decimal
from numbers import Real

import numpy as np
lazy import narwhals.stable.v2 as nw

from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import Column, is_missing, take_every, to_float_array
from tallybayes.preprocessing.encoding import factorize
from tallybayes.preprocessing.text.character_table import UNSPACED_RANGES

MIN_SENTENCE_WORDS = 2.5
_MIN_PHRASE_WORDS = 1.25
_MIN_PHRASE_COUNT = 20
# An integer column with few unique values, each frequent on average, holds codes or ratings.
_MAX_CODE_COUNT = 10
_MIN_ROWS_PER_CODE = 5
_SAMPLE_SIZE = 1000
_TEXT_PREFIX_LENGTH = 500
_DIGIT = re.compile(r"\d")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_RANGES}]")


def infer_column_type(
    column: Column, rows: slice | Array = slice(None), is_only_column: bool = False
) -> str:
    """Infer "gaussian", "bernoulli", "categorical" or "text" from `column[rows]`.

    With `is_only_column`, shorter strings count as text.

    >>> infer_column_type([1.5, 2.0, None]), infer_column_type([1, 2] * 5)
    ('gaussian', 'categorical')
    >>> infer_column_type(["这家店很好吃", "下次不会再来了"]), infer_column_type([True, False])
    ('text', 'bernoulli')
    """
    if _has_numeric_dtype(column):
        return _infer_numeric_type(_to_numeric_array(column)[rows])
    if isinstance(rows, slice) and _is_sample_text(column):
        return "text"
    try:
        values, codes = factorize(column)
    except TypeError:  # the values are lists of tokens
        return "text"
    counts = np.bincount(codes[rows], minlength=len(values))
    observed_codes = [
        code for code in np.flatnonzero(counts).tolist() if not is_missing(values[code])
    ]
    observed = [values[code] for code in observed_codes]
    counts = counts[observed_codes]
    if observed and all(isinstance(value, (bool, np.bool_)) for value in observed):
        return "bernoulli"
    if observed and all(isinstance(value, (Real, Decimal)) for value in observed):
        return _infer_numeric_type(np.repeat(np.array(observed, np.float64), counts))
    return "text" if _is_text(observed, int(counts.sum()), is_only_column) else "categorical"


def has_numeric_values(column: Column) -> bool:
    """Return whether `column` holds numbers, and not strings, booleans or declared categories.

    >>> has_numeric_values([None, 2, 3]), has_numeric_values(["2", "3"])
    (True, False)
    """
    if _has_numeric_dtype(column):
        return True
    if not isinstance(column, (list, np.ndarray)) and column.dtype != nw.Object:
        return False
    return all(
        is_missing(value) or (isinstance(value, (Real, Decimal)) and not isinstance(value, bool))
        for value in column
    )


def _has_numeric_dtype(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "iuf"
    return not isinstance(column, list) and bool(column.dtype.is_numeric())


def _to_numeric_array(column: Column) -> Array:
    """Return a numeric column as an array. An array or a floating-point series is not copied."""
    if isinstance(column, np.ndarray):
        return column
    return np.asarray(column.to_numpy()) if column.dtype.is_float() else to_float_array(column)


def _infer_numeric_type(values: Array) -> str:
    for sample in values[:_SAMPLE_SIZE], values:  # the first rows usually rule out "categorical"
        observed = sample[~np.isnan(sample)]
        unique = np.asarray(factorize(observed)[0])
        if len(unique) > _MAX_CODE_COUNT or not all(value.is_integer() for value in unique):
            return "gaussian"
    return "categorical" if len(observed) >= _MIN_ROWS_PER_CODE * len(unique) > 0 else "gaussian"


def _is_sample_text(column: Column) -> bool:
    """Return whether 64 rows of a long column show it to be text, which avoids factorizing it."""
    if len(column) <= _SAMPLE_SIZE:
        return False
    sample = take_every(column, len(column) // 64 + 1)
    texts = {text[:_TEXT_PREFIX_LENGTH] for text in sample if isinstance(text, str)}
    return len(texts) > 50 and bool(np.median(list(map(estimate_word_count, texts))) >= 6)


def _is_text(unique_values: list[object], row_count: int, is_only_column: bool) -> bool:
    """Return whether the values have enough words to be text. Repeated values need more."""
    strings = sorted(value for value in unique_values if isinstance(value, str))
    if not strings:
        return False
    sample = strings[:: len(strings) // _SAMPLE_SIZE + 1]
    mean_word_count = np.mean([estimate_word_count(text[:_TEXT_PREFIX_LENGTH]) for text in sample])
    is_mostly_unique = len(unique_values) > row_count / 2
    if is_only_column and is_mostly_unique:
        return bool(mean_word_count > 1)
    if is_mostly_unique and mean_word_count < MIN_SENTENCE_WORDS:
        return len(strings) >= _MIN_PHRASE_COUNT and _are_phrases(sample)
    if is_only_column or is_mostly_unique:
        return bool(mean_word_count >= MIN_SENTENCE_WORDS)
    return bool(mean_word_count >= 5 and len(unique_values) > 30)


def _are_phrases(strings: list[str]) -> bool:
    """Return whether `strings` average more than one word, excluding codes, dates and times."""
    words = [word for text in strings for word in text.split() if not _DIGIT.search(word)]
    return estimate_word_count(" ".join(words)) > _MIN_PHRASE_WORDS * len(strings)


def estimate_word_count(text: str) -> float:
    """Count the words of `text`, at two characters per word in scripts without spaces."""
    spaced_text, unspaced_count = _UNSPACED_CHARACTER.subn(" ", text)
    return sum(any(map(str.isalnum, word)) for word in spaced_text.split()) + unspaced_count / 2
