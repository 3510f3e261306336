"""Training of the semi-naive models: TAN, SPODE, AODE and k-DB."""

from tallybayes.training.semi_naive.trainers import (
    SUPPORTED_KINDS,
    AODETrainer,
    KDBTrainer,
    SPODETrainer,
    TANTrainer,
    get_dependency_edges,
)

__all__ = [
    "SUPPORTED_KINDS",
    "AODETrainer",
    "KDBTrainer",
    "SPODETrainer",
    "TANTrainer",
    "get_dependency_edges",
]
