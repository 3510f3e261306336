"""A text column: a tokenizer followed by multinomial, complement or Bernoulli term counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_matrix

from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_counts import count_terms, update_term_log_counts
from tallybayes.kernels.value_domains import COUNT
from tallybayes.likelihoods.arithmetic import compute_remaining_weight
from tallybayes.likelihoods.base import ColumnBlock, Likelihood, Predictor
from tallybayes.likelihoods.contributions import (
    ABSENT_WORDS_LABEL,
    PRIOR_LABEL,
    ColumnContributions,
    Contributions,
    FeatureKey,
    RankedFeatures,
    SparseContributions,
    compute_score_difference,
)
from tallybayes.likelihoods.count_families import (
    FAMILIES_BY_NAME,
    build_linear_model,
    compute_term_probabilities,
    make_sklearn_reference,
)
from tallybayes.likelihoods.description import (
    ClassConditional,
    FormulaSpec,
    SklearnReference,
    TermDistribution,
)
from tallybayes.likelihoods.held_out.count_folds import (
    add_count_scores,
    reset_empty_text_scores,
    supports_subtraction,
)
from tallybayes.likelihoods.held_out.folds import FoldData
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import KeyedCounts
from tallybayes.likelihoods.summary import ColumnSummary, TextSummary
from tallybayes.likelihoods.term_weights import build_term_model
from tallybayes.likelihoods.top_features import rank_counts
from tallybayes.likelihoods.validation import (
    require,
    require_counts,
    require_type,
    require_within_class_weights,
)
from tallybayes.preprocessing.columns import is_missing
from tallybayes.preprocessing.input_table import InputTable, ListTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.term_rows import (
    TermRows,
    TermWeighting,
    compute_idf,
    encode_texts,
    extend_vocabulary,
    find_term_ids,
)
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary
from tallybayes.utils.serialization import serializable

type TermCounts = KeyedCounts[Vocabulary]

TEXT_VARIANTS = ("multinomial", "complement", "bernoulli")

_IDF_FORMULA = FormulaSpec(
    "tfidf", {"df": "d_j"}, (r"\mathrm{idf}_j = \ln \frac{N + 1}{d_j + 1} + 1",)
)


@serializable(
    "text_likelihood",
    "columns",
    "tokenizer",
    "variant",
    "weighting",
    "lexicon",
    "idf",
    "has_fixed_vocabulary",
)
@dataclass(frozen=True)
class TextLikelihood(Likelihood[TermCounts]):
    """A bag-of-words model of one text column.

    `lexicon` lists the terms that have an `idf`. With `has_fixed_vocabulary`, no other term is
    counted. It is None if the vocabulary is open and there is no IDF.
    """

    accepts_token_lists = True

    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    variant: str = "multinomial"
    weighting: TermWeighting = field(default_factory=TermWeighting)
    lexicon: Vocabulary | None = None
    idf: Array | None = field(default=None, compare=False)
    has_fixed_vocabulary: bool = False

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Likelihood[Any]]:
        """Return one likelihood per column, with the trainer's text options."""
        return [block.build_text(column) for column in block.columns]

    def get_kind(self, column_index: int) -> str:
        """Return "text"."""
        return "text"

    def estimate_work(self, table: InputTable) -> int:
        """Return the approximate cost of tokenization."""
        return table.estimate_text_work(self.columns[0])

    def create_statistics(self, class_count: int) -> TermCounts:
        """Return zero counts of the fixed vocabulary, or of an empty one."""
        if self.has_fixed_vocabulary and self.lexicon is not None:
            return KeyedCounts.from_keys(self.lexicon, class_count, has_fixed_keys=True)
        return KeyedCounts.from_keys(Vocabulary(), class_count)

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> TermCounts:
        """Tokenize the texts, and sum the term weights by class."""
        texts = table.get_texts(self.columns[0])
        class_count = len(labels.classes)
        vocabulary = Vocabulary() if self.lexicon is None else self.lexicon
        batches = encode_texts(texts, self.tokenizer.split, vocabulary, self.lexicon is None)
        statistics = KeyedCounts.from_keys(vocabulary, class_count, self.has_fixed_vocabulary)
        self._count_batches(batches, labels, statistics)
        if missing_indices := self.find_missing_texts(texts):
            missing_labels = labels[np.array(missing_indices)]
            statistics.missing_weights += missing_labels.compute_class_totals()[0]
        statistics = statistics.drop_unused_keys()
        if self.lexicon is not None and not self.has_fixed_vocabulary:
            # Statistics whose vocabulary can grow must not share it with the lexicon.
            return statistics.reindex_classes(np.arange(class_count))
        return statistics

    def _count_batches(
        self, batches: list[tuple[slice, TermRows]], labels: EncodedLabels, statistics: TermCounts
    ) -> None:
        for row_slice, rows in batches:
            batch_labels = labels[row_slice]
            rows = self.weighting.apply(rows, len(statistics.keys), self.idf)
            count_terms(
                *rows,
                batch_labels.codes,
                batch_labels.weights,
                statistics.counts,
                statistics.row_counts,
            )

    def find_missing_texts(self, texts: ListTable) -> list[int]:
        """Return the indices of the missing texts, if the variant tells them from empty ones."""
        if self.variant != "bernoulli":
            return []
        return [
            row_index
            for row_index, text in enumerate(texts.values)
            if type(text) is not str and is_missing(text)
        ]

    def count_documents(self, table: InputTable, labels: EncodedLabels) -> TermCounts:
        """Return each term's weighted document frequency, by class."""
        weighting = TermWeighting(presence=True)
        likelihood = TextLikelihood(self.columns, self.tokenizer, weighting=weighting)
        return likelihood.compute_statistics(table, labels)

    def build_predictor(
        self, statistics: TermCounts, class_weights: Array, smoothing: SmoothingParams
    ) -> TextPredictor:
        """Smooth the term counts."""
        return TextPredictor(self, statistics, class_weights, smoothing)

    def validate(self, statistics: TermCounts, class_weights: Array) -> None:
        """Check that the lexicon, the IDF and the counted vocabulary agree."""
        require_type(statistics, KeyedCounts)
        is_known_variant = len(self.columns) == 1 and self.variant in TEXT_VARIANTS
        require(is_known_variant, "likelihoods.state.unknown_family")
        statistics.validate(class_weights, Vocabulary)
        is_fixed = self.has_fixed_vocabulary
        needs_lexicon = is_fixed or self.idf is not None
        require(
            isinstance(self.lexicon, Vocabulary) == needs_lexicon, "likelihoods.state.no_lexicon"
        )
        require(statistics.has_fixed_keys == is_fixed, "likelihoods.state.lexicon_mismatch")
        if self.lexicon is not None:
            has_all_terms = self.lexicon.find_all(statistics.keys).min(initial=0) >= 0
            require(has_all_terms, "likelihoods.state.lexicon_mismatch")
            require(
                not is_fixed or self.lexicon == statistics.keys,
                "likelihoods.state.lexicon_mismatch",
            )
            if self.idf is not None:
                require_counts(self.idf, (len(self.lexicon),))
        if self.variant == "bernoulli":
            weights = statistics.counts + statistics.missing_weights[:, None]
            require_within_class_weights(weights, class_weights)

    def extend_vocabulary(
        self, table: InputTable, labels: EncodedLabels, previous_weight: float
    ) -> Self:
        """Give each new term an IDF, from its document frequency in this batch."""
        if self.idf is None or self.has_fixed_vocabulary:
            return self
        frequencies = self.count_documents(table, labels)
        total_weight = previous_weight + labels.get_total_weight()
        idf = compute_idf(total_weight, frequencies.get_counts().sum(axis=0))
        return self._extend_lexicon(frequencies.keys, idf)

    def _extend_lexicon(self, terms: Vocabulary, idf: Array) -> Self:
        assert self.lexicon is not None and self.idf is not None
        is_new = self.lexicon.find_all(terms) < 0
        if not is_new.any():
            return self
        lexicon = self.lexicon.take(np.arange(len(self.lexicon)))
        lexicon.add_all(terms)
        return replace(self, lexicon=lexicon, idf=np.append(self.idf, idf[is_new]))

    def prune_vocabulary(self, before: TermCounts, after: TermCounts) -> Self:
        """Drop the IDF of the forgotten terms."""
        if self.lexicon is None or self.idf is None or len(before.keys) == len(after.keys):
            return self
        was_counted = before.keys.find_all(self.lexicon) >= 0
        is_counted = after.keys.find_all(self.lexicon) >= 0
        term_ids = np.flatnonzero(is_counted | ~was_counted)
        return replace(self, lexicon=self.lexicon.take(term_ids), idf=self.idf[term_ids])

    def freeze_vocabulary(self) -> Self:
        """Fix the vocabulary if it has an IDF, on which separate partitions would disagree."""
        return self if self.idf is None else replace(self, has_fixed_vocabulary=True)

    def merge_spec(self, other: Likelihood[Any]) -> Self | None:
        """Unite two open lexicons if their common terms have the same IDF."""
        if not isinstance(other, TextLikelihood) or (self.idf is None) != (other.idf is None):
            return None
        if self != (other if self.has_fixed_vocabulary else replace(other, lexicon=self.lexicon)):
            return None
        if self.lexicon is None or other.lexicon is None or self.idf is None or other.idf is None:
            return self
        term_ids = self.lexicon.find_all(other.lexicon)
        is_common = term_ids >= 0
        if not np.allclose(self.idf[term_ids[is_common]], other.idf[is_common], rtol=1e-12):
            return None
        return self._extend_lexicon(other.lexicon, other.idf)

    def get_online_updater(self) -> Self | None:
        """Return `self` unless an update also changes a lexicon or Bernoulli missing weights."""
        return self if self.lexicon is None and self.variant != "bernoulli" else None

    def add_small_batch(
        self,
        statistics: TermCounts,
        predictor: TextPredictor | None,
        texts: ListTable,
        class_indices: Array,
    ) -> bool:
        """Count `texts` in place, and return whether `predictor` was updated too.

        Only tokenization can fail, and it precedes every change.
        """
        buffer, bounds, indptr = self.tokenizer.split(texts)
        rows = TermRows(indptr, statistics.keys.add(buffer, bounds))
        term_count = statistics.keys.size
        rows = self.weighting.apply(rows, term_count, None)
        if term_count > len(statistics.row_counts):
            statistics.reserve_capacity()
        count_terms(*rows, class_indices, None, statistics.counts, statistics.row_counts)
        return predictor is not None and predictor.refresh_terms(rows, class_indices)

    def add_large_batch(
        self, statistics: TermCounts, table: InputTable, labels: EncodedLabels
    ) -> None:
        """Count in place, which avoids building and merging a second vocabulary."""
        batches = extend_vocabulary(table.get_texts(0), self.tokenizer.split, statistics.keys)
        statistics.reserve_capacity()
        self._count_batches(batches, labels, statistics)

    def is_data_independent(self) -> bool:
        """Return False if there is a fitted lexicon."""
        return self.lexicon is None

    def add_scores_by_subtraction(
        self, folds: FoldData, smoothings: Sequence[SmoothingParams], scores: Array
    ) -> bool:
        """Tokenize once, and subtract each fold's term counts from the totals."""
        if not supports_subtraction(self.variant, smoothings):
            return False
        corpus = folds.get_corpus(self.columns[0], self.tokenizer)
        rows = self.weighting.scale(corpus.count_ngrams(self.tokenizer.ngram_range), None)
        missing_indices = self.find_missing_texts(folds.table.get_texts(self.columns[0]))
        text_scores = np.zeros(scores.shape)
        known_lengths = add_count_scores(
            rows,
            len(corpus.vocabulary),
            self.variant,
            folds.exclude_from_training(missing_indices),
            smoothings,
            text_scores,
            has_open_vocabulary=True,
            norm=self.weighting.norm,
        )
        reset_empty_text_scores(text_scores, known_lengths == 0, folds, smoothings)
        scores += text_scores
        return True

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the variant's formula, the bag-of-words assumption, and the IDF if it is used."""
        formulas = [FAMILIES_BY_NAME[self.variant].formula, FormulaSpec("text")]
        return formulas if self.idf is None else [*formulas, _IDF_FORMULA]

    def summarize_columns(
        self, statistics: TermCounts, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the vocabulary."""
        return {self.columns[0]: TextSummary(tokenizer=self.tokenizer, vocabulary=statistics.keys)}

    def get_tokenizer(self) -> Tokenizer:
        """Return `tokenizer`."""
        return self.tokenizer


class TextPredictor(Predictor):
    """The term weights of a `TextLikelihood`. `idf` is aligned with the counted vocabulary."""

    has_log_likelihoods = True

    def __init__(
        self,
        likelihood: TextLikelihood,
        statistics: TermCounts,
        class_weights: Array,
        smoothing: SmoothingParams,
    ) -> None:
        self.likelihood = likelihood
        self.statistics = statistics
        self._smoothing = smoothing
        observed_weights = compute_remaining_weight(class_weights, statistics.missing_weights)
        self._observed_weights = observed_weights[:, None]
        self._empty_text_scores = _compute_empty_text_scores(likelihood, class_weights, smoothing)
        self.idf = None
        if likelihood.lexicon is not None and likelihood.idf is not None:
            self.idf = likelihood.idf[likelihood.lexicon.find_all(statistics.keys)]

        variant = likelihood.variant
        counts = statistics.get_counts()
        term_count = len(statistics.keys)
        is_smoothed = variant != "bernoulli" and smoothing.alpha > 0 and term_count > 0
        self._is_refreshable = is_smoothed and variant == "multinomial"
        # Each term's row in the lookup table, if rare terms share rows.
        self._table_rows: Array | None = None
        if is_smoothed and not smoothing.norm:
            free_capacity = len(statistics.row_counts) - term_count if self._is_refreshable else 0
            self._linear_model, self._table_rows = build_term_model(
                counts, float(smoothing.alpha), variant == "complement", free_capacity
            )
        else:
            self._linear_model = build_linear_model(
                variant, counts, self._observed_weights, smoothing
            )

    def compute_log_parameters(self) -> Array:
        """Return the log-probabilities or complement weights, by class and term."""
        return FAMILIES_BY_NAME[self.likelihood.variant].compute_log_parameters(
            self.statistics.get_counts(), self._observed_weights, self._smoothing
        )

    def refresh_terms(self, rows: TermRows, class_indices: Array) -> bool:
        """Recompute the weights of the newly counted `rows`, or return False if unable."""
        if self._table_rows is not None:
            # Free capacity makes the next predictor give each term a row of its own.
            self.statistics.reserve_capacity(1)
            return False
        model = self._linear_model
        term_count = self.statistics.keys.size
        if not self._is_refreshable or term_count > len(model.lookup_table):
            return False
        counts = self.statistics.counts
        alpha = float(self._smoothing.alpha)
        update_term_log_counts(
            *rows, class_indices, counts, alpha, term_count, model.lookup_table, model.offsets
        )
        return True

    def _vectorize_texts(self, table: InputTable, needs_unique_terms: bool) -> TermRows:
        vocabulary = self.statistics.keys
        rows = find_term_ids(table.get_texts(0), self.likelihood.tokenizer.split, vocabulary)
        rows = self.likelihood.weighting.apply(rows, vocabulary.size, self.idf)
        if needs_unique_terms and rows.values is None:
            return rows.sum_duplicates(vocabulary.size)
        return rows

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the weights of the known terms. A text without any gets the prior."""
        rows = self._vectorize_texts(table, self._empty_text_scores is not None)
        if self._table_rows is not None:
            rows = rows._replace(term_ids=self._table_rows.take(rows.term_ids))
        if self._empty_text_scores is None:
            self._linear_model.add_term_scores(rows, scores)
            return
        text_scores = np.zeros(scores.shape)
        self._linear_model.add_term_scores(rows, text_scores)
        text_scores[rows.indptr[1:] == rows.indptr[:-1]] = self._empty_text_scores
        scores += text_scores

    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array
    ) -> list[Contributions]:
        """Return a contribution per known term, and one for all absent terms."""
        indptr, term_ids, values = self._vectorize_texts(table, needs_unique_terms=True)
        table_rows = term_ids if self._table_rows is None else self._table_rows[term_ids]
        term_log_odds, absent_log_odds = self._linear_model.decompose_sparse(
            TermRows(indptr, table_rows, values), COUNT, 0.0, first_classes, second_classes
        )
        get_terms = self.statistics.keys.get_terms
        tokenize = self.likelihood.tokenizer.tokenize
        terms = SparseContributions(0, indptr, term_ids, term_log_odds, get_terms, tokenize, values)
        if self._empty_text_scores is None:
            return [terms]
        is_empty = indptr[1:] == indptr[:-1]
        shape = len(first_classes), len(self._empty_text_scores)
        empty_scores = np.broadcast_to(self._empty_text_scores, shape)
        prior_log_odds = compute_score_difference(empty_scores, first_classes, second_classes)
        other_log_odds = np.column_stack(
            [np.where(is_empty, prior_log_odds, 0), np.where(is_empty, 0, absent_log_odds)]
        )
        return [terms, ColumnContributions([PRIOR_LABEL, ABSENT_WORDS_LABEL], other_log_odds)]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the terms."""
        counts = self.statistics.get_counts()
        is_bernoulli = self.likelihood.variant == "bernoulli"
        totals = self._observed_weights[:, 0] if is_bernoulli else counts.sum(axis=1)

        def get_features(term_ids: Array) -> list[FeatureKey]:
            return [((0,), term) for term in self.statistics.keys.get_terms(term_ids)]

        return rank_counts(counts, totals, max_count, get_features)

    def get_distributions(self, table: InputTable) -> list[ClassConditional]:
        """Return the distribution of the terms."""
        variant = self.likelihood.variant
        vocabulary = self.statistics.keys

        def get_probabilities(terms: Sequence[str]) -> Array:
            probabilities = compute_term_probabilities(
                variant, self.statistics.get_counts(), self._observed_weights, self._smoothing
            )
            return probabilities[:, vocabulary.find_all(Vocabulary.from_terms(list(terms)))]

        return [TermDistribution(variant, len(vocabulary), get_probabilities)]

    def get_sklearn_reference(
        self, table: InputTable, class_indices: Array
    ) -> SklearnReference | None:
        """Return the estimator of the same variant on the document-term matrix."""
        term_count = len(self.statistics.keys)
        if not term_count:
            return None
        indptr, term_ids, values = self._vectorize_texts(table, needs_unique_terms=True)
        X = csr_matrix((values, term_ids, indptr), shape=(table.row_count, term_count))
        X.sort_indices()
        return make_sklearn_reference(self.likelihood.variant, self._smoothing, X)


def _compute_empty_text_scores(
    likelihood: TextLikelihood, class_weights: Array, smoothing: SmoothingParams
) -> Array | None:
    """Return the scores that give a text without known terms the prior, or None if it has it."""
    if not smoothing.prior_in_score:
        weights = class_weights if smoothing.fit_prior else np.ones(len(class_weights))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(weights / weights.sum()))
    return np.zeros(len(class_weights)) if likelihood.variant == "bernoulli" else None
