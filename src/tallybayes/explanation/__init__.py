"""Explanations of a model: log-odds contributions, top features and Bayes' rule."""

from tallybayes.explanation.contributions import Explanation, explain_rows
from tallybayes.explanation.posterior_breakdown import PosteriorBreakdown
from tallybayes.explanation.row import Contribution, RowExplanation
from tallybayes.explanation.top_features import TopFeatures, compute_top_features

__all__ = [
    "Contribution",
    "Explanation",
    "PosteriorBreakdown",
    "RowExplanation",
    "TopFeatures",
    "compute_top_features",
    "explain_rows",
]
