"""Training of `AutoNB`: its bins, its tree splits and the weights of its additive model."""

from tallybayes.training.auto.summary import (
    AdditiveModelSummary,
    get_additive_components,
    summarize_additive_model,
)
from tallybayes.training.auto.trainer import AutoTrainer, refit_on_columns

__all__ = [
    "AdditiveModelSummary",
    "AutoTrainer",
    "get_additive_components",
    "refit_on_columns",
    "summarize_additive_model",
]
