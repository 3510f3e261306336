"""Checking a textbook model's probabilities against scikit-learn's Naive Bayes."""

from typing import TypedDict

import numpy as np
import polars as pl
from scipy.special import softmax
lazy from sklearn import naive_bayes

from tallybayes.model.prediction import PROBABILITY
from tallybayes.preprocessing.labels import encode_labels
from tallybayes.training.trainers import Trainer

_TIE_DECIMALS = 12


class SklearnAgreement(TypedDict):
    """The scikit-learn estimators that were compared, and how far their predictions differ."""

    estimators: list[str]
    rows: int
    equal_predictions: float
    largest_difference: float


def compare_with_sklearn(
    trainer: Trainer, features: pl.DataFrame, labels: pl.Series
) -> SklearnAgreement | None:
    """Fit and score the same rows with `trainer` and with scikit-learn, and compare the results.

    Rows with missing values are dropped, because scikit-learn rejects them. With several
    likelihoods, the log-likelihoods of one scikit-learn estimator for each are summed. Return None
    if scikit-learn lacks one of the families, or if the remaining rows allow no comparison.
    """
    is_complete = features.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    features = features.filter(is_complete)
    labels = labels.filter(is_complete)
    if labels.n_unique() < 2:
        return None
    model = trainer.fit(features, labels)
    table = model.prepare_table(features)
    y_true = encode_labels(labels, len(labels)).codes

    joint_log_likelihood = model.compute_log_prior() * model.smoothing.prior_in_score
    estimator_names = []
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        reference = predictor.get_sklearn_reference(
            table.subset_columns(likelihood.columns), y_true
        )
        if reference is None:
            return None
        estimator = getattr(naive_bayes, reference.estimator_name)(**reference.params)
        with np.errstate(all="ignore"):
            estimator.fit(reference.X, y_true)
            log_likelihood = estimator.predict_joint_log_proba(reference.X)
            joint_log_likelihood = joint_log_likelihood + log_likelihood
        estimator_names.append(reference.estimator_name)

    with np.errstate(invalid="ignore"):
        proba = model.compute_scores(table, PROBABILITY)
        reference_proba = softmax(joint_log_likelihood, axis=1)
    is_defined = np.isfinite(reference_proba).all(axis=1)
    if not is_defined.any():
        return None
    proba = proba[is_defined]
    reference_proba = reference_proba[is_defined]
    # Rounding errors must not break an exact tie differently.
    y_pred = proba.round(_TIE_DECIMALS).argmax(axis=1)
    reference_y_pred = reference_proba.round(_TIE_DECIMALS).argmax(axis=1)
    return SklearnAgreement(
        estimators=list(dict.fromkeys(estimator_names)),
        rows=len(proba),
        equal_predictions=float(np.mean(y_pred == reference_y_pred)),
        largest_difference=float(np.abs(proba - reference_proba).max()),
    )
