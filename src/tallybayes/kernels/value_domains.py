"""Value domains: which input values are valid, and which feature value each one maps to.

Validation happens in the same pass as the computation. A kernel returns status flags, and only on
failure does its caller search for the offending value.
"""

import sys

import numpy as np

from tallybayes.kernels.jit import Array, Strided, inline
from tallybayes.kernels.simd import LANES, Vector, fma, is_within, select_greater, splat

# Domains. A missing value maps to 0 in all but MISSING_INDICATOR.
REAL = 0  # any finite number
COUNT = 1  # a number from 0 to MAX_VALUE
FRACTION = 2  # a number from 0 to 1
PRESENCE = 3  # maps to 1 above a threshold, and to 0 otherwise
MISSING_INDICATOR = 4  # maps to 1 if missing, and to 0 otherwise

# Status flags.
MISSING = 1  # a value is NaN
INVALID = 2  # a value is outside its domain
MALFORMED = 4  # an index of a sparse matrix is out of bounds

FLOAT_MAX = sys.float_info.max
# Squares, sums and products of two sums must stay finite.
MAX_VALUE = 1e140

# The lane-wise minimum, maximum and sum of the values read so far. The sum detects NaN.
type ValueRange = tuple[Vector, Vector, Vector]


def cast_to_dtype(threshold: float, X: Array) -> float:
    """Round `threshold` to the dtype of `X`, so that a float32 0.1 is not above 0.1."""
    return float(np.float32(threshold)) if X.dtype == np.float32 else threshold


@inline
def get_domain_bounds(domain: int) -> tuple[float, float]:
    """Return the inclusive lower and upper bounds of the valid input values."""
    lower = 0.0 if domain == COUNT or domain == FRACTION else -FLOAT_MAX  # noqa: SIM109
    upper = 1.0 if domain == FRACTION else MAX_VALUE if domain == COUNT else FLOAT_MAX
    return lower, upper


@inline
def map_value(value: float, domain: int, threshold: float) -> tuple[float, int]:
    """Return the feature value of one input value, and its status flags."""
    lower, upper = get_domain_bounds(domain)
    if not lower <= value <= upper:
        flags = MISSING if value != value else INVALID
        return (1.0 if domain == MISSING_INDICATOR else 0.0), flags
    if domain >= PRESENCE:
        return (1.0 if domain == PRESENCE and value > threshold else 0.0), 0
    return value, 0


@inline
def map_vector(values: Vector, domain: int | None, threshold: float) -> Vector:
    """Return the feature values of valid or missing `values`, without a branch.

    A `domain` of None returns `values` unchanged, including NaN.
    """
    if domain is None:
        return values
    cutoff = threshold if domain == PRESENCE else -np.inf
    mapped = fma(values, splat(domain < PRESENCE), splat(domain == PRESENCE))
    return select_greater(values, splat(cutoff), mapped, splat(domain == MISSING_INDICATOR))


@inline
def create_value_range() -> ValueRange:
    """Return the initial range. It holds 0, which is valid in every domain."""
    return splat(0.0), splat(0.0), splat(0.0)


@inline
def update_value_range(value_range: ValueRange, values: Vector) -> ValueRange:
    """Include `values`, without a branch that missing values would make unpredictable."""
    minimum, maximum, total = value_range
    minimum = select_greater(minimum, values, values, minimum)
    maximum = select_greater(values, maximum, values, maximum)
    return minimum, maximum, total + values


@inline
def check_value_range(value_range: ValueRange, domain: int) -> int:
    """Return the status flags of the values read. An overflowing sum may falsely set MISSING."""
    lower, upper = get_domain_bounds(domain)
    minimum, maximum, total = value_range
    if not is_within(minimum, splat(lower), maximum) & is_within(maximum, minimum, splat(upper)):
        return INVALID
    return 0 if is_within(total, total, total) else MISSING


@inline
def get_column_block_size(X: Strided) -> int:
    """Return how many columns to process per pass over the rows, for sequential memory access."""
    is_row_major = abs(X.strides[1]) <= abs(X.strides[0])
    return X.shape[1] + LANES if is_row_major else LANES


@inline
def get_row_weight(weights: Array | None, i: int) -> float:
    """Return `weights[i]`, or 1 without weights."""
    return 1.0 if weights is None else weights[i]


@inline
def get_entry_value(data: Array | None, entry: int) -> float:
    """Return the value of a sparse entry, or 1 without `data`."""
    return 1.0 if data is None else float(data[entry])
