"""Other models on the reported model's folds, and the curves that require further fits."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtr
from threadpoolctl import threadpool_limits

from tallybayes.evaluation.agreement import SklearnAgreement, compare_with_sklearn
from tallybayes.evaluation.baselines import BASELINE_NAMES, BaselineFeatures
from tallybayes.evaluation.cross_validation import CrossValidationResult, cross_validate
from tallybayes.evaluation.cross_validator import CrossValidator
from tallybayes.evaluation.splits import SplitSet
from tallybayes.evaluation.tuning import LearningCurve, learning_curve
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.jobs import Dataset, select_trainer
from tallybayes.model.model import Model
from tallybayes.preprocessing.labels import encode_labels
from tallybayes.reporting.analysis.assessment import (
    Assessment,
    ComparisonSplit,
    HeldOutScores,
    ProgressCallback,
    TimedResult,
)
from tallybayes.reporting.summary import REPORTED_MODEL, ComparedModel, ComparisonSummary
from tallybayes.training.auto import AutoTrainer
from tallybayes.training.out_of_fold.splits import shuffle_stratified
from tallybayes.training.semi_naive import SUPPORTED_KINDS as SEMI_NAIVE_KINDS
from tallybayes.training.trainers import MixedTrainer, Trainer
from tallybayes.training.wrappers import CalibratedTrainer, WrapperTrainer

_ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_MAX_TAN_COLUMN_COUNT = 100
_MAX_AGREEMENT_ROW_COUNT = 5000
# The time of logistic regression is proportional to (cells + characters) × (classes − 1).
_TARGET_COST = 6_000_000
_MIN_SAMPLE_ROW_COUNT = 2000
_MAX_ROW_COUNT = 50_000
_MAX_ROW_COUNT_WITH_ALL_BASELINES = 5000  # the time of an SVM is quadratic in the rows


class ModelComparison:
    """Fits other models and variants of the reported one on the folds of its `assessment`.

    `all_baselines` selects all of `BASELINE_NAMES` instead of only logistic regression.
    """

    def __init__(
        self,
        dataset: Dataset,
        trainer: Trainer,
        assessment: Assessment,
        *,
        all_baselines: bool,
        seed: int,
    ) -> None:
        self._dataset = dataset
        self._trainer = trainer
        self._seed = seed
        self._positive = assessment.scores.metrics["positive"]
        self._baseline_names = BASELINE_NAMES if all_baselines else ("logistic",)
        self._full_data = assessment.comparison_split
        max_row_count = _MAX_ROW_COUNT_WITH_ALL_BASELINES if all_baselines else _MAX_ROW_COUNT
        self._sample = _sample_rows(self._full_data, dataset.kinds, max_row_count, seed)
        self._splits = self._sample.list_splits()

    def compare_models(self, on_progress: ProgressCallback) -> ComparisonSummary:
        """Return the scores and times of the reported model, the variants and the baselines."""
        reported = self._sample.reported_result or self._time_trainer(self._trainer)
        models = [_summarize_result(REPORTED_MODEL, reported, reported.result)]
        failed_names = []
        variants = self._select_variants()
        for name in [*variants, *self._baseline_names]:
            on_progress(Message("report.progress.comparing_model", name=name))
            try:
                if name in variants:
                    timed_result = self._time_trainer(variants[name])
                else:
                    timed_result = self._time_baseline(name)
            except ValueError:  # for example, a fold with one class, or fewer rows than neighbors
                failed_names.append(name)
            else:
                models.append(_summarize_result(name, timed_result, reported.result))
        return ComparisonSummary(
            rows=len(self._sample.labels),
            all_rows=len(self._full_data.labels),
            folds=len(self._splits),
            models=models,
            failed=failed_names,
        )

    def compute_sklearn_agreement(self) -> SklearnAgreement | None:
        """Compare a textbook model with scikit-learn's. Return None for any other model."""
        trainer = self._trainer.unwrap()
        if not trainer.supports_subtraction:  # only textbook models are plain counts
            return None
        dataset = self._dataset
        single_fold = np.zeros(len(dataset.labels), np.intp)
        all_rows = ComparisonSplit(dataset.features, dataset.labels, single_fold)
        sample = _sample_rows(all_rows, dataset.kinds, _MAX_AGREEMENT_ROW_COUNT, self._seed)
        # The rows without missing values may lack a class, or any term.
        with _ignore_warnings(), suppress(InputError):
            return compare_with_sklearn(trainer, sample.features, sample.labels)
        return None

    def score_uncalibrated_model(self) -> HeldOutScores | None:
        """Evaluate the model before calibration or, for AutoNB, textbook Naive Bayes."""
        trainer = self._trainer
        while isinstance(trainer, WrapperTrainer) and not isinstance(trainer, CalibratedTrainer):
            trainer = trainer.estimator
        if isinstance(trainer, CalibratedTrainer):
            trainer = trainer.estimator
        elif isinstance(trainer, AutoTrainer):
            trainer = select_trainer(self._dataset, "mixed")
        else:
            return None
        data = self._full_data
        with suppress(InputError):  # AutoNB accepts values that a textbook family rejects
            result = cross_validate(
                trainer, data.features, data.labels, data.list_splits(), positive=self._positive
            )
            return HeldOutScores(result.metrics, result.y_true, result.log_proba, result.fold_ids)
        return None

    def compute_alpha_curve(self, model: Model) -> dict[float, float]:
        """Return the accuracy by `alpha`. It is empty if `alpha` does not affect `model`."""
        trainer: Any = self._trainer.unwrap()
        uses_alpha = any(likelihood.uses_alpha for likelihood in model.likelihoods)
        if not (uses_alpha and hasattr(trainer, "alpha")):
            return {}
        sample = self._sample
        candidates = [replace(trainer, alpha=alpha) for alpha in _ALPHAS]
        validator = CrossValidator.from_data(candidates, sample.features, sample.labels)
        y_true = validator.labels.codes[sample.fold_ids >= 0]
        predictions = dict(validator.iterate_predictions(SplitSet(sample.fold_ids)))
        return {
            alpha: float(np.mean(predictions[index].get_class_indices() == y_true))
            for index, alpha in enumerate(_ALPHAS)
        }

    def compute_learning_curves(self) -> dict[str, LearningCurve]:
        """Return the curves of the reported model, without wrappers, and of logistic regression."""
        baseline_features, _ = self._timed_baseline_features
        models_and_inputs = {
            REPORTED_MODEL: (self._trainer.unwrap(), self._sample.features),
            "logistic": (baseline_features.build_pipeline("logistic"), baseline_features.matrix),
        }
        y = self._sample.labels.to_numpy()
        curves = {}
        for name, (model, X) in models_and_inputs.items():
            with _ignore_warnings(), suppress(ValueError):  # a small subset may have one class
                curves[name] = learning_curve(model, X, y, cv=self._splits, seed=self._seed)
        return curves

    def _select_variants(self) -> dict[str, Trainer]:
        """Return the Bayesian models that suit the data, except the reported one."""
        kinds = self._dataset.kinds
        variants = {}
        for name in _suggest_model_names(self._dataset):
            with suppress(InputError):  # the model does not support a kind that the user specified
                variants[name] = select_trainer(self._dataset, name)
        if "gaussian" in kinds.values():
            binned_kinds = {
                name: "quantile" if kind == "gaussian" else kind for name, kind in kinds.items()
            }
            variants["binned"] = MixedTrainer(columns=binned_kinds)
        return {name: trainer for name, trainer in variants.items() if trainer != self._trainer}

    def _time_trainer(self, trainer: Trainer) -> TimedResult:
        if trainer.supports_subtraction:  # warm up: loading its kernels would dominate the time
            self._time_cross_validation(trainer, self._sample.features)
        return self._time_cross_validation(trainer, self._sample.features)

    def _time_baseline(self, name: str) -> TimedResult:
        features, encoding_seconds = self._timed_baseline_features
        # Matrix products of this size are slower on several threads.
        with _ignore_warnings(), threadpool_limits(1, "blas"):
            pipeline = features.build_pipeline(name, self._seed)
            result, seconds = self._time_cross_validation(pipeline, features.matrix)
        return TimedResult(result, seconds + encoding_seconds)

    def _time_cross_validation(self, model: Any, X: Any) -> TimedResult:
        y = self._sample.labels.to_numpy()
        start_time = perf_counter()
        result = cross_validate(model, X, y, self._splits, positive=self._positive)
        return TimedResult(result, perf_counter() - start_time)

    @cached_property
    def _timed_baseline_features(self) -> tuple[BaselineFeatures, float]:
        start_time = perf_counter()
        features = BaselineFeatures.from_frame(self._sample.features, self._dataset.kinds)
        return features, perf_counter() - start_time


def _ignore_warnings() -> warnings.catch_warnings[None]:
    """Return a context that hides the warnings of baselines, which the user cannot act on."""
    return warnings.catch_warnings(action="ignore")


def _suggest_model_names(dataset: Dataset) -> list[str]:
    features = dataset.features
    kinds = list(dataset.kinds.values())
    if kinds == ["text"]:
        names = ["multinomial", "complement", "bernoulli"]
    else:
        names = [kinds[0] if set(kinds) in ({"gaussian"}, {"categorical"}) else "mixed"]
        if len(kinds) > 1 and all(map(_is_count_column, features)):
            names.append("bernoulli" if features.max().to_numpy().max() <= 1 else "multinomial")
    tabular_count = len(kinds) - kinds.count("text")
    if 1 < tabular_count <= _MAX_TAN_COLUMN_COUNT and set(kinds) <= SEMI_NAIVE_KINDS:
        names.append("tan")
    return [*names, "auto"]


def _is_count_column(column: pl.Series) -> bool:
    return column.dtype.is_integer() and bool((column >= 0).all()) and not column.has_nulls()


def _sample_rows(
    data: ComparisonSplit, kinds: dict[str, str], max_row_count: int, seed: int
) -> ComparisonSplit:
    """Return a stratified sample that is small enough for slow models. Rows keep their folds."""
    features = data.features
    labels = encode_labels(data.labels, len(data.labels))
    character_count = sum(
        int(features[name].cast(pl.String).str.len_chars().sum())
        for name, kind in kinds.items()
        if kind == "text"
    )
    cost = (features.height * features.width + character_count) * (len(labels.classes) - 1)
    affordable_count = int(features.height * _TARGET_COST / cost) // 1000 * 1000
    sample_size = min(max_row_count, max(_MIN_SAMPLE_ROW_COUNT, affordable_count))
    # On a sample the reported model must run again, which would cancel a small saving.
    is_affordable = features.height <= max_row_count and cost <= 2 * _TARGET_COST
    if is_affordable or sample_size >= features.height:
        return data

    _, strata = np.unique(2 * labels.codes + (data.fold_ids >= 0), return_inverse=True)
    sample_size = max(sample_size, int(strata.max()) + 1)
    row_indices = np.sort(shuffle_stratified(strata, seed)[:sample_size])
    fold_ids = data.fold_ids[row_indices]
    is_tested = fold_ids >= 0
    _, fold_ids[is_tested] = np.unique(fold_ids[is_tested], return_inverse=True)
    return ComparisonSplit(features[row_indices], data.labels[row_indices], fold_ids)


def _summarize_result(
    name: str, timed_result: TimedResult, reported_result: CrossValidationResult
) -> ComparedModel:
    metrics = timed_result.result.metrics
    return ComparedModel(
        name=name,
        accuracy=metrics["accuracy"] or 0.0,
        f1=metrics["f1"],
        roc_auc=metrics["roc_auc"],
        log_loss=metrics["log_loss"],
        seconds=timed_result.seconds,
        p_value=_compute_mcnemar_p_value(reported_result, timed_result.result),
    )


def _compute_mcnemar_p_value(first: CrossValidationResult, second: CrossValidationResult) -> float:
    """Return the two-sided p-value of McNemar's exact test on paired predictions."""
    is_first_correct = first.predictions.get_class_indices() == first.y_true
    is_second_correct = second.predictions.get_class_indices() == second.y_true
    win_count = int(np.sum(is_first_correct & ~is_second_correct))
    loss_count = int(np.sum(is_second_correct & ~is_first_correct))
    return min(1.0, 2 * float(bdtr(min(win_count, loss_count), win_count + loss_count, 0.5)))
