"""Ranking the terms, categories and ranges that most favor each class."""

from dataclasses import dataclass
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple, TypedDict

import polars as pl

from tallybayes.exceptions import InputError
from tallybayes.explanation.display import (
    DisplayTable,
    JsonFloat,
    TableDisplayMixin,
    replace_non_finite,
)
from tallybayes.explanation.frames import format_column_name, get_column_names, to_string_series
from tallybayes.explanation.ngram_filter import select_distinct_terms
from tallybayes.i18n import Message, Parameter
from tallybayes.likelihoods.base import Likelihood, Predictor
from tallybayes.model.model import Model

# Redundant n-grams are dropped after ranking, so more candidates are ranked than requested.
_NGRAM_OVERSAMPLING_FACTOR = 5
_MIN_NGRAM_CANDIDATE_COUNT = 300

TopFeatureRecord = TypedDict(
    "TopFeatureRecord",
    {
        "class": Any,
        "rank": int,
        "feature": str,
        "value": str,
        "log_odds": JsonFloat,
        "z": JsonFloat,
    },
)


class TopFeature(NamedTuple):
    """A value that favors a class.

    Attributes
    ----------
    feature : str
        The column name.
    value : str
        A term, a category or a range.
    log_odds : float
        The log ratio of the value's frequency in the class to that in the other classes,
        shrunk toward 0.
    z : float
        `log_odds` divided by its standard error.
    """

    feature: str
    value: str
    log_odds: float
    z: float


class _RankedValue(NamedTuple):
    """A column's value, with the scores that rank it for one class."""

    ranking_score: float
    column_index: int
    value: str
    log_odds: float
    z_score: float


@dataclass(repr=False)
class TopFeatures(TableDisplayMixin):
    """The top features of every class. Indexing with a label gives its features, best first.

    Examples
    --------
    >>> import tallybayes as tb
    >>> model = tb.TextNB().fit(["free free prize", "see you you"], ["spam", "ham"])
    >>> model.top_features(1)["spam"][0].value
    'free'
    """

    by_class: dict[Any, list[TopFeature]]

    def __getitem__(self, label: Any) -> list[TopFeature]:
        return self.by_class[label]

    def to_records(self) -> list[TopFeatureRecord]:
        """Return one JSON-compatible mapping for each class and feature."""
        records: list[TopFeatureRecord] = [
            {
                "class": label,
                "rank": rank,
                "feature": feature.feature,
                "value": feature.value,
                "log_odds": feature.log_odds,
                "z": feature.z,
            }
            for label, features in self.by_class.items()
            for rank, feature in enumerate(features, 1)
        ]
        return replace_non_finite(records)

    def to_frame(self) -> pl.DataFrame:
        """Return one row for each class and feature.

        Returns
        -------
        polars.DataFrame
            The columns `class`, `rank`, `feature`, `value`, `log_odds` and `z`.

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free free prize", "see you you"], ["spam", "ham"])
        >>> model.top_features(1).to_frame().select("class", "value").rows()
        [('ham', 'you'), ('spam', 'free')]
        """
        records = self.to_records()
        columns = {
            name: [record.get(name) for record in records]
            for name in ("class", "rank", *TopFeature._fields)
        }
        values = to_string_series([record["value"] for record in records])
        return pl.DataFrame(columns | {"value": values})

    def to_display_table(self) -> DisplayTable:
        """Return a table of the features, grouped by class."""
        header = [
            Message("explanation.table.class"),
            Message("explanation.table.column"),
            Message("explanation.table.value"),
            Message("explanation.table.log_odds"),
            "z",
        ]
        rows = [[str(name) for name in header]]
        for label, features in self.by_class.items():
            if not features:
                rows.append([str(label), "", str(Message("explanation.table.no_features")), "", ""])
            for rank, (column_name, value, log_odds, z_score) in enumerate(features):
                class_cell = "" if rank else str(label)
                rows.append([class_cell, column_name, value, f"{log_odds:+.2f}", f"{z_score:.1f}"])
        return DisplayTable(str(Message("explanation.table.top_features_title")), rows, "<<<>")


def compute_top_features(model: Model, count: int = 10) -> TopFeatures:
    """Return up to `count` terms, categories or ranges for each class of `model`."""
    count = validate_count(count)
    with model.lock:
        labels = model.classes.tolist()
        column_names = get_column_names(model)
        rankings = [
            _rank_values(likelihood, predictor, count, len(labels))
            for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True)
        ]
    by_class = {}
    for class_index, label in enumerate(labels):
        candidates = [candidate for ranking in rankings for candidate in ranking[class_index]]
        candidates.sort(key=attrgetter("ranking_score"), reverse=True)
        by_class[label] = [
            TopFeature(format_column_name(column_names, column_index), value, log_odds, z_score)
            for _, column_index, value, log_odds, z_score in candidates[:count]
        ]
    return TopFeatures(by_class)


def validate_count(count: object, parameter_name: str = "count") -> int:
    """Return `count` as an int, or raise `InputError` unless it is a positive integer."""
    if not isinstance(count, Integral) or int(count) < 1:
        parameter = Parameter(parameter_name)
        raise InputError("explanation.invalid_count", parameter=parameter, value=count)
    return int(count)


def _rank_values(
    likelihood: Likelihood[Any], predictor: Predictor, count: int, class_count: int
) -> list[list[_RankedValue]]:
    """Return one likelihood's candidates for each class."""
    tokenizer = likelihood.get_tokenizer()
    if tokenizer is None or tokenizer.ngram_range[0] == tokenizer.ngram_range[1]:
        return _group_by_class(likelihood, predictor, count, class_count)

    candidate_count = max(_NGRAM_OVERSAMPLING_FACTOR * count, _MIN_NGRAM_CANDIDATE_COUNT)
    distinct_candidates = []
    for candidates in _group_by_class(likelihood, predictor, candidate_count, class_count):
        terms = [candidate.value for candidate in candidates]
        indices = select_distinct_terms(terms, is_character_model=tokenizer.tokens == "char")
        distinct_candidates.append([candidates[index] for index in indices])
    return distinct_candidates


def _group_by_class(
    likelihood: Likelihood[Any], predictor: Predictor, count: int, class_count: int
) -> list[list[_RankedValue]]:
    candidates: list[list[_RankedValue]] = [[] for _ in range(class_count)]
    for ranked in predictor.rank_features(count):
        for class_index, feature_key, log_odds, z_score, score in zip(*ranked, strict=True):
            (local_index,), value = feature_key
            column_index = likelihood.columns[local_index]
            candidate = _RankedValue(score, column_index, value, log_odds, z_score)
            candidates[class_index].append(candidate)
    return candidates
