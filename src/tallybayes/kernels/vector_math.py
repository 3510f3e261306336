"""The natural logarithm and the exponential of SIMD vectors."""

import math

import numpy as np

from tallybayes.kernels.jit import inline
from tallybayes.kernels.simd import (
    Vector,
    fma,
    get_biased_exponent,
    select_greater,
    shift_into_exponent,
    splat,
)

MIN_LOG_ARGUMENT = 1e-300

# Polynomial coefficients, highest degree first.
_ATANH_COEFFICIENTS = np.array([2 / degree for degree in range(19, 0, -2)])
_EXP_COEFFICIENTS = np.array([1 / math.factorial(degree) for degree in range(13, -1, -1)])
# log(2), split in two for the Cody-Waite range reduction.
_LOG2_HIGH = 0.6931471803691238
_LOG2_LOW = 1.9082149292705877e-10
# Adding this rounds a float to an integer, left in its low bits with the exponent bias added.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023


@inline
def compute_log(x: Vector) -> Vector:
    """Return `log(x)` within a few ulp, for x from `MIN_LOG_ARGUMENT` to its reciprocal.

    With `x = m * 2**e` and m near 1, `log(x) = e * log(2) + 2 * atanh((m - 1) / (m + 1))`.
    """
    one = splat(1.0)
    exponent = get_biased_exponent(x * splat(math.sqrt(2)))
    mantissa = x * shift_into_exponent(splat(2.0**52 + 2046) - exponent)
    ratio = (mantissa - one) / (mantissa + one)
    square = ratio * ratio
    series = splat(0.0)
    for index in range(len(_ATANH_COEFFICIENTS)):
        series = fma(series, square, splat(_ATANH_COEFFICIENTS[index]))
    return fma(exponent - splat(1023.0), splat(math.log(2)), series * ratio)


@inline
def compute_exp(x: Vector) -> Vector:
    """Return `exp(x)` within one ulp, for x <= 0. Results below 1e-307 are flushed to 0."""
    rounded = fma(x, splat(1 / math.log(2)), splat(_ROUNDING_OFFSET))
    negative_exponent = splat(_ROUNDING_OFFSET) - rounded
    remainder = fma(negative_exponent, splat(_LOG2_HIGH), x)
    remainder = fma(negative_exponent, splat(_LOG2_LOW), remainder)
    # Separate Horner chains for odd and even powers halve the latency.
    square = remainder * remainder
    odd = splat(_EXP_COEFFICIENTS[0])
    even = splat(_EXP_COEFFICIENTS[1])
    for index in range(2, len(_EXP_COEFFICIENTS), 2):
        odd = fma(odd, square, splat(_EXP_COEFFICIENTS[index]))
        even = fma(even, square, splat(_EXP_COEFFICIENTS[index + 1]))
    series = fma(odd, remainder, even)
    return select_greater(x, splat(-708.0), series * shift_into_exponent(rounded), splat(0.0))
