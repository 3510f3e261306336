"""Selection of each class's most indicative features in one pass over the counts."""

import math

from tallybayes.kernels.jit import Array, Output, Strided, inline, kernel

# The fields of a row of the result.
CLASS_INDEX = 0
FEATURE_INDEX = 1
LOG_ODDS = 2
Z_SCORE = 3
SHRUNK_LOG_ODDS = 4
FIELD_COUNT = 5

_MIN_RATIO = 1 + 1e-12


@inline
def _shrink_log_odds(log_odds: float, variance: float) -> float:
    """Return `log_odds * z² / (z² + 4)`, which halves log-odds of two standard errors."""
    return log_odds**3 / (log_odds**2 + 4 * variance)


@inline
def _copy_row(results: Output, source: int, target: int) -> None:
    for field in range(FIELD_COUNT):
        results[target, field] = results[source, field]


@inline
def _is_ranked_lower(results: Array, a: int, b: int) -> bool:
    """Compare two rows by shrunk log-odds. In a tie, the later feature ranks lower."""
    difference = results[a, SHRUNK_LOG_ODDS] - results[b, SHRUNK_LOG_ODDS]
    is_later = results[a, FEATURE_INDEX] > results[b, FEATURE_INDEX]
    return bool((difference < 0) | ((difference == 0) & is_later))


@inline
def _replace_heap_root(results: Output, start: int, size: int, new_row: int) -> None:
    """Replace the root of the min-heap `results[start : start + size]` by `results[new_row]`."""
    node = start
    child = start + 1
    stop = start + size
    while child < stop:
        if child + 1 < stop and _is_ranked_lower(results, child + 1, child):
            child += 1
        if not _is_ranked_lower(results, child, new_row):
            break
        _copy_row(results, child, node)
        node = child
        child = 2 * child - start + 1
    _copy_row(results, new_row, node)


@kernel
def select_top_features(
    counts: Strided,
    totals: Strided,
    overall_counts: Array,
    overall_totals: Array,
    max_count: int,
    results: Output,
) -> int:
    """List up to `max_count` features per class, by descending shrunk log-odds.

    The log-odds are `log(p / q)`, for the feature's rate p in the class and q in all other classes.
    Both rates are increased by one occurrence in the smaller group, so a feature that occurs once
    scores at most log 2, however unequal the groups are.

    counts : (n_classes, n_features).
    totals : (n_classes, n_features) or (n_classes, 1), the denominators of the rates.
    overall_counts, overall_totals : their sums over the classes.
    results : (n_classes * max_count + 1, FIELD_COUNT). The last row is workspace.

    Returns the number of rows written.
    """
    temporary = len(results) - 1
    total_step = totals.shape[1] > 1
    start = 0
    for k in range(len(counts)):
        for row in range(start, start + max_count):
            results[row, SHRUNK_LOG_ODDS] = 0
        n_inserted = 0
        for j in range(counts.shape[1]):
            count = counts[k, j]
            total = totals[k, j * total_step]
            if count == 0:
                continue
            other_total = overall_totals[j * total_step] - total
            smoothing = 1 / min(total, other_total)
            rate = count / total + smoothing
            other_rate = max(overall_counts[j] - count, 0.0) / other_total + smoothing
            ratio = rate / other_rate
            variance = 1 / (rate * total) + 1 / (other_rate * other_total)
            cutoff = results[start, SHRUNK_LOG_ODDS]
            # Since log(ratio) < ratio - 1, most features are rejected without a logarithm.
            if not (
                _shrink_log_odds(ratio - 1, variance) > cutoff and _MIN_RATIO < ratio < math.inf
            ):
                continue
            log_odds = math.log(ratio)
            shrunk_log_odds = _shrink_log_odds(log_odds, variance)
            if shrunk_log_odds > cutoff:
                results[temporary, CLASS_INDEX] = k
                results[temporary, FEATURE_INDEX] = j
                results[temporary, LOG_ODDS] = log_odds
                results[temporary, Z_SCORE] = log_odds / math.sqrt(variance)
                results[temporary, SHRUNK_LOG_ODDS] = shrunk_log_odds
                _replace_heap_root(results, start, max_count, temporary)
                n_inserted += 1
        for size in range(max_count - 1, 0, -1):  # heapsort
            _copy_row(results, start + size, temporary)
            _copy_row(results, start, start + size)
            _replace_heap_root(results, start, size, temporary)
        start += min(n_inserted, max_count)
    return start
