"""Untuned scikit-learn classifiers as baselines, and the feature matrix that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
lazy from sklearn.compose import ColumnTransformer
lazy from sklearn.decomposition import TruncatedSVD
lazy from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
lazy from sklearn.feature_extraction.text import TfidfTransformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.neighbors import KNeighborsClassifier
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import FunctionTransformer, StandardScaler
lazy from sklearn.svm import SVC, LinearSVC

from tallybayes.preprocessing.encoding import factorize
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.inputs import to_narwhals_series
from tallybayes.preprocessing.text.term_rows import encode_texts
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary

# These names appear in summary.json.
BASELINE_NAMES = ("logistic", "svm", "neighbours", "forest", "boosting")

_MAX_TERM_COUNT = 50_000
_MAX_DENSE_COLUMN_COUNT = 1000
_SVD_COMPONENT_COUNT = 100
_DEFAULT_MIN_SAMPLES_LEAF = 20


@dataclass(frozen=True)
class BaselineFeatures:
    """A table as one sparse matrix: numeric columns, one-hot categories, then term counts.

    It does not depend on the labels. Imputation, scaling and IDF are fitted within each fold.
    """

    matrix: sparse.csr_matrix
    numeric_columns: slice
    term_columns: slice

    @classmethod
    def from_frame(cls, features: pl.DataFrame, kinds: Mapping[str, str]) -> Self:
        """Encode each column of `features` according to its kind."""
        row_count = features.height
        numeric_values = []
        one_hot_blocks = []
        term_blocks = []
        for column in features:
            if kinds[column.name] == "text":
                tokenizer = Tokenizer(ngram_range=(1, 2))
                term_blocks.append(count_frequent_terms(column, tokenizer, _MAX_TERM_COUNT)[1])
            elif kinds[column.name] == "categorical" or column.dtype == pl.String:
                coordinates = (np.arange(row_count), factorize(to_narwhals_series(column))[1])
                one_hot_blocks.append(sparse.csr_matrix((np.ones(row_count), coordinates)))
            else:
                numeric_values.append(column.cast(pl.Float64).to_numpy())
        numeric_count = len(numeric_values)
        numeric_block = sparse.csr_matrix(np.reshape(numeric_values, (numeric_count, row_count)).T)
        matrix = sparse.hstack([numeric_block, *one_hot_blocks, *term_blocks], format="csr")
        term_start = matrix.shape[1] - sum(block.shape[1] for block in term_blocks)
        return cls(matrix, slice(0, numeric_count), slice(term_start, matrix.shape[1]))

    @property
    def has_terms(self) -> bool:
        """Whether the matrix has columns of term counts."""
        return bool(self.term_columns.stop > self.term_columns.start)

    def build_pipeline(self, name: str, seed: int = 0) -> Pipeline:
        """Return the baseline `name`, one of `BASELINE_NAMES`, with its standard preprocessing."""
        transformers = []
        if self.numeric_columns.stop:
            imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
            scaler = make_pipeline(FunctionTransformer(_to_dense), imputer, StandardScaler())
            transformers.append(("numeric", scaler, self.numeric_columns))
        if self.has_terms:
            transformers.append(("terms", TfidfTransformer(sublinear_tf=True), self.term_columns))
        steps = [ColumnTransformer(transformers, remainder="passthrough")]
        if name == "boosting":  # it does not accept sparse input
            if self.matrix.shape[1] > _MAX_DENSE_COLUMN_COUNT:
                steps.append(TruncatedSVD(_SVD_COMPONENT_COUNT, random_state=seed))
            else:
                steps.append(FunctionTransformer(_to_dense))
        return make_pipeline(*steps, self._create_classifier(name, seed))

    def _create_classifier(self, name: str, seed: int) -> Any:
        match name:
            case "logistic":
                # TF-IDF rows have unit norm, so the default penalty underfits them.
                return _create_logistic_regression(penalty=0.1 if self.has_terms else 1.0)
            case "svm":
                return LinearSVC(random_state=seed) if self.has_terms else SVC()
            case "neighbours":
                return KNeighborsClassifier()
            case "forest":
                return RandomForestClassifier(random_state=seed)
            case "boosting":
                # With the default leaf size, a small table would allow no split.
                leaf_size = int(np.clip(self.matrix.shape[0] // 10, 1, _DEFAULT_MIN_SAMPLES_LEAF))
                return HistGradientBoostingClassifier(min_samples_leaf=leaf_size, random_state=seed)
        raise ValueError(f"name must be one of {BASELINE_NAMES}, got {name!r}.")


def _create_logistic_regression(penalty: float) -> LogisticRegression:
    estimator = LogisticRegression(solver="newton-cg")
    if "alpha" in estimator.get_params():
        return estimator.set_params(alpha=penalty)
    return estimator.set_params(C=1 / penalty)  # scikit-learn before 1.10


def _to_dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def count_frequent_terms(
    texts: pl.Series, tokenizer: Tokenizer, max_term_count: int
) -> tuple[list[str], sparse.csr_matrix]:
    """Return the terms that occur in two or more `texts`, and their document-term matrix.

    The terms are in descending order of document frequency, and at most `max_term_count`.
    """
    vocabulary = Vocabulary()
    batches = list(encode_texts(ListTable(texts.to_list()), tokenizer.split, vocabulary, True))
    column_count = max(len(vocabulary), 1)
    blocks = []
    for _, occurrences in batches:
        indptr, term_ids, values = occurrences.sum_duplicates(column_count)
        block = sparse.csr_matrix((values, term_ids, indptr), shape=(len(indptr) - 1, column_count))
        blocks.append(block.sorted_indices())
    counts = sparse.vstack(blocks, format="csr")
    document_frequencies = np.bincount(counts.indices, minlength=len(vocabulary))
    term_count = min(max_term_count, np.count_nonzero(document_frequencies > 1))
    term_ids = np.argsort(-document_frequencies, kind="stable")[:term_count]
    return vocabulary.get_terms(term_ids), counts[:, term_ids]
