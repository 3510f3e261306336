"""Text components: out-of-fold scores of the Naive Bayes variants and of a linear SVM."""

from collections.abc import Sequence

import numpy as np

from tallybayes.i18n import Message
from tallybayes.kernels.auto_text import (
    count_row_terms,
    hash_term_rows,
    run_svm_epoch,
    sum_term_weights,
)
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import map_in_threads
from tallybayes.likelihoods.auto.text import (
    NAIVE_BAYES_VARIANTS,
    AdditiveTextLikelihood,
    compute_term_coefficients,
    extract_term_presence,
    select_term_rows,
)
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.term_rows import TermRows
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.training.auto.candidates import Candidate
from tallybayes.training.auto.solver import Penalty, WeightedLabels
from tallybayes.utils.progress import ProgressTracker

_COLD_START_EPOCH_COUNT = 3
_WARM_START_EPOCH_COUNT = 2
_MAX_SVM_COEFFICIENT_COUNT = 20_000_000
# The SVM penalizes `coefficient**2 / (2 * variance)`, with a prior variance for each term.
_INTERCEPT_VARIANCE = 0.1
_VARIANCE_SCALE = 3.0
_VARIANCE_FLOOR = 0.25
_DEFAULT_PENALTY = Penalty(l2=1.0)
# The first variant is shrunk toward weight 1 and never reaches 0, so that a few rows give a usable
# model and later updates of the counts have an effect.
_FIRST_VARIANT_PENALTY = Penalty(l2=1.0, l1=-1.0, lower_bound=0.15)


class TextComponentFitter:
    """Fits the components of one text column, or of a block of count columns.

    `candidates` holds one item for each of `NAIVE_BAYES_VARIANTS`, then one for the SVM.
    """

    def __init__(
        self,
        table: InputTable,
        labels: EncodedLabels,
        columns: Sequence[int],
        tokenizer: Tokenizer | None,
    ) -> None:
        self._columns = columns
        self._tokenizer = tokenizer
        self._classes = labels.classes
        self.vocabulary, self.term_rows = extract_term_presence(
            table.subset_columns(columns), tokenizer, labels.weights
        )
        penalties = [_FIRST_VARIANT_PENALTY, *[_DEFAULT_PENALTY] * len(NAIVE_BAYES_VARIANTS)]
        self.candidates = [Candidate(penalty) for penalty in penalties]

    def hash_rows(self) -> Array:
        """Return a hash of each row's set of terms."""
        row_hashes = np.empty(len(self.term_rows.indptr) - 1, np.uint64)
        hash_term_rows(self.term_rows.indptr, self.term_rows.term_ids, row_hashes)
        return row_hashes

    def fit_out_of_fold(
        self,
        row_indices: Array,
        labels: WeightedLabels,
        folds: list[Array],
        rng: np.random.Generator,
        progress: ProgressTracker,
    ) -> Array:
        """Fit the SVM on the rows `row_indices` and return the out-of-fold candidate scores.

        `folds` index into `row_indices`. The result has shape (candidate, class_count - 1, row),
        with rows in the order of the concatenated folds.
        """
        sample = _TermSample(self.term_rows, len(self.vocabulary), row_indices, labels)
        all_rows = np.arange(len(row_indices))
        total_counts = sample.count_terms(all_rows)
        fold_scores = []
        for number, test_rows in enumerate(folds, 1):
            progress.update(Message("auto.progress.text_fold", number=number, total=len(folds)))
            train_counts = total_counts - sample.count_terms(test_rows)
            train_counts[train_counts <= 1e-5 * total_counts] = 0  # float32 rounding error
            svm = _LinearSVM(sample.term_rows, labels, len(sample.term_ids))
            train_rows = np.delete(all_rows, test_rows)
            svm.run_epochs(
                sample.compute_variances(train_counts), train_rows, _COLD_START_EPOCH_COUNT, rng
            )
            fold_scores.append(sample.score_rows(test_rows, train_counts, svm))
        progress.update(Message("auto.progress.text_refit"))
        variances = sample.compute_variances(total_counts)
        svm.run_epochs(variances, all_rows, _WARM_START_EPOCH_COUNT, rng)
        self._svm_term_ids = sample.term_ids
        self._svm_coefficients, self._svm_intercepts = svm.get_coefficients()
        return np.concatenate(fold_scores, axis=2)

    def build_likelihood(
        self, weights: dict[Candidate, float], unit_weight: float, offsets: Array
    ) -> AdditiveTextLikelihood:
        """Return the likelihood with the fitted `weights`, and `offsets` in its intercepts."""
        *variant_weights, svm_weight = (weights.get(item, 0.0) for item in self.candidates)
        svm_term_count = len(self._svm_term_ids) if svm_weight else 0
        return AdditiveTextLikelihood(
            columns=self._columns,
            tokenizer=self._tokenizer,
            variant_weights=tuple(variant_weights),
            unit_weight=unit_weight,
            classes=self._classes,
            intercepts=offsets + svm_weight * self._svm_intercepts,
            svm_coefficients=np.ascontiguousarray(self._svm_coefficients[:, :svm_term_count]),
            svm_vocabulary=self.vocabulary.take(self._svm_term_ids[:svm_term_count]),
            svm_weight=svm_weight,
        )


class _TermSample:
    """The sampled rows, restricted to the terms `term_ids` that occur in several of them.

    A term of a single row cannot affect a held-out row, so it enters only the class totals.
    """

    def __init__(
        self, term_rows: TermRows, vocabulary_size: int, row_indices: Array, labels: WeightedLabels
    ) -> None:
        self._labels = labels
        identity = np.arange(vocabulary_size, dtype=np.int32)
        unfiltered_rows = select_term_rows(term_rows, row_indices, identity)
        frequencies = np.bincount(unfiltered_rows.term_ids, minlength=vocabulary_size)
        max_term_count = _MAX_SVM_COEFFICIENT_COUNT // labels.class_count
        cutoff = 1
        if vocabulary_size > max_term_count:
            cutoff = max(1, np.partition(frequencies, -max_term_count)[-max_term_count])
        is_selected = frequencies > cutoff
        self.term_ids = np.flatnonzero(is_selected)
        self.term_rows = select_term_rows(term_rows, row_indices, _renumber_terms(is_selected))
        all_totals = labels.sum_by_class(np.diff(unfiltered_rows.indptr) * labels.weights)
        selected_totals = labels.sum_by_class(np.diff(self.term_rows.indptr) * labels.weights)
        self._rare_term_totals = np.maximum(all_totals - selected_totals, 0)
        self._vocabulary_size = int(np.count_nonzero(frequencies))

    def count_terms(self, row_indices: Array) -> Array:
        """Return the weighted document frequencies in these rows, with shape (class, term)."""
        labels = self._labels
        indptr, term_ids, _ = self.term_rows
        counts = np.zeros((labels.class_count, len(self.term_ids)), np.float32)
        count_row_terms(indptr, term_ids, row_indices, labels.class_indices, labels.weights, counts)
        return counts

    def compute_variances(self, counts: Array) -> Array:
        """Return the SVM's prior variances, which grow with a term's log-count ratio and IDF."""
        totals = counts.sum(axis=1) + self._rare_term_totals
        size = self._vocabulary_size
        log_ratios = compute_term_coefficients(counts, totals, size, "multinomial", alpha=1.0)
        log_ratios += compute_term_coefficients(counts, totals, size, "complement", alpha=1.0)
        first_class = 1 if len(counts) == 2 else 0
        variances: Array = np.abs(log_ratios[first_class:])
        total_weight = self._labels.weights.sum()
        idf = np.log((total_weight + 1) / (counts.sum(axis=0) + 1)) + 1
        max_idf = np.float32(np.log(total_weight + 1) + 1)
        variances += _VARIANCE_FLOOR
        variances *= _VARIANCE_SCALE * (idf / max_idf) ** 2
        return variances

    def score_rows(self, row_indices: Array, train_counts: Array, svm: _LinearSVM) -> Array:
        """Return each candidate's log-odds against class 0 for the held-out `row_indices`."""
        identity = np.arange(len(self.term_ids), dtype=np.int32)
        is_needed = np.zeros(len(identity), np.bool_)
        is_needed[select_term_rows(self.term_rows, row_indices, identity).term_ids] = True
        is_needed &= train_counts.any(axis=0)
        rows = select_term_rows(self.term_rows, row_indices, _renumber_terms(is_needed))

        totals = train_counts.sum(axis=1) + self._rare_term_totals
        counts = train_counts.compress(is_needed, axis=1)
        coefficient_tables = [
            compute_term_coefficients(counts, totals, self._vocabulary_size, family, alpha)
            for family, alpha in NAIVE_BAYES_VARIANTS
        ]
        svm_coefficients, intercepts = svm.get_coefficients()
        coefficient_tables.append(svm_coefficients.compress(is_needed, axis=1))
        scores = np.empty((len(coefficient_tables), len(counts) - 1, len(row_indices)), np.float32)
        for table, candidate_scores in zip(coefficient_tables, scores, strict=True):
            sum_term_weights(rows.indptr, rows.term_ids, table[1:] - table[0], candidate_scores)
        scores[-1] += np.outer(intercepts[1:] - intercepts[0], np.diff(rows.indptr) > 0)
        return scores


def _renumber_terms(is_selected: Array) -> Array:
    """Return consecutive ids for the selected terms, and -1 for the others."""
    return np.where(is_selected, np.cumsum(is_selected) - 1, -1).astype(np.int32)


class _LinearSVM:
    """A one-vs-rest SVM with squared hinge loss, fitted by dual coordinate descent."""

    def __init__(self, term_rows: TermRows, labels: WeightedLabels, term_count: int) -> None:
        self._term_rows = term_rows
        self._labels = labels
        self._positive_classes = range(1 if labels.class_count == 2 else 0, labels.class_count)
        problem_count = len(self._positive_classes)
        # A coefficient and its prior variance are adjacent in memory. The intercept comes last.
        self._params = np.zeros((problem_count, term_count + 1, 2), np.float32)
        self._params[..., 1] = 1
        self._duals = np.zeros((problem_count, labels.row_count), np.float32)

    def run_epochs(
        self, variances: Array, row_indices: Array, epoch_count: int, rng: np.random.Generator
    ) -> None:
        """Continue training on `row_indices`, with the prior `variances[problem, term]`."""
        indptr, term_ids, _ = self._term_rows
        weights = self._labels.weights
        row_orders = [rng.permutation(row_indices) for _ in range(epoch_count)]

        def fit_problem(index: int) -> None:
            params = self._params[index]
            duals = self._duals[index]
            # Rescale the coefficients so that they stay consistent with the dual variables.
            params[:-1, 0] *= variances[index] / params[:-1, 1]
            params[:-1, 1] = variances[index]
            signs = np.where(self._labels.class_indices == self._positive_classes[index], 1.0, -1.0)
            for order in row_orders:
                run_svm_epoch(
                    indptr, term_ids, order, signs, weights, _INTERCEPT_VARIANCE, params, duals
                )

        map_in_threads(fit_problem, range(len(self._positive_classes)))

    def get_coefficients(self) -> tuple[Array, Array]:
        """Return the coefficients, with shape (class, term), and each class's intercept."""
        coefficients: Array = self._params[..., 0]
        if self._labels.class_count == 2:
            coefficients = np.vstack([-coefficients, coefficients]) / 2
        return coefficients[:, :-1], coefficients[:, -1].astype(np.float64)
