"""Normal distributions of columns, optionally after a power transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
lazy from scipy.special import inv_boxcox, ndtr

from tallybayes.kernels.contributions import compute_dense_contributions
from tallybayes.kernels.gaussian import (
    RUN_LENGTH,
    WEIGHTED_RUN_LENGTH,
    count_moments,
    score_gaussian,
)
from tallybayes.kernels.jit import Array
from tallybayes.kernels.leave_one_out import leave_out_gaussian
from tallybayes.kernels.simd import LANES, allocate_aligned_zeros, pad_to_lanes
from tallybayes.kernels.tiles import get_workspace
from tallybayes.kernels.value_domains import FLOAT_MAX, REAL
from tallybayes.likelihoods.arithmetic import invert_positive
from tallybayes.likelihoods.base import ColumnBlock, Likelihood, Predictor, count_in_parallel
from tallybayes.likelihoods.contributions import (
    Contributions,
    RankedFeatures,
    make_column_contributions,
)
from tallybayes.likelihoods.description import (
    ClassConditional,
    FormulaSpec,
    NumericDistribution,
    ParameterRow,
    SklearnReference,
)
from tallybayes.likelihoods.held_out.folds import (
    FoldData,
    LeaveOneOutScorer,
    densify_table,
    stack_padded,
)
from tallybayes.likelihoods.moments import (
    GaussianMoments,
    compute_column_deviations,
    compute_column_means,
)
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.summary import ColumnSummary, NumericSummary, get_rows_per_weight
from tallybayes.likelihoods.top_features import rank_value_ranges
from tallybayes.likelihoods.validation import (
    is_too_large,
    make_cell_error,
    require,
    require_counts,
    require_type,
    require_within_class_weights,
)
from tallybayes.preprocessing.input_table import DenseTable, InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.power_transform import PowerTransform
from tallybayes.utils.serialization import serializable

# If a column is constant within every class, each class gets this fraction of its total variance.
_FALLBACK_VARIANCE_FRACTION = 0.1

_DENSITY_FORMULA = FormulaSpec(
    "gaussian",
    {"mu": r"\mu_{kj}, \sigma_{kj}^2"},
    (
        r"p(x_j \mid c_k) = \frac{1}{\sqrt{2 \pi \sigma_{kj}^2}}"
        r" \exp [-\frac{{(x_j - \mu_{kj})}^2}{2 \sigma_{kj}^2}]",
    ),
)
_TRANSFORM_FORMULAS = {
    "log": FormulaSpec("log", {}, (r"g(x_j) = \ln x_j",)),
    "box-cox": FormulaSpec(
        "box-cox",
        {"power": r"\lambda_j"},
        (r"g(x_j) = \frac{x_j^{\lambda_j} - 1}{\lambda_j}",),
    ),
    "yeo-johnson": FormulaSpec(
        "yeo-johnson",
        {"power": r"\lambda_j"},
        (r"g(x_j) = \frac{{(1 + x_j)}^{\lambda_j} - 1}{\lambda_j}",),
    ),
}


@serializable("gaussian_likelihood", "columns", "transforms")
@dataclass(frozen=True)
class GaussianLikelihood(Likelihood[GaussianMoments]):
    """Independent normal columns. `transforms` is empty, or has one entry per column."""

    uses_alpha = False

    transforms: tuple[PowerTransform, ...] = ()

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Self]:
        """Fit the power transform that the kind names, if any, to each column."""
        if block.kind == "gaussian":
            return [cls(block.columns)]
        transforms = tuple(
            PowerTransform.fit(block.kind, block.get_sample(column)[0]) for column in block.columns
        )
        return [cls(block.columns, transforms)]

    def get_kind(self, column_index: int) -> str:
        """Return the column's transform method, or "gaussian"."""
        return self.transforms[column_index].method if self.transforms else "gaussian"

    def create_statistics(self, class_count: int) -> GaussianMoments:
        """Return zero moments, padded for the vector kernels."""
        padded_count = pad_to_lanes(len(self.columns))
        sums = allocate_aligned_zeros(class_count, 3, 2, padded_count)
        return GaussianMoments(sums, np.zeros((class_count, padded_count)))

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> GaussianMoments:
        """Sum the moments of the transformed values."""
        # Each class and column has six floats, and compensated addition is about 16 times slower.
        statistics_size = 16 * 6 * len(labels.classes) * len(self.columns)
        work = self.estimate_work(table)
        return count_in_parallel(table, labels, work, statistics_size, self._count_rows)

    def _count_rows(self, table: InputTable, labels: EncodedLabels) -> GaussianMoments:
        moments = self.create_statistics(len(labels.classes))
        run_length = RUN_LENGTH if labels.weights is None else WEIGHTED_RUN_LENGTH
        unit_weight = 1.0 if labels.weights is None else None
        workspace = np.zeros((len(labels.classes), run_length + 2), np.int64)
        for row_slice, block in table.iter_blocks(self.columns):
            block_labels = labels[row_slice]
            weights = block_labels.weights
            if self.transforms:
                block = self.transform_table(block, weights)
            X = block.to_numpy()
            if count_moments(X, block_labels.codes, weights, unit_weight, moments.sums, workspace):
                raise make_cell_error(block, is_too_large, weights=weights)
        return moments

    def transform_table(self, table: InputTable, weights: Array | None = None) -> InputTable:
        """Apply `transforms` to a table of `columns`. Rows of weight 0 become missing."""
        X = np.array(table.to_numpy(), np.float64, order="F")
        if weights is not None:
            X[weights == 0] = np.nan
        for column_index, transform in enumerate(self.transforms):
            if transform.is_invalid(X[:, column_index]).any():
                raise make_cell_error(
                    table.select_columns([column_index]),
                    transform.is_invalid,
                    "likelihoods.cell.not_positive",
                    weights,
                    kind=transform.method,
                )
            X[:, column_index] = transform.apply(X[:, column_index]).clip(-FLOAT_MAX, FLOAT_MAX)
        return DenseTable(X, table.column_names, table.row_offset)

    def to_normal_values(self, table: InputTable) -> Array:
        """Return the values of a table of `columns` on the scale on which they are normal."""
        return (self.transform_table(table) if self.transforms else table).to_numpy()

    def build_predictor(
        self, statistics: GaussianMoments, class_weights: Array, smoothing: SmoothingParams
    ) -> GaussianPredictor:
        """Estimate the means and variances."""
        return GaussianPredictor(self, statistics, smoothing)

    def validate(self, statistics: GaussianMoments, class_weights: Array) -> None:
        """Check the shapes, and that weights and variances are non-negative."""
        class_count = len(class_weights)
        padded_count = pad_to_lanes(len(self.columns))
        require_type(statistics, GaussianMoments)
        require(len(self.transforms) in (0, len(self.columns)), "likelihoods.state.no_transform")
        require_counts(statistics.peak_squares, (class_count, padded_count))
        require_counts(np.abs(statistics.sums), (class_count, 3, 2, padded_count))
        weights, _, deviations = statistics.summarize()
        require_counts(np.minimum(weights, deviations), (class_count, padded_count))
        require_within_class_weights(weights, class_weights)

    def is_data_independent(self) -> bool:
        """Return False if a transform has a fitted power."""
        return all(transform.method == "log" for transform in self.transforms)

    def build_leave_one_out_scorer(
        self, folds: FoldData, smoothing: SmoothingParams
    ) -> LeaveOneOutScorer:
        """Downdate the mean and the variance of each row's class."""
        statistics = self.compute_statistics(folds.table, folds.labels)
        predictor = self.build_predictor(statistics, folds.total_class_weights, smoothing)
        column_count = len(self.columns)
        weights, means, deviations = (array[:, :column_count] for array in statistics.summarize())
        column_deviations = compute_column_deviations(weights, means, deviations)
        precisions = invert_positive(predictor.variances) * (column_deviations > 0)
        raw_variances = deviations * invert_positive(weights - smoothing.ddof)
        # The last row of each array describes all classes together.
        summaries = stack_padded(
            np.vstack([weights, weights.sum(axis=0)]),
            np.vstack([predictor.means, compute_column_means(weights, means)]),
            np.vstack([deviations, column_deviations]),
            np.vstack([precisions, deviations.sum(axis=0)]),
            np.vstack([raw_variances, column_deviations]),
        )
        uses_fallback = ((deviations == 0) | (weights <= smoothing.ddof)) & (column_deviations > 0)
        coupling_mask = _build_coupling_mask(uses_fallback | bool(smoothing.var_smoothing))
        params = np.array(
            [smoothing.ddof, smoothing.var_smoothing or 0, _FALLBACK_VARIANCE_FRACTION]
        )

        def score_rows(table: InputTable, labels: EncodedLabels, scores: Array) -> None:
            table = densify_table(table)
            predictor.add_scores(table, scores)
            X = self.to_normal_values(table)
            workspace = np.zeros((3, pad_to_lanes(column_count)))
            leave_out_gaussian(
                X, labels.codes, labels.weights, summaries, coupling_mask, params, workspace, scores
            )

        return score_rows

    def summarize_columns(
        self, statistics: GaussianMoments, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the pooled moments of each column."""
        weights, means, deviations = statistics.summarize()
        row_counts = weights * get_rows_per_weight(class_totals)[:, None]
        variances = deviations * invert_positive(weights)
        transforms = self.transforms or [None] * len(self.columns)
        return {
            column: NumericSummary.from_moments(
                row_counts[:, index], means[:, index], variances[:, index], transforms[index]
            )
            for index, column in enumerate(self.columns)
        }

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the normal density and the transforms."""
        methods = dict.fromkeys(transform.method for transform in self.transforms)
        return [_DENSITY_FORMULA, *(_TRANSFORM_FORMULAS[method] for method in methods)]


class GaussianPredictor(Predictor):
    """Means and variances of shape (class_count, column_count).

    A zero variance is replaced by the column's pooled within-class variance, which has the
    column's units and gives no value a zero density. Constant columns are ignored.
    """

    has_log_likelihoods = True

    def __init__(
        self, likelihood: GaussianLikelihood, moments: GaussianMoments, smoothing: SmoothingParams
    ) -> None:
        self.likelihood = likelihood
        self._var_smoothing = smoothing.var_smoothing
        column_count = len(likelihood.columns)
        weights, means, deviations = (array[:, :column_count] for array in moments.summarize())
        column_weights = np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
        total_variances = compute_column_deviations(weights, means, deviations) / column_weights
        pooled_variances = deviations.sum(axis=0) / column_weights

        self.epsilon = (smoothing.var_smoothing or 0.0) * float(total_variances.max())
        divisors = np.where(weights > smoothing.ddof, weights - smoothing.ddof, np.inf)
        variances = np.where(weights > 0, deviations / divisors, total_variances) + self.epsilon
        fallback_variances = np.where(
            pooled_variances > 0, pooled_variances, _FALLBACK_VARIANCE_FRACTION * total_variances
        )
        self.variances: Array = np.where(variances > 0, variances, fallback_variances)
        self.means: Array = np.where(weights > 0, means, compute_column_means(weights, means))

        is_used = (total_variances > 0) & (self.variances > 0).all(axis=0)
        # With `var_smoothing`, a constant column has a density, which all classes share.
        has_shared_density = ~is_used & (weights.sum(axis=0) > 0) & (self.epsilon > 0)
        self._constant_columns = np.flatnonzero(has_shared_density)
        self._used_weights = weights * is_used
        safe_variances = np.where(is_used, self.variances, 1)
        self._coefficients = allocate_aligned_zeros(len(weights), 3, pad_to_lanes(column_count))
        self._coefficients[:, 0, :column_count] = self.means
        self._coefficients[:, 1, :column_count] = is_used / np.sqrt(2 * safe_variances)
        self._coefficients[:, 2, :column_count] = is_used * 0.5 * np.log(2 * np.pi * safe_variances)

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the log density of the transformed values."""
        if self.likelihood.transforms:
            table = self.likelihood.transform_table(table)
        if score_gaussian(table.to_numpy(), self._coefficients, get_workspace(), scores):
            raise make_cell_error(table, np.isinf)

    def compute_shared_log_likelihood(self, table: InputTable) -> Array:
        """Return the transforms' log Jacobian plus the log density of the constant columns."""
        shared = np.zeros(table.row_count)
        for column_index, transform in enumerate(self.likelihood.transforms):
            values = table.select_columns([column_index]).to_numpy()[:, 0]
            shared += np.nan_to_num(transform.compute_log_jacobian(values))
        if len(self._constant_columns):
            X = self.likelihood.transform_table(table).to_numpy()[:, self._constant_columns]
            squared_distances = (X - self.means[0, self._constant_columns]) ** 2 / self.epsilon
            shared -= 0.5 * np.nansum(squared_distances + np.log(2 * np.pi * self.epsilon), axis=1)
        return shared

    @cached_property
    def _contribution_coefficients(self) -> Array:
        """The coefficients by class, with a last row of zeros for `NO_CLASS`."""
        class_count, *shape = self._coefficients.shape
        coefficients = allocate_aligned_zeros(class_count + 1, *shape)
        coefficients[:-1] = self._coefficients
        return coefficients

    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array
    ) -> list[Contributions]:
        """Return each column's log density ratio."""
        X = self.likelihood.to_normal_values(table)
        log_odds = np.empty(X.shape)
        has_missing = compute_dense_contributions(
            X, REAL, 0.0, self._contribution_coefficients, first_classes, second_classes, log_odds
        )
        return [make_column_contributions(log_odds, np.isnan(X) if has_missing else None)]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the ranges that end one standard deviation from a class's mean."""
        stds = np.sqrt(np.where(self.variances > 0, self.variances, 1))
        rankings = []
        for class_index, (mean, std) in enumerate(zip(self.means, stds, strict=True)):
            bounds = np.stack([mean - std, mean + std])
            weights_below = self._used_weights * ndtr((bounds[:, None] - self.means) / stds)
            for column_index, transform in enumerate(self.likelihood.transforms):
                bounds[:, column_index] = _invert_transform(transform, bounds[:, column_index])
            rankings += rank_value_ranges(
                class_index, bounds, weights_below, self._used_weights, max_count
            )
        return rankings

    def get_distributions(self, table: InputTable) -> list[ClassConditional]:
        """Return each column's density in its original units."""
        distributions: list[ClassConditional] = []
        for column_index, is_used in enumerate(self.variances.min(axis=0) > 0):
            kind = self.likelihood.get_kind(column_index)
            distribution = NumericDistribution(
                column_index,
                kind,
                partial(self._compute_log_density, column_index),
                is_used=bool(is_used),
                is_positive=kind in ("log", "box-cox"),
                to_normal_scale=partial(self._transform_column, column_index),
            )
            distributions.append(distribution)
        return distributions

    def _transform_column(self, column_index: int, values: Array) -> Array:
        if not self.likelihood.transforms:
            return values
        with np.errstate(all="ignore"):
            return self.likelihood.transforms[column_index].apply(values)

    def _compute_log_density(self, column_index: int, values: Array) -> Array:
        values = values[:, None]
        variances = self.variances[:, column_index]
        residuals = self._transform_column(column_index, values) - self.means[:, column_index]
        log_density: Array = -(residuals**2 / variances + np.log(2 * np.pi * variances)) / 2
        if self.likelihood.transforms:
            log_density += self.likelihood.transforms[column_index].compute_log_jacobian(values)
        return log_density

    def get_parameters(self) -> list[ParameterRow]:
        """Return each column's means and variances."""
        return [
            ParameterRow(column_index, name, values[:, column_index])
            for column_index in range(len(self.likelihood.columns))
            for name, values in (("mean", self.means), ("variance", self.variances))
        ]

    def get_sklearn_reference(self, table: InputTable, class_indices: Array) -> SklearnReference:
        """Return `GaussianNB` on the transformed values."""
        X = np.asarray(self.likelihood.to_normal_values(table), float)
        class_count = class_indices.max() + 1
        has_zero_variance = any(
            not np.ptp(X[class_indices == class_index], axis=0).all()
            for class_index in range(class_count)
        )
        params = {
            "priors": np.full(class_count, 1 / class_count),
            # Without smoothing, scikit-learn would divide by a zero variance.
            "var_smoothing": self._var_smoothing or 1e-9 * has_zero_variance,
        }
        return SklearnReference("GaussianNB", params, X)


def _build_coupling_mask(is_coupled: Array) -> Array:
    """Reduce `is_coupled[class, column]` to SIMD vectors, and append the `any` of both axes.

    A variance is coupled if it depends on the rows of other classes.
    """
    by_vector = stack_padded(is_coupled).reshape(len(is_coupled), -1, LANES)
    mask = np.asarray(by_vector.any(axis=2))
    mask = np.column_stack([mask, mask.any(axis=1)])
    return np.vstack([mask, mask.any(axis=0)])


def _invert_transform(transform: PowerTransform, values: Array) -> Array:
    """Invert `transform.apply`. A value outside its range maps to the end of its domain."""
    is_signed = transform.method == "yeo-johnson"
    signs = np.sign(values) if is_signed else np.ones(len(values))
    powers = np.where(signs < 0, 2 - transform.power, transform.power)
    magnitudes = inv_boxcox(signs * values, powers)
    magnitudes = np.where(np.isnan(magnitudes), np.where(powers < 0, np.inf, 0), magnitudes)
    original: Array = signs * (magnitudes - 1) if is_signed else transform.scale * magnitudes
    return original
