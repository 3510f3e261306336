"""The scoring path of every model. A single row is a batch of one."""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.posterior import (
    fill_log_prior,
    find_best_classes,
    normalize_log_posterior,
    normalize_posterior,
)
from tallybayes.kernels.threading import (
    WORK_PER_TASK,
    get_thread_count,
    map_in_threads,
    split_range,
)
from tallybayes.kernels.tiles import get_workspace
from tallybayes.likelihoods.base import Likelihood, Predictor
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.calibration import CurveCalibration, TemperatureCalibration
from tallybayes.model.decision_rule import DecisionRule
from tallybayes.model.priors import align_to_classes, compute_log_prior, compute_prior_scores
from tallybayes.preprocessing.input_table import InputTable


class OutputKind(IntEnum):
    """What a prediction returns: an array by row and class, or each row's class index."""

    PROBABILITY = auto()
    LOG_PROBABILITY = auto()
    JOINT_LOG_LIKELIHOOD = auto()
    CLASS_INDEX = auto()


PROBABILITY = OutputKind.PROBABILITY
LOG_PROBABILITY = OutputKind.LOG_PROBABILITY
JOINT_LOG_LIKELIHOOD = OutputKind.JOINT_LOG_LIKELIHOOD
CLASS_INDEX = OutputKind.CLASS_INDEX

# These keep a partition's scores in cache until normalization, and its copies of the input small.
_MAX_SCORES_PER_PARTITION = 1 << 16
_MAX_WORK_PER_PARTITION = 1 << 20
_WORK_PER_SCORE = 4


class ModelPredictor:
    """Computes `log prior(k) + sum of log-likelihoods(k)`, and the outputs that follow from it.

    If `is_additive`, the posterior is the softmax of `log_prior + scale * log-likelihood`.
    """

    def __init__(
        self,
        likelihoods: list[Likelihood[Any]],
        predictors: list[Predictor],
        smoothing: SmoothingParams,
        classes: Array,
        class_totals: Array,
    ) -> None:
        self.likelihoods = likelihoods
        self.predictors = predictors
        self.log_prior = compute_prior_scores(smoothing, classes, class_totals)
        self.scale = 1.0
        self.is_additive = True
        self._smoothing = smoothing
        self._only_predictor = predictors[0] if len(predictors) == 1 else None

    def __call__(self, table: InputTable, output: OutputKind) -> Array:
        """Return the `output` of the rows of `table`, using all threads if it is large."""
        row_count = table.row_count
        class_count = len(self.log_prior)
        partition_count = self._choose_partition_count(table) if row_count > 1 else row_count
        if partition_count == 1:
            return self._score_rows(table, output, np.zeros((row_count, class_count)))
        if output is CLASS_INDEX:
            results: Array = np.empty(row_count, np.intp)
        else:
            results = np.empty((row_count, class_count))

        def score_partition(bounds: tuple[int, int]) -> None:
            partition = table.slice_rows(*bounds)
            partition_results = results[slice(*bounds)]
            if output is CLASS_INDEX:
                scores = np.zeros((partition.row_count, class_count))
                partition_results[:] = self._score_rows(partition, output, scores)
            else:
                partition_results.fill(0)
                self._score_rows(partition, output, partition_results)

        if row_count:
            map_in_threads(score_partition, split_range(row_count, partition_count))
        return results

    def refresh_prior(self, class_totals: Array) -> None:
        """Update `log_prior` after an online update has changed `class_totals`."""
        smoothing = self._smoothing
        if smoothing.prior is None and smoothing.fit_prior:
            fill_log_prior(class_totals, smoothing.prior_alpha, self.log_prior)

    def _choose_partition_count(self, table: InputTable) -> int:
        score_count = table.row_count * len(self.log_prior)
        input_work = sum([likelihood.estimate_work(table) for likelihood in self.likelihoods])
        task_count = (input_work + _WORK_PER_SCORE * score_count) // WORK_PER_TASK
        if task_count < 2:
            return 1
        thread_count = get_thread_count()
        partition_count = max(
            min(task_count, 2 * thread_count),
            score_count // _MAX_SCORES_PER_PARTITION,
            input_work // _MAX_WORK_PER_PARTITION,
        )
        if partition_count <= thread_count:
            return partition_count
        return partition_count + -partition_count % thread_count  # an equal number per thread

    def _score_rows(self, table: InputTable, output: OutputKind, scores: Array) -> Array:
        if self._only_predictor:
            self._only_predictor.add_scores(table, scores)
        else:
            for likelihood, predictor in zip(self.likelihoods, self.predictors, strict=True):
                predictor.add_scores(table.subset_columns(likelihood.columns), scores)
        if output is not JOINT_LOG_LIKELIHOOD or not self.is_additive:
            return self.finalize_scores(scores, output)
        for likelihood, predictor in zip(self.likelihoods, self.predictors, strict=True):
            shared = predictor.compute_shared_log_likelihood(
                table.subset_columns(likelihood.columns)
            )
            scores += np.reshape(shared, (-1, 1))
        scores *= self.scale
        scores += self.log_prior
        return scores

    def finalize_scores(self, scores: Array, output: OutputKind) -> Array:
        """Convert summed log-likelihoods to `output`, overwriting `scores`."""
        return compute_posterior(scores, self.log_prior, output)


class AdjustedPredictor(ModelPredictor):
    """A `ModelPredictor` followed by a calibration, a decision rule, or both."""

    def __init__(
        self,
        likelihoods: list[Likelihood[Any]],
        predictors: list[Predictor],
        smoothing: SmoothingParams,
        classes: Array,
        class_totals: Array,
        calibration: TemperatureCalibration | CurveCalibration | None,
        decision_rule: DecisionRule | None,
    ) -> None:
        super().__init__(likelihoods, predictors, smoothing, classes, class_totals)
        self._classes = classes
        self._calibration = calibration
        self._decision_rule = decision_rule
        self._curves = calibration if isinstance(calibration, CurveCalibration) else None
        self.is_additive = self._curves is None
        if isinstance(calibration, TemperatureCalibration):
            self.scale = calibration.scale
        self.refresh_prior(class_totals)

    def refresh_prior(self, class_totals: Array) -> None:
        """Recompute the calibrated intercepts and the prior shift."""
        intercepts = compute_prior_scores(self._smoothing, self._classes, class_totals)
        if isinstance(self._calibration, TemperatureCalibration):
            offsets = align_to_classes(self._calibration.offsets, self._classes, 0.0)
            intercepts = self.scale * intercepts + offsets
        self._prior_shift = self._compute_prior_shift(class_totals)
        self.log_prior = intercepts + self._prior_shift if self.is_additive else intercepts

    def _compute_prior_shift(self, class_totals: Array) -> Array:
        """Return the log ratio of the requested priors to those that the scores reflect."""
        smoothing = self._smoothing
        model_prior = compute_log_prior(smoothing, self._classes, class_totals)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._calibration is None:
                current = model_prior if smoothing.prior_in_score else np.zeros(len(model_prior))
                requested = current
            else:
                # Calibration fits the class proportions of the data, whatever the model's prior.
                current = np.log(class_totals[0] / class_totals[0].sum())
                has_explicit_prior = smoothing.prior is not None or not smoothing.fit_prior
                requested = model_prior if has_explicit_prior else current
            if self._decision_rule and self._decision_rule.priors:
                priors = align_to_classes(self._decision_rule.priors, self._classes, np.nan)
                requested = np.where(
                    np.isnan(priors), requested, np.log(priors / np.nansum(priors))
                )
            return np.where(current > -np.inf, requested - current, 0.0)

    def finalize_scores(self, scores: Array, output: OutputKind) -> Array:
        """Calibrate, shift the priors, and let the decision rule choose the class."""
        scores *= self.scale
        log_prior = self.log_prior
        if self._curves:
            log_proba = compute_posterior(scores, log_prior, LOG_PROBABILITY)
            scores[:] = self._curves.apply(log_proba, self._classes)
            log_prior = self._prior_shift
        if output is CLASS_INDEX and self._decision_rule:
            log_proba = compute_posterior(scores, log_prior, LOG_PROBABILITY)
            return self._decision_rule.choose_classes(log_proba, self._classes)
        return compute_posterior(scores, log_prior, output)


def compute_posterior(scores: Array, log_prior: Array, output: OutputKind) -> Array:
    """Normalize log-likelihoods in place to (log-)probabilities, or return their argmax.

    >>> compute_posterior(np.log([[1.0, 3.0]]), np.zeros(2), PROBABILITY).round(2).tolist()
    [[0.25, 0.75]]
    """
    workspace = get_workspace(len(log_prior))
    if output is CLASS_INDEX:
        class_indices = np.empty(len(scores), np.intp)
        find_best_classes(scores, log_prior, workspace, class_indices)
        return class_indices
    normalize = normalize_posterior if output is PROBABILITY else normalize_log_posterior
    normalize(scores, log_prior, workspace)
    return scores
