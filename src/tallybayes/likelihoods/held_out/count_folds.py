"""Out-of-fold scores of term counts, by subtracting each fold from the totals.

Only the terms that occur in a fold's test rows need new weights. The cost of a fold is therefore
proportional to its own rows, whatever the number of folds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tallybayes.kernels.folds import compute_smoothed_logs, subtract_folds
from tallybayes.kernels.jit import Array
from tallybayes.kernels.linear import build_lookup_table
from tallybayes.kernels.term_counts import count_terms
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads
from tallybayes.kernels.vector_math import MIN_LOG_ARGUMENT
from tallybayes.likelihoods.arithmetic import compute_remaining_weight, sum_segments
from tallybayes.likelihoods.count_families import build_model_from_logs, sum_other_classes
from tallybayes.likelihoods.held_out.folds import FoldData
from tallybayes.likelihoods.linear import LinearModel
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.preprocessing.text.term_rows import TermRows, TermWeighting

_CELLS_PER_BLOCK = 1 << 18
# For x below this limit, these terms of the series of log(1 - x) are exact in float64.
_MAX_SERIES_ARGUMENT = 0.1
_SERIES_POWERS = np.arange(1, 17)


def has_scalar_smoothing(smoothing: SmoothingParams) -> bool:
    """Return whether each weight is `log(count + alpha)` for one positive `alpha`."""
    is_positive = np.ndim(smoothing.alpha) == 0 and bool(smoothing.alpha >= MIN_LOG_ARGUMENT)
    return is_positive and not smoothing.norm


def supports_subtraction(family: str, smoothings: Sequence[SmoothingParams]) -> bool:
    """Return whether `add_count_scores` handles `family` with all of `smoothings`."""

    def is_supported(smoothing: SmoothingParams) -> bool:
        is_unsmoothed = np.ndim(smoothing.alpha) == 0 and not smoothing.alpha and not smoothing.norm
        return has_scalar_smoothing(smoothing) or (is_unsmoothed and family != "bernoulli")

    return family != "poisson" and all(map(is_supported, smoothings))


@dataclass
class _FoldBlock:
    """Consecutive folds. A pair is a fold together with a term that occurs in its test rows."""

    fold_slice: slice
    rows: TermRows  # the test rows, with pair indices as term ids
    row_folds: Array  # each row's fold, counted from the block's first
    pair_offsets: Array  # each fold's first pair, followed by the number of pairs
    term_ids: Array  # by pair
    train_counts: Array  # by pair and class
    is_known: Array  # by pair: whether the term is in the fold's training vocabulary
    vocabulary_sizes: Array  # shape (fold_count, 1)
    known_lengths: Array  # shape (row_count, 1): the sum of a row's values over its known terms

    def repeat_for_pairs(self, fold_values: Array) -> Array:
        """Repeat each fold's row of `fold_values` for each of its pairs."""
        return np.repeat(fold_values, np.diff(self.pair_offsets), axis=0)

    def build_count_table(self, pair_counts: Array) -> Array:
        """Lay out counts for `compute_smoothed_logs`, with NaN for the unknown terms."""
        table = build_lookup_table(pair_counts.T)
        table[: len(pair_counts)][~self.is_known] = np.nan
        return table

    def add_scores(self, lookup_table: Array, scores: Array) -> None:
        """Add the rows' scores under the pair weights of `lookup_table`."""
        LinearModel.from_lookup_table(lookup_table, scores.shape[1]).add_term_scores(
            self.rows, scores
        )


def add_count_scores(
    rows: TermRows,
    term_count: int,
    family: str,
    folds: FoldData,
    smoothings: Sequence[SmoothingParams],
    scores: Array,
    *,
    has_open_vocabulary: bool = False,
    norm: str | None = None,
) -> Array:
    """Add to `scores[smoothing, row, class]`, and return each test row's total of known terms.

    `rows` has one entry per unique term of a row. With `has_open_vocabulary`, a term that occurs
    in only one fold is unknown to that fold's model, and `norm` rescales rows without such terms.
    """
    labels = folds.labels
    class_count = len(labels.classes)
    sums = np.zeros((class_count, term_count))
    row_counts = np.zeros(term_count)
    count_terms(*rows, labels.codes, labels.weights, sums, row_counts)
    # By term: its count in each class, and then its support in rows.
    totals = np.empty((term_count, class_count + 1))
    totals[:, :-1] = sums.T
    totals[:, -1] = row_counts if has_open_vocabulary else np.inf
    is_observed = totals[:, -1] > 0
    vocabulary_size = np.count_nonzero(is_observed)
    known_lengths = np.zeros(folds.test_row_count)

    alphas = [float(smoothing.alpha) for smoothing in smoothings]
    scorer: _BernoulliFoldScorer | _MultinomialFoldScorer
    if family == "bernoulli":
        scorer = _BernoulliFoldScorer(totals[:, :-1], is_observed, folds, alphas)
    else:
        scorer = _MultinomialFoldScorer(totals[:, :-1], rows, folds, alphas, family == "complement")

    def score_block(bounds: tuple[int, int]) -> None:
        start_fold, stop_fold = bounds
        row_slice = slice(folds.offsets[start_fold], folds.offsets[stop_fold])
        pair_rows, term_ids, remaining, pair_offsets = _subtract_block(rows, totals, folds, bounds)
        is_known = remaining[:, -1] > 0
        is_removed = is_observed[term_ids] & ~is_known
        removed_counts = sum_segments(is_removed.astype(np.float64), pair_offsets)
        if norm and pair_rows.values is not None:
            pair_rows = pair_rows._replace(values=is_known[pair_rows.term_ids] * pair_rows.values)
            TermWeighting(norm=norm).scale(pair_rows, None)
        known_lengths[row_slice] = _compute_row_sums(pair_rows, is_known.astype(np.float64))
        block = _FoldBlock(
            fold_slice=slice(start_fold, stop_fold),
            rows=pair_rows,
            row_folds=folds.fold_ids[row_slice] - start_fold,
            pair_offsets=pair_offsets,
            term_ids=term_ids,
            train_counts=remaining[:, :-1],
            is_known=is_known,
            vocabulary_sizes=(vocabulary_size - removed_counts)[:, None],
            known_lengths=known_lengths[row_slice, None],
        )
        for output, block_scores in zip(scores, scorer.iterate_scores(block), strict=True):
            output[row_slice] += block_scores

    cumulative_cells = rows.indptr[folds.offsets].astype(np.int64) * (class_count + 2)
    block_cells = max(cumulative_cells[-1] // 4, WORK_PER_TASK // len(smoothings))
    block_ids = cumulative_cells[:-1] // min(block_cells, _CELLS_PER_BLOCK)
    _, start_folds = np.unique(block_ids, return_index=True)
    map_in_threads(score_block, list(pairwise([*start_folds.tolist(), folds.fold_count])))
    return known_lengths


def reset_empty_text_scores(
    scores: Array, is_empty: Array, folds: FoldData, smoothings: Sequence[SmoothingParams]
) -> None:
    """Overwrite `scores[smoothing, row, class]` so that texts without known terms get the prior."""
    for smoothing, output in zip(smoothings, scores, strict=True):
        if smoothing.prior_in_score or not smoothing.fit_prior:
            output[is_empty] = 0.0
        else:
            with np.errstate(divide="ignore"):
                output[is_empty] = np.log(folds.train_class_weights[folds.fold_ids[is_empty]])


class _MultinomialFoldScorer:
    """Multinomial or complement scores. `counts` is by term and class, over all rows."""

    def __init__(
        self,
        counts: Array,
        rows: TermRows,
        folds: FoldData,
        alphas: list[float],
        is_complement: bool,
    ) -> None:
        self._counts = counts
        self._folds = folds
        self._alphas = alphas
        self._is_complement = is_complement
        row_totals = _compute_row_sums(rows, np.ones(len(counts)))
        if folds.labels.weights is not None:
            row_totals = row_totals * folds.labels.weights
        self._train_totals = self._get_model_counts(folds.sum_train_rows(row_totals))

    def _get_model_counts(self, counts: Array) -> Array:
        """Return the counts that each class's weights come from. Classes are the last axis."""
        return sum_other_classes(counts.T).T if self._is_complement else counts

    def iterate_scores(self, block: _FoldBlock) -> Iterator[Array]:
        """Yield the scores of the block's rows for each alpha."""
        count_table = block.build_count_table(self._get_model_counts(block.train_counts))
        totals = self._train_totals[block.fold_slice]
        log_table = build_lookup_table(np.zeros((totals.shape[1], 0)), len(count_table))
        for alpha in self._alphas:
            if not alpha:
                yield self._compute_unsmoothed_scores(block)
                continue
            compute_smoothed_logs(count_table, alpha, log_table)
            log_totals = np.log(totals + alpha * np.maximum(block.vocabulary_sizes, 1))
            scores = -log_totals[block.row_folds] * block.known_lengths
            block.add_scores(log_table, scores)
            yield -scores if self._is_complement else scores

    def _compute_unsmoothed_scores(self, block: _FoldBlock) -> Array:
        # Without smoothing, rounding residue would turn an impossible term into a possible one.
        full_counts = self._counts[block.term_ids]
        counts = compute_remaining_weight(full_counts, full_counts - block.train_counts)
        counts = self._get_model_counts(counts)
        totals = self._train_totals[block.fold_slice]
        # A class without any count is uniform.
        counts = counts + block.repeat_for_pairs(totals == 0)
        totals = np.where(totals > 0, totals, np.maximum(block.vocabulary_sizes, 1))
        with np.errstate(divide="ignore"):
            log_probs = np.log(counts / block.repeat_for_pairs(totals))
        log_probs[~block.is_known] = 0
        weights = -log_probs if self._is_complement else log_probs
        class_weights = block.repeat_for_pairs(self._folds.train_class_weights[block.fold_slice])
        scores = np.zeros((len(block.row_folds), weights.shape[1]))
        build_model_from_logs(weights.T, class_weights.T).add_term_scores(block.rows, scores)
        return scores


class _BernoulliFoldScorer:
    """Bernoulli scores: those of an empty row, corrected for the terms of each fold."""

    def __init__(
        self, counts: Array, is_observed: Array, folds: FoldData, alphas: list[float]
    ) -> None:
        self._counts = counts
        self._is_observed = is_observed
        self._class_weights = folds.train_class_weights
        self._alphas = alphas
        # By alpha, fold and class, as if the fold changed the class weights but no term count.
        self._log_absence_sums = np.empty((len(alphas), *self._class_weights.shape))
        for class_index, class_counts in enumerate(counts[is_observed].T):
            class_weights = self._class_weights[:, class_index]
            for alpha_index, alpha in enumerate(alphas):
                sums = sum_log_absences(class_counts, class_weights, alpha)
                self._log_absence_sums[alpha_index, :, class_index] = sums

    def iterate_scores(self, block: _FoldBlock) -> Iterator[Array]:
        """Yield the scores of the block's rows for each alpha."""
        class_weights = self._class_weights[block.fold_slice]
        class_count = class_weights.shape[1]
        pair_count = len(block.train_counts)
        pair_weights = block.repeat_for_pairs(class_weights)
        # What `_log_absence_sums` assumed for these terms, which the exact absences replace.
        assumed_table = build_lookup_table(
            np.maximum(pair_weights - self._counts[block.term_ids], 0).T
        )
        assumed_table[:pair_count][~self._is_observed[block.term_ids]] = np.nan
        count_tables = (
            block.build_count_table(block.train_counts),
            block.build_count_table(np.maximum(pair_weights - block.train_counts, 0)),
            assumed_table,
        )
        log_tables = np.empty((3, *assumed_table.shape))
        present_logs, absent_logs, assumed_logs = log_tables
        for alpha, log_absence_sums in zip(self._alphas, self._log_absence_sums, strict=True):
            for count_table, log_table in zip(count_tables, log_tables, strict=True):
                compute_smoothed_logs(count_table, alpha, log_table)
            log_denominators = block.vocabulary_sizes * np.log(class_weights + 2 * alpha)
            corrections = sum_segments(
                (absent_logs - assumed_logs)[:pair_count], block.pair_offsets
            )
            empty_row_scores = log_absence_sums[block.fold_slice] - log_denominators
            empty_row_scores += corrections[:, :class_count]
            scores = empty_row_scores[block.row_folds]
            block.add_scores(present_logs - absent_logs, scores)
            yield scores


def sum_log_absences(counts: Array, class_weights: Array, alpha: float) -> Array:
    """Return `sum(log(max(weight - counts, 0) + alpha))` for each weight of `class_weights`.

    Where the weights differ little relative to the argument, the logarithm is expanded around the
    largest weight, which makes the cost additive in the two lengths instead of multiplicative.

    >>> sum_log_absences(np.array([1.0, 2.0]), np.array([3.0]), 1.0).round(4).tolist()  # log(3 * 2)
    [1.7918]
    """
    counts, multiplicities = np.unique(counts, return_counts=True)
    weights, weight_indices = np.unique(class_weights, return_inverse=True)
    arguments = weights[-1] - counts + alpha
    decrements = weights[-1] - weights
    max_decrement = decrements[0]

    uses_series = (counts <= weights[0]) & (max_decrement < _MAX_SERIES_ARGUMENT * arguments)
    ratios = max_decrement / arguments[uses_series, None]
    coefficients = (multiplicities[uses_series] @ ratios**_SERIES_POWERS) / _SERIES_POWERS
    powers = (decrements / (max_decrement or 1))[:, None] ** _SERIES_POWERS
    sums = multiplicities[uses_series] @ np.log(arguments[uses_series]) - powers @ coefficients

    counts = counts[~uses_series]
    multiplicities = multiplicities[~uses_series]
    block_size = _CELLS_PER_BLOCK // (len(counts) + 1) + 1
    for start in range(0, len(weights), block_size):
        block = slice(start, start + block_size)
        sums[block] += np.log(np.maximum(weights[block, None] - counts, 0) + alpha) @ multiplicities
    return np.asarray(sums[weight_indices])


def _subtract_block(
    rows: TermRows, totals: Array, folds: FoldData, bounds: tuple[int, int]
) -> tuple[TermRows, Array, Array, Array]:
    """Subtract each fold within `bounds` from `totals`, for the terms that occur in it.

    Return the test rows with pair indices as term ids, each pair's term id, each pair's remaining
    totals, and each fold's first pair.
    """
    assert rows.values is not None
    start_fold, stop_fold = bounds
    start_row = folds.offsets[start_fold]
    stop_row = folds.offsets[stop_fold]
    labels = folds.labels[start_row:stop_row]
    entry_slice = slice(rows.indptr[start_row], rows.indptr[stop_row])
    indptr = rows.indptr[start_row : stop_row + 1] - entry_slice.start
    values = rows.values[entry_slice]
    # The kernel overwrites these row offsets with pair offsets.
    offsets = folds.offsets[start_fold : stop_fold + 1] - start_row
    max_pair_count = min(len(values), len(totals) * (stop_fold - start_fold))
    entry_pairs = np.empty(len(values), np.int32)
    term_ids = np.empty(max_pair_count, np.int32)
    remaining = np.empty((max_pair_count, totals.shape[1]))
    pair_count = subtract_folds(
        indptr,
        rows.term_ids[entry_slice],
        values,
        labels.codes,
        labels.weights,
        offsets,
        totals,
        np.empty(len(totals), np.int32),
        entry_pairs,
        term_ids,
        remaining,
    )
    remaining = remaining[:pair_count]
    np.maximum(remaining, 0, out=remaining)
    return TermRows(indptr, entry_pairs, values), term_ids[:pair_count], remaining, offsets


def _compute_row_sums(rows: TermRows, term_weights: Array) -> Array:
    sums = np.zeros((len(rows.indptr) - 1, 1))
    LinearModel(term_weights[None]).add_term_scores(rows, sums)
    return sums[:, 0]
