"""A text column or a block of counts in `AutoNB`: Naive Bayes variants plus a linear SVM."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from tallybayes.kernels.auto_text import select_row_terms
from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_counts import count_terms
from tallybayes.kernels.threading import split_range
from tallybayes.likelihoods.auto.components import (
    AdditiveComponent,
    AdditiveLikelihood,
    ComponentForm,
)
from tallybayes.likelihoods.auto.validation import is_finite_array
from tallybayes.likelihoods.base import Predictor, SufficientStatistics
from tallybayes.likelihoods.contributions import (
    Contributions,
    FeatureKey,
    RankedFeatures,
    SparseContributions,
)
from tallybayes.likelihoods.linear import LinearModel, is_invalid_count
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import KeyedCounts
from tallybayes.likelihoods.summary import ColumnSummary, TextSummary
from tallybayes.likelihoods.term_weights import compute_term_weights
from tallybayes.likelihoods.top_features import rank_counts
from tallybayes.likelihoods.validation import (
    NEGATIVE_COUNT_KEY,
    make_cell_error,
    require,
    require_type,
    require_within_class_weights,
)
from tallybayes.preprocessing.input_table import InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels, find_class_indices
from tallybayes.preprocessing.text.term_rows import TermRows, encode_texts, find_term_ids
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary
from tallybayes.utils.serialization import serializable

type TermFamily = Literal["multinomial", "complement"]


class NaiveBayesVariant(NamedTuple):
    """An event model and its additive smoothing, in units of a typical row's weight."""

    family: TermFamily
    alpha: float


NAIVE_BAYES_VARIANTS = (
    NaiveBayesVariant("multinomial", 0.1),
    NaiveBayesVariant("multinomial", 1.0),
    NaiveBayesVariant("complement", 0.1),
    NaiveBayesVariant("complement", 1.0),
)
_FORMS: dict[TermFamily, ComponentForm] = {
    "multinomial": "multinomial_alpha",
    "complement": "complement_alpha",
}
_COUNTS_PER_BLOCK = 1 << 17


def compute_term_coefficients(
    counts: Array, totals: Array, vocabulary_size: int, family: TermFamily, alpha: float
) -> Array:
    """Return the Naive Bayes coefficients for `counts[class, term]`, in the same dtype.

    `counts` may cover a subset of the terms; `totals` are each class's counts of all of them.
    """
    is_complement = family == "complement"
    coefficients = compute_term_weights(counts, alpha, is_complement)
    normalizers = compute_term_weights(totals, alpha * max(vocabulary_size, 1), is_complement)
    coefficients -= normalizers.astype(coefficients.dtype)[:, None]
    return coefficients


def extract_term_presence(
    table: InputTable, tokenizer: Tokenizer | None, weights: Array | None = None
) -> tuple[Vocabulary, TermRows]:
    """Return a vocabulary and each row's distinct terms. Without `tokenizer`, columns are terms."""
    if tokenizer is None:
        vocabulary = _build_column_vocabulary(len(table.column_names))
        return vocabulary, _find_positive_columns(table, weights)
    vocabulary = Vocabulary()
    encoded = encode_texts(table.get_texts(0), tokenizer.split, vocabulary, add_new_terms=True)
    batches = [batch.sum_duplicates(len(vocabulary)) for _, batch in encoded]
    indptr = np.cumsum(np.concatenate([[0], *(np.diff(batch.indptr) for batch in batches)]))
    return vocabulary, TermRows(indptr, np.concatenate([batch.term_ids for batch in batches]))


def _build_column_vocabulary(column_count: int) -> Vocabulary:
    return Vocabulary.from_terms(map(str, range(column_count)))


def _find_positive_columns(table: InputTable, weights: Array | None = None) -> TermRows:
    """Return the indices of each row's positive columns. Negative counts are an error."""
    if isinstance(table, SparseTable):
        matrix = table.sum_duplicates().to_csr()
        indptr = matrix.indptr
        column_indices = matrix.indices
        values = matrix.data
    else:
        X = table.to_numpy()
        indptr = np.append(0, np.cumsum(np.count_nonzero(X, axis=1)))
        column_indices = np.nonzero(X)[1]
        values = X[X != 0]
    has_weight = True if weights is None else np.repeat(weights > 0, np.diff(indptr))
    if (is_invalid_count(values) & has_weight).any():
        raise make_cell_error(table, is_invalid_count, NEGATIVE_COUNT_KEY, weights)
    is_positive = values > 0
    positive_offsets = np.append(0, np.cumsum(is_positive))
    return TermRows(positive_offsets[indptr], column_indices[is_positive].astype(np.int32))


def select_term_rows(term_rows: TermRows, row_indices: Array, new_ids: Array) -> TermRows:
    """Return the rows `row_indices` with terms renumbered by `new_ids`, dropping those at -1."""
    old_indptr, old_ids, _ = term_rows
    indptr = np.empty(len(row_indices) + 1, np.int64)
    max_size = (old_indptr[row_indices + 1] - old_indptr[row_indices]).sum()
    term_ids = np.empty(max_size + 1, np.int32)  # the branchless kernel writes one item ahead
    size = select_row_terms(old_indptr, old_ids, row_indices, new_ids, indptr, term_ids)
    return TermRows(indptr, term_ids[:size])


@serializable("term_presence_statistics", "document_frequencies", "fitted_class_indices")
@dataclass
class TermPresenceStatistics(SufficientStatistics):
    """Weighted document frequencies by class and term."""

    document_frequencies: KeyedCounts[Vocabulary]
    fitted_class_indices: Array  # each class's index in the likelihood's `classes`, or -1

    def reindex_classes(self, sources: Array) -> Self:
        """Reindex the counts. A new class has no fitted coefficients."""
        return type(self)(
            self.document_frequencies.reindex_classes(sources),
            np.append(self.fitted_class_indices, -1)[sources],
        )

    def add(self, other: Self) -> None:
        """Add the document frequencies of `other` in place."""
        self.document_frequencies.add(other.document_frequencies)
        self.fitted_class_indices = np.maximum(
            self.fitted_class_indices, other.fitted_class_indices
        )

    def subtract(self, other: Self) -> Self:
        """Return the statistics without the documents of `other`."""
        frequencies = self.document_frequencies.subtract(other.document_frequencies)
        return replace(self, document_frequencies=frequencies)

    def prune(self, max_key_count: int) -> bool:
        """Limit the size of the vocabulary."""
        return self.document_frequencies.prune(max_key_count)


@serializable(
    "additive_text_likelihood",
    "columns",
    "tokenizer",
    "variant_weights",
    "unit_weight",
    "classes",
    "intercepts",
    "svm_coefficients",
    "svm_vocabulary",
    "svm_weight",
)
@dataclass(frozen=True, eq=False)
class AdditiveTextLikelihood(AdditiveLikelihood[TermPresenceStatistics]):
    """Scores `intercept + sum(coefficients) / sqrt(n)` over a row's n known terms, or 0 if n = 0.

    A term's coefficient is a weighted sum of those of `NAIVE_BAYES_VARIANTS`, which follow the
    counts, and that of a linear SVM, which is fixed by `fit`.
    """

    tokenizer: Tokenizer | None  # None if the columns hold counts
    variant_weights: tuple[float, ...]
    unit_weight: float  # the sample weight of a typical row
    classes: Array  # the labels seen by `fit`, which index the next two fields
    intercepts: Array
    svm_coefficients: Array  # (class_count, len(svm_vocabulary))
    svm_vocabulary: Vocabulary
    svm_weight: float

    def get_kind(self, column_index: int) -> str:
        """Return "text", or "counts" if there is no tokenizer."""
        return "counts" if self.tokenizer is None else "text"

    def summarize_columns(
        self, statistics: TermPresenceStatistics, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the vocabulary of a text column."""
        if self.tokenizer is None:
            return {}
        vocabulary = statistics.document_frequencies.keys
        return {self.columns[0]: TextSummary(tokenizer=self.tokenizer, vocabulary=vocabulary)}

    def get_tokenizer(self) -> Tokenizer | None:
        """Return the tokenizer, or None for a block of counts."""
        return self.tokenizer

    def get_components(self) -> list[AdditiveComponent]:
        """Return the Naive Bayes variants and the SVM, where their weight is positive."""
        variants = zip(NAIVE_BAYES_VARIANTS, self.variant_weights, strict=True)
        components = [
            AdditiveComponent(self.columns, _FORMS[family], alpha, weight)
            for (family, alpha), weight in variants
        ]
        components.append(AdditiveComponent(self.columns, "corrections", None, self.svm_weight))
        return [component for component in components if component.weight > 0]

    def estimate_work(self, table: InputTable) -> int:
        """Estimate the work from the text length or the number of stored values."""
        if self.tokenizer is not None:
            return table.estimate_text_work(self.columns[0])
        if isinstance(table, SparseTable):
            return table.estimate_work()
        return super().estimate_work(table)

    def create_statistics(self, class_count: int) -> TermPresenceStatistics:
        """Return statistics with an empty vocabulary."""
        frequencies = KeyedCounts.from_keys(Vocabulary(), class_count)
        return TermPresenceStatistics(frequencies, np.full(class_count, -1))

    def compute_statistics(
        self, table: InputTable, labels: EncodedLabels
    ) -> TermPresenceStatistics:
        """Count the rows that contain each term."""
        vocabulary, term_rows = extract_term_presence(
            table.subset_columns(self.columns), self.tokenizer, labels.weights
        )
        return self.count_term_rows(vocabulary, term_rows, labels)

    def count_term_rows(
        self, vocabulary: Vocabulary, term_rows: TermRows, labels: EncodedLabels
    ) -> TermPresenceStatistics:
        """Return the statistics of a result of `extract_term_presence`."""
        frequencies = KeyedCounts.from_keys(vocabulary, len(labels.classes))
        count_terms(
            *term_rows, labels.codes, labels.weights, frequencies.counts, frequencies.row_counts
        )
        class_indices = find_class_indices(self.classes, labels.classes).astype(np.int64)
        return TermPresenceStatistics(frequencies.drop_unused_keys(), class_indices)

    def build_predictor(
        self, statistics: TermPresenceStatistics, class_weights: Array, smoothing: SmoothingParams
    ) -> AdditiveTextPredictor:
        """Return the predictor. Each variant has its own alpha, so `smoothing` is unused."""
        return AdditiveTextPredictor(self, statistics, class_weights)

    def validate(self, statistics: TermPresenceStatistics, class_weights: Array) -> None:
        """Check the weights, the coefficient shapes and the class indices."""
        require_type(statistics, TermPresenceStatistics)
        require(self.tokenizer is None or len(self.columns) == 1, "auto.invalid.text_columns")
        statistics.document_frequencies.validate(class_weights, Vocabulary)
        require_within_class_weights(statistics.document_frequencies.counts, class_weights)
        require(
            len(self.variant_weights) == len(NAIVE_BAYES_VARIANTS)
            and all(0 <= weight < np.inf for weight in (*self.variant_weights, self.svm_weight))
            and 0 < self.unit_weight < np.inf,
            "auto.invalid.weight",
        )
        class_count = len(self.classes)
        require(
            is_finite_array(
                self.svm_coefficients, (class_count, len(self.svm_vocabulary)), np.float32
            )
            and is_finite_array(self.intercepts, (class_count,)),
            "auto.invalid.svm_coefficients",
        )
        class_indices = statistics.fitted_class_indices
        require(
            is_finite_array(class_indices, class_weights.shape, np.int64)
            and ((class_indices >= -1) & (class_indices < class_count)).all(),
            "auto.invalid.class_indices",
        )


class AdditiveTextPredictor(Predictor):
    """The components of an `AdditiveTextLikelihood`, summed into one linear model."""

    def __init__(
        self,
        likelihood: AdditiveTextLikelihood,
        statistics: TermPresenceStatistics,
        class_weights: Array,
    ) -> None:
        self.likelihood = likelihood
        self._class_weights = class_weights
        self._vocabulary = statistics.document_frequencies.keys
        self._counts = statistics.document_frequencies.get_counts()
        coefficients = self._sum_variant_coefficients()
        fitted_indices = statistics.fitted_class_indices
        term_ids = self._vocabulary.find_all(likelihood.svm_vocabulary)
        known_terms = np.flatnonzero(term_ids >= 0)
        for class_index in np.flatnonzero(fitted_indices >= 0):
            svm_coefficients = likelihood.svm_coefficients[fitted_indices[class_index], known_terms]
            weighted_coefficients = likelihood.svm_weight * svm_coefficients.astype(np.float64)
            coefficients[class_index, term_ids[known_terms]] += weighted_coefficients
        self._linear_model = LinearModel(coefficients)
        self._intercepts = np.append(likelihood.intercepts, 0)[fitted_indices]

    def _sum_variant_coefficients(self) -> Array:
        """Return the weighted sum of the variants' coefficients, computed in cache-sized blocks."""
        likelihood = self.likelihood
        term_count = len(self._vocabulary)
        totals = self._counts.sum(axis=1)
        coefficients = np.zeros(self._counts.shape)
        variants = list(zip(NAIVE_BAYES_VARIANTS, likelihood.variant_weights, strict=True))
        for start, stop in split_range(term_count, coefficients.size // _COUNTS_PER_BLOCK):
            counts = self._counts[:, start:stop]
            for (family, alpha), weight in variants:
                if weight:
                    coefficients[:, start:stop] += weight * compute_term_coefficients(
                        counts, totals, term_count, family, alpha * likelihood.unit_weight
                    )
        return coefficients

    @cached_property
    def _column_term_ids(self) -> Array:
        """The term id of each column in a block of counts, or -1 if it was never positive."""
        column_terms = _build_column_vocabulary(len(self.likelihood.columns))
        return np.asarray(self._vocabulary.find_all(column_terms))

    def _find_known_terms(self, table: InputTable) -> tuple[TermRows, Array]:
        """Return each row's n known terms, with the value `1 / sqrt(n)`, and each row's n."""
        tokenizer = self.likelihood.tokenizer
        if tokenizer is None:
            term_rows = select_term_rows(
                _find_positive_columns(table), np.arange(table.row_count), self._column_term_ids
            )
        else:
            term_rows = find_term_ids(table.get_texts(0), tokenizer.split, self._vocabulary)
            term_rows = term_rows.sum_duplicates(len(self._vocabulary))
        term_counts = np.diff(term_rows.indptr)
        values = np.repeat(np.maximum(term_counts, 1) ** -0.5, term_counts)
        return term_rows._replace(values=values), term_counts

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the linear scores of the rows that have a known term."""
        term_rows, term_counts = self._find_known_terms(table)
        if len(term_rows.term_ids):
            self._linear_model.add_term_scores(term_rows, scores)
            scores += (term_counts > 0)[:, None] * self._intercepts

    def compute_contributions(
        self, table: InputTable, first: Array, second: Array
    ) -> list[Contributions]:
        """Return one contribution per known term. The intercept is divided evenly among them."""
        (indptr, term_ids, values), term_counts = self._find_known_terms(table)
        coefficients = self._linear_model.weights
        first_classes = np.repeat(first, term_counts)
        second_classes = np.repeat(second, term_counts)
        log_odds = values * (
            coefficients[first_classes, term_ids] - coefficients[second_classes, term_ids]
        )
        intercept_differences = self._intercepts[first_classes] - self._intercepts[second_classes]
        log_odds += intercept_differences / np.repeat(term_counts, term_counts)
        if (tokenizer := self.likelihood.tokenizer) is not None:
            get_terms = self._vocabulary.get_terms
            return [
                SparseContributions(0, indptr, term_ids, log_odds, get_terms, tokenizer.tokenize)
            ]

        known_columns = np.flatnonzero(self._column_term_ids >= 0)
        term_columns = np.zeros(len(self._vocabulary), np.int32)
        term_columns[self._column_term_ids[known_columns]] = known_columns
        column_indices = term_columns[term_ids]
        counts = np.zeros(0)
        if len(term_ids):
            X = table.to_csr() if isinstance(table, SparseTable) else table.to_numpy()
            row_indices = np.arange(table.row_count).repeat(term_counts)
            counts = np.asarray(X[row_indices, column_indices], np.float64).ravel()
        return [SparseContributions(None, indptr, column_indices, log_odds, values=counts)]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank terms, or columns of counts, by their document frequencies."""

        def describe_terms(term_ids: Array) -> list[FeatureKey]:
            terms = self._vocabulary.get_terms(term_ids)
            if self.likelihood.tokenizer is None:
                return [((int(term),), "") for term in terms]
            return [((0,), term) for term in terms]

        return rank_counts(self._counts, self._class_weights[:, None], max_count, describe_terms)
