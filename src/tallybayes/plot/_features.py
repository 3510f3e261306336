"""A model's features for drawing: a column, or a set of terms, with its class distributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybayes.explanation.blocks import compute_log_likelihoods
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood, Predictor
from tallybayes.likelihoods.description import (
    DiscreteDistribution,
    NumericDistribution,
    TermDistribution,
)
from tallybayes.likelihoods.registry import get_column_kind
from tallybayes.plot._style import select_largest
from tallybayes.plot.data import PlotData

# Replaces infinite logarithms, so that the difference of two impossible classes is defined.
_MAX_LOG_MAGNITUDE = 1e9
_MAX_CATEGORY_COUNT = 16
_MIN_ROWS_PER_PRIVATE_CATEGORY = 3  # applies with show_rows=False


@dataclass(eq=False, kw_only=True)
class PlotFeature(ABC):
    """What one panel shows, evaluated on a sample of rows."""

    name: str
    family: str
    is_fitted: bool = True  # False if the distributions are estimated from the sample
    is_used: bool = True  # False if the model ignores the feature

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """Whether there is nothing to draw."""

    @property
    def drawable_fraction(self) -> float:
        """The fraction of sampled rows whose value is present and frequent enough to draw."""
        return 1.0

    @abstractmethod
    def score_rows(self) -> Array:
        """Return the log-likelihoods of the sampled rows, of shape (row_count, class_count)."""


@dataclass(eq=False, kw_only=True)
class ColumnFeature(PlotFeature):
    """A single column of numbers or categories."""

    column_index: int  # in the model
    values: Array  # of the sampled rows; NaN where missing
    leave_one_out_scores: Array | None = None  # replaces `score_rows` for empirical distributions

    @abstractmethod
    def _score_observed(self, values: Array) -> Array: ...

    def score_values(self, values: Array) -> Array:
        """Return log-likelihoods of shape (len(values), class_count). NaN scores 0."""
        with np.errstate(all="ignore"):
            log_likelihoods = clip_log_values(self._score_observed(np.nan_to_num(values)))
        return np.where(np.isnan(values)[:, None], 0, log_likelihoods)

    def score_rows(self) -> Array:
        """Return the leave-one-out scores if there are any, and otherwise the model's."""
        if self.leave_one_out_scores is None:
            return self.score_values(self.values)
        return self.leave_one_out_scores


@dataclass(eq=False, kw_only=True)
class NumericFeature(ColumnFeature):
    """A column with a density or probability mass function, in the column's own units."""

    log_density: Callable[[Array], Array]
    is_integer: bool = False
    is_positive: bool = False
    normal_values: Array | None = None  # `values` on the scale where normality is assumed

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing, or the fitted distribution has no variance."""
        return (self.is_fitted and not self.is_used) or bool(np.isnan(self.values).all())

    @property
    def drawable_fraction(self) -> float:
        """The fraction of values that are not missing."""
        return float(np.mean(~np.isnan(self.values)))

    def _score_observed(self, values: Array) -> Array:
        return self.log_density(values) * self.is_used


@dataclass(eq=False, kw_only=True)
class DiscreteFeature(ColumnFeature):
    """A column of categories, bins or binary values. `values` are indices into `categories`."""

    categories: list[str]
    log_probs: Array  # of shape (class_count, category_count)
    has_missing_category: bool = False  # the last category stands for missing values
    min_row_count: int = 0  # rarer categories are not drawn

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing, or no category is frequent enough."""
        return not len(self.select_categories()) or bool(np.isnan(self.values).all())

    @property
    def drawable_fraction(self) -> float:
        """The fraction of values in the categories that are drawn."""
        return float(np.isin(self.values, self.select_categories()).mean())

    def select_categories(self) -> Array:
        """Return the indices of the most frequent categories, in ascending order."""
        codes = self.values[~np.isnan(self.values)].astype(np.intp)
        counts = np.bincount(codes, minlength=len(self.categories))
        indices = select_largest(counts, _MAX_CATEGORY_COUNT)
        return np.asarray(indices[counts[indices] >= self.min_row_count])

    def get_category_labels(self, translator: Translator) -> list[str]:
        """Return the labels of `select_categories`."""
        labels = list(self.categories)
        if self.has_missing_category:
            labels[-1] = translator.translate("plot.axes.missing_category")
        return [labels[index] for index in self.select_categories()]

    def describe_category_limit(self, translator: Translator) -> str:
        """Return a phrase on how many categories are drawn, or "" if all are."""
        count = len(self.select_categories())
        total = len(self.categories)
        if count == total:
            return ""
        return translator.translate("plot.axes.category_limit", count=count, total=total)

    def _score_observed(self, values: Array) -> Array:
        return self.log_probs.T[np.rint(values).astype(np.intp)]


@dataclass(eq=False, kw_only=True)
class TermFeature(PlotFeature):
    """The terms of a text column, or a block of count columns whose names serve as terms."""

    column_names: list[str]
    is_text: bool
    scores: Array  # the model's log-likelihoods of the sampled rows
    term_count: int | None
    get_probabilities: Callable[[list[str]], Array]  # terms -> (class_count, len(terms))

    @property
    def is_empty(self) -> bool:
        """Whether the vocabulary is empty."""
        return self.term_count == 0

    def score_rows(self) -> Array:
        """Return the model's own scores."""
        return self.scores


def clip_log_values(log_values: Array) -> Array:
    """Replace NaN with 0, and infinities with large finite values."""
    return np.asarray(np.clip(np.nan_to_num(log_values), -_MAX_LOG_MAGNITUDE, _MAX_LOG_MAGNITUDE))


def has_terms(likelihood: Likelihood[Any]) -> bool:
    """Return whether `likelihood` models a text or a block of counts, not separate columns."""
    kind = get_column_kind(likelihood.get_kind(0))
    return kind.input_type == "text" or kind.is_multivariate


def get_min_category_rows(data: PlotData, kind: str) -> int:
    """Return how many rows a category needs to be drawn. Only user-defined names are private."""
    is_private = not data.show_rows and get_column_kind(kind).input_type == "category"
    return _MIN_ROWS_PER_PRIVATE_CATEGORY if is_private else 0


def build_fitted_features(
    data: PlotData, likelihood: Likelihood[Any], predictor: Predictor
) -> list[PlotFeature] | None:
    """Return the features of one likelihood, or None if it fits no per-column distribution."""
    table = data.table.subset_columns(likelihood.columns)
    distributions = predictor.get_distributions(table)
    if distributions is None:
        return None
    features: list[PlotFeature] = []
    numeric_matrix = None
    for distribution in distributions:
        if isinstance(distribution, TermDistribution):
            features.append(_convert_term_distribution(data, likelihood, predictor, distribution))
        elif isinstance(distribution, DiscreteDistribution):
            features.append(_convert_discrete_distribution(data, likelihood, distribution))
        else:
            if numeric_matrix is None:
                numeric_matrix = np.asarray(table.to_numpy(), np.float64)
            values = numeric_matrix[:, distribution.column_index]
            features.append(_convert_numeric_distribution(data, likelihood, distribution, values))
    return features


def build_term_feature(
    data: PlotData,
    likelihood: Likelihood[Any],
    predictor: Predictor,
    get_probabilities: Callable[[list[str]], Array],
    distribution: TermDistribution | None = None,
) -> TermFeature:
    """Return the feature of a text or a block of counts. Without `distribution` it is empirical."""
    names = [data.get_column_name(column_index) for column_index in likelihood.columns]
    is_text = likelihood.get_tokenizer() is not None
    table = data.table.subset_columns(likelihood.columns)
    scores = compute_log_likelihoods(predictor, table, len(data.model.classes))
    return TermFeature(
        name=names[0] if is_text else f"{names[0]} … {names[-1]}",
        family=likelihood.get_kind(0) if distribution is None else distribution.family,
        is_fitted=distribution is not None,
        column_names=names,
        is_text=is_text,
        scores=clip_log_values(scores),
        term_count=None if distribution is None else distribution.term_count,
        get_probabilities=get_probabilities,
    )


def _convert_term_distribution(
    data: PlotData,
    likelihood: Likelihood[Any],
    predictor: Predictor,
    distribution: TermDistribution,
) -> TermFeature:
    def get_probabilities(terms: Sequence[str]) -> Array:
        if likelihood.get_tokenizer() is not None:
            return distribution.get_probabilities(terms)
        names = [data.get_column_name(column_index) for column_index in likelihood.columns]
        return distribution.get_probabilities([names.index(term) for term in terms])

    return build_term_feature(data, likelihood, predictor, get_probabilities, distribution)


def _convert_discrete_distribution(
    data: PlotData, likelihood: Likelihood[Any], distribution: DiscreteDistribution
) -> DiscreteFeature:
    column_index = likelihood.columns[distribution.column_index]
    return DiscreteFeature(
        name=data.get_column_name(column_index),
        family=distribution.family,
        column_index=column_index,
        values=distribution.codes,
        categories=distribution.categories,
        log_probs=distribution.log_probs,
        min_row_count=get_min_category_rows(data, likelihood.get_kind(distribution.column_index)),
    )


def _convert_numeric_distribution(
    data: PlotData, likelihood: Likelihood[Any], distribution: NumericDistribution, values: Array
) -> NumericFeature:
    column_index = likelihood.columns[distribution.column_index]
    transform = distribution.to_normal_scale
    with np.errstate(all="ignore"):
        normal_values = None if transform is None else transform(values)
    return NumericFeature(
        name=data.get_column_name(column_index),
        family=distribution.family,
        is_used=distribution.is_used,
        column_index=column_index,
        values=values,
        log_density=distribution.log_density,
        is_integer=distribution.is_integer,
        is_positive=distribution.is_positive,
        normal_values=normal_values,
    )
