"""Tests of the model's assumptions: conditional independence, normality and calibration."""

import re
from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np
import polars as pl
lazy from scipy.stats import shapiro

from tallybayes.data_checks.assumptions import (
    STRONG_DEPENDENCE,
    compute_associations,
    compute_correlations,
    find_strongest_pairs,
)
from tallybayes.data_checks.sample import DataSample
from tallybayes.evaluation.baselines import count_frequent_terms
from tallybayes.jobs import Dataset
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.description import NumericDistribution
from tallybayes.model.model import Model
from tallybayes.plot.correlations import sample_columns
from tallybayes.plot.data import PlotData
from tallybayes.preprocessing.text.character_table import UNSPACED_RANGES
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.reporting.analysis.assessment import HeldOutScores
from tallybayes.reporting.summary import (
    AssumptionSummary,
    CalibrationSummary,
    DependentPair,
    NormalityTest,
)

_CHARACTER_PAIR = re.compile(f"[{UNSPACED_RANGES}]{{2}}")
_MIN_DEPENDENCE = 0.01
_MAX_LISTED_PAIR_COUNT = 8
_MAX_WORD_COUNT = 300
_MIN_DOCUMENT_FREQUENCY = 5
_MAX_TESTED_COLUMN_COUNT = 100
_MIN_TESTED_VALUE_COUNT = 8


def check_assumptions(
    dataset: Dataset,
    model: Model,
    scores: HeldOutScores,
    uncalibrated_scores: HeldOutScores | None,
    show_rows: bool,
) -> AssumptionSummary:
    """Measure how far `dataset` and the held-out `scores` are from what `model` assumes."""
    sample = DataSample.from_frame(dataset.features, dataset.labels, dataset.kinds)
    pairs = _find_dependent_pairs(dataset, sample, model)
    listed_pairs = pairs[:_MAX_LISTED_PAIR_COUNT]
    for pair in listed_pairs:
        if pair["measure"] != "words":
            continue
        if not show_rows:
            pair["first"] = pair["second"] = "…"
        elif _CHARACTER_PAIR.fullmatch(pair["first"] + pair["second"]):
            pair["measure"] = "characters"
    return AssumptionSummary(
        rows=sample.features.height,
        pairs=listed_pairs,
        strong_pairs=sum(abs(pair["value"]) >= STRONG_DEPENDENCE for pair in pairs),
        normality=_test_normality(sample, model),
        calibration=_summarize_calibration(scores),
        uncalibrated=_summarize_calibration(uncalibrated_scores) if uncalibrated_scores else None,
    )


def _find_dependent_pairs(
    dataset: Dataset, sample: DataSample, model: Model
) -> list[DependentPair]:
    """Return pairs of columns and of words, in descending order of within-class dependence."""
    # The figure's sample, so that the table agrees with it.
    columns = sample_columns(PlotData.from_estimator(model, dataset.features, dataset.labels))
    matrices = [("r", compute_correlations(columns)), ("V", compute_associations(columns))]
    for word_presence in _iterate_word_presence(sample, model):
        matrices.append(("words", compute_correlations(word_presence)))
    pairs = [
        DependentPair(first=first, second=second, measure=measure, value=value)
        for measure, (names, matrix) in matrices
        for first, second, value in find_strongest_pairs(names, matrix, _MIN_DEPENDENCE)
    ]
    return sorted(pairs, key=lambda pair: -abs(pair["value"]))


def _iterate_word_presence(sample: DataSample, model: Model) -> Iterator[DataSample]:
    """Yield, for each text column, the presence indicators of its most frequent words."""
    for likelihood in model.likelihoods:
        tokenizer = likelihood.get_tokenizer()
        if tokenizer is None:
            continue
        # The base class drops the punctuation tokens that AutoNB's tokenizer adds.
        word_tokenizer = Tokenizer(*astuple(replace(tokenizer, ngram_range=(1, 1))))
        texts = sample.features.to_series(likelihood.columns[0])
        words, counts = count_frequent_terms(texts, word_tokenizer, _MAX_WORD_COUNT)
        presence = (counts > 0).toarray().astype(np.float64)
        # The words are sorted by document frequency, so the frequent ones are a prefix.
        word_count = np.count_nonzero(presence.sum(axis=0) >= _MIN_DOCUMENT_FREQUENCY)
        if word_count > 1:
            frame = pl.from_numpy(presence[:, :word_count], words[:word_count], orient="row")
            yield DataSample(frame, sample.labels, dict.fromkeys(frame.columns, "bernoulli"))


def _test_normality(sample: DataSample, model: Model) -> list[NormalityTest]:
    """Return the Shapiro-Wilk test of each numeric column, the least normal first."""
    numeric_columns = {
        name: sample.features[name].cast(pl.Float64).to_numpy()
        for name, kind in sample.kinds.items()
        if kind == "gaussian"
    }
    normal_columns = _extract_normal_columns(sample.features, model)
    tests = []
    for name, values in list((numeric_columns | normal_columns).items())[:_MAX_TESTED_COLUMN_COUNT]:
        z_scores = _standardize_within_classes(values, sample.class_indices)
        if len(z_scores) < _MIN_TESTED_VALUE_COUNT:
            continue
        result = shapiro(z_scores)
        tests.append(
            NormalityTest(
                column=name,
                assumed=name in normal_columns,
                w=float(result.statistic),
                p_value=float(result.pvalue),
                skewness=float(np.mean(z_scores**3)),
            )
        )
    return sorted(tests, key=lambda test: test["w"])


def _extract_normal_columns(features: pl.DataFrame, model: Model) -> dict[str, Array]:
    """Return the columns that `model` assumes to be normal, after their transforms."""
    table = model.prepare_table(features)
    normal_columns = {}
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        columns = table.subset_columns(likelihood.columns)
        for distribution in predictor.get_distributions(columns) or ():
            if isinstance(distribution, NumericDistribution) and distribution.to_normal_scale:
                column = features.to_series(likelihood.columns[distribution.column_index])
                values = column.cast(pl.Float64).to_numpy()
                normal_columns[column.name] = distribution.to_normal_scale(values)
    return normal_columns


def _standardize_within_classes(values: Array, class_indices: Array) -> Array:
    """Return the z-scores of the finite `values`, except in constant or tiny classes."""
    is_finite = np.isfinite(values)
    values = values[is_finite].astype(np.float64)
    class_indices = class_indices[is_finite]
    class_counts = np.maximum(np.bincount(class_indices), 1)
    class_means = np.bincount(class_indices, values) / class_counts
    residuals = values - class_means[class_indices]
    deviations = np.sqrt(np.bincount(class_indices, residuals**2) / class_counts)[class_indices]
    keep_mask = (deviations > 1e-12 * np.abs(values)) & (class_counts[class_indices] > 2)
    return np.asarray(residuals[keep_mask] / deviations[keep_mask])


def _summarize_calibration(scores: HeldOutScores) -> CalibrationSummary:
    return CalibrationSummary(
        confidence=float(np.exp(scores.log_proba.max(axis=1)).mean()),
        accuracy=float(np.mean(scores.log_proba.argmax(axis=1) == scores.y_true)),
        error=scores.metrics["calibration_error"] or 0.0,
        log_loss=scores.metrics["log_loss"] or 0.0,
    )
