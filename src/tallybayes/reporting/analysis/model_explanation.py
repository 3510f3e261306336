"""Explanations of the saved model: column importances, top features and one example posterior."""

import re
from collections import Counter, defaultdict
from typing import cast

import numpy as np
import polars as pl

from tallybayes.data_checks.sample import DataSample
from tallybayes.explanation import compute_top_features, explain_rows
from tallybayes.explanation.frames import KIND_OTHER
from tallybayes.explanation.posterior_breakdown import COMMON_FACTOR_LABEL
from tallybayes.i18n.translator import HAN_PATTERN
from tallybayes.jobs import Dataset
from tallybayes.kernels.jit import Array
from tallybayes.model.model import Model
from tallybayes.reporting.summary import BreakdownSummary, ColumnImportance, TopFeatureSummary
from tallybayes.tables import RowLocation

MAX_CLASS_COLUMN_COUNT = 5  # in a table with a column for each class

_IMPORTANCE_ROW_COUNT = 300
_MAX_ABS_LOG_ODDS = 10  # or one outlier of a Gaussian column would outweigh all other rows
_TOP_FEATURE_COUNT = 5

_HAN_RUN = re.compile(f"{HAN_PATTERN}+")
_MAX_SEARCHED_TEXT_COUNT = 20_000
_MAX_MATCHING_TEXT_COUNT = 200
_MAX_PHRASE_LENGTH = 6
_MIN_PHRASE_COUNT = 5
_MIN_PHRASE_FRACTION = 2 / 3

_CANDIDATE_ROW_COUNT = 50
_TYPICAL_ABS_LOG_ODDS = 20
_TYPICAL_TEXT_LENGTH = 200
_MAX_FACTOR_COUNT = 20


def compute_column_importances(dataset: Dataset, model: Model) -> list[ColumnImportance]:
    """Return each column's fraction of the absolute log-odds in a sample, in descending order.

    The contribution of an interaction is divided equally among its columns.
    """
    features = dataset.features
    if features.width == 1:
        return [ColumnImportance(column=features.columns[0], share=1.0)]
    sample = DataSample.from_frame(features, dataset.labels, dataset.kinds).features
    sample = sample.gather_every(-(-sample.height // _IMPORTANCE_ROW_COUNT))
    interaction_columns = pl.col("parts").list.eval(pl.element().struct.field("column"))
    magnitudes = (
        explain_rows(model, sample)
        .to_frame(parts=True)
        .filter(pl.col("kind") != KIND_OTHER)
        .with_columns(columns=interaction_columns.fill_null(pl.concat_list("feature")))
        .group_by("row", "columns", maintain_order=True)
        .agg(pl.col("log_odds").sum().abs().fill_nan(0).clip(0, _MAX_ABS_LOG_ODDS))
    )
    sums = defaultdict[str, float](float)
    for _, names, magnitude in magnitudes.iter_rows():
        for name in names:
            sums[name] += magnitude / len(names)
    total = sum(sums.values())
    return [
        ColumnImportance(column=name, share=sums[name] / total)
        for name in sorted(sums, key=lambda name: -sums[name])
        if sums[name]
    ]


def summarize_top_features(dataset: Dataset, model: Model) -> list[TopFeatureSummary]:
    """Return the values that are most indicative of each class."""
    kinds = model.get_column_kinds()
    top_features = []
    for record in compute_top_features(model, _TOP_FEATURE_COUNT).to_records():
        feature = cast(TopFeatureSummary, {**record, "kind": kinds[record["feature"]]})
        if feature["kind"] == "text" and _HAN_RUN.fullmatch(feature["value"]):
            texts = dataset.features[feature["feature"]].head(_MAX_SEARCHED_TEXT_COUNT)
            feature["phrase"] = _extend_to_phrase(feature["value"], texts.cast(pl.String))
        top_features.append(feature)
    return top_features


def _extend_to_phrase(term: str, texts: pl.Series) -> str:
    """Extend a Chinese n-gram, often a fragment of a word, by its usual adjacent characters.

    >>> _extend_to_phrase("常快", pl.Series(["送餐非常快", "非常快！", "也非常快的"] * 2))
    '非常快'
    """
    matching_texts = texts.filter(texts.str.contains(term, literal=True))
    corpus = "\n".join(matching_texts.head(_MAX_MATCHING_TEXT_COUNT))
    while len(term) < _MAX_PHRASE_LENGTH:
        # Patterns that contained HAN_PATTERN would be slow to compile, so matches are filtered.
        matches = re.findall(f".{term}", corpus) + re.findall(f"{term}.", corpus)
        extensions = Counter(filter(_HAN_RUN.fullmatch, matches))
        if not extensions:
            break
        extension, count = extensions.most_common(1)[0]
        if count < max(_MIN_PHRASE_FRACTION * corpus.count(term), _MIN_PHRASE_COUNT):
            break
        term = extension
    return term


def compute_example_breakdown(
    dataset: Dataset, model: Model
) -> tuple[BreakdownSummary, RowLocation]:
    """Return the posterior breakdown of a typical training row, and that row's location."""
    candidates = dataset.features.head(_CANDIDATE_ROW_COUNT)
    explanations = explain_rows(model, candidates)
    row_index = _select_typical_row(candidates, explanations.log_odds)
    breakdown = explanations.worked(row_index)
    location = dataset.get_row_location(row_index)

    factors = [
        (factor.label, factor.log_likelihoods)
        for factor in breakdown.factors
        if any(factor.log_likelihoods)
    ]
    final_proba = breakdown.calibrated or breakdown.posterior
    listed_classes = np.argsort(np.negative(final_proba), kind="stable")[:MAX_CLASS_COLUMN_COUNT]
    with np.errstate(invalid="ignore"):
        # The common factor does not discriminate, but is too large to be merged with weak ones.
        strengths = [
            np.inf if label == COMMON_FACTOR_LABEL else np.ptp(np.take(values, listed_classes))
            for label, values in factors
        ]
    # Merging a single factor would not shorten the table.
    listed_count = len(factors) if len(factors) <= _MAX_FACTOR_COUNT + 1 else _MAX_FACTOR_COUNT
    order = np.argsort(-np.nan_to_num(strengths), kind="stable")
    merged_values = [factors[index][1] for index in sorted(order[listed_count:])]

    summary = BreakdownSummary(
        place=str(location),
        true=dataset.labels[row_index],
        log_prior=breakdown.log_prior,
        factors=[factors[index] for index in sorted(order[:listed_count])],
        more=len(merged_values),
        log_more=np.sum(merged_values, axis=0).tolist() if merged_values else None,
        log_joint=breakdown.log_joint,
        posterior=breakdown.posterior,
        calibrated=breakdown.calibrated,
        is_relative=not all(predictor.has_log_likelihoods for predictor in model.get_predictors()),
    )
    return summary, location


def _select_typical_row(features: pl.DataFrame, log_odds: Array) -> int:
    """Return the first row with the fewest missing values, a short text and moderate log-odds."""
    missing_counts = features.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
    text_lengths = [
        sum(len(value) for value in row if isinstance(value, str)) for row in features.rows()
    ]
    sort_keys = (  # the last key is the primary one
        np.maximum(np.abs(log_odds), _TYPICAL_ABS_LOG_ODDS),
        np.maximum(text_lengths, _TYPICAL_TEXT_LENGTH),
        missing_counts,
    )
    return int(np.lexsort(sort_keys)[0])
