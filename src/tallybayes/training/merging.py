"""Merging the models of partitions, with a bounded vocabulary."""

from dataclasses import replace

from tallybayes.diagnostics import Diagnostic
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model

MAX_TERM_COUNT = 2_000_000
MAX_TERM_CLASS_PAIRS = 16_000_000


class ModelAccumulator:
    """The running sum of some models, none of which is modified. A single model is not copied."""

    def __init__(self, first_model: Model) -> None:
        self.model = first_model
        self._owns_model = False

    def add_model(self, other: Model) -> None:
        """Add the statistics of `other` to `model`."""
        if not self._owns_model:
            first_model = self.model
            self.model = first_model.create_empty()
            self._owns_model = True
            self.add_model(first_model)
        if other.class_totals.any():
            merge_into(self.model, other)
            limit_vocabulary(self.model)


def create_mergeable_model(sample_model: Model) -> Model:
    """Return an empty copy of `sample_model` whose partitions can be counted independently.

    Partitions would compute different IDFs for new terms, so such vocabularies are frozen.
    """
    likelihoods = [likelihood.freeze_vocabulary() for likelihood in sample_model.likelihoods]
    return replace(sample_model, likelihoods=likelihoods).create_empty()


def merge_into(model: Model, other: Model, smoothing: SmoothingParams | None = None) -> None:
    """Add the statistics of `other` to `model`, and record whether they were pruned."""
    model.merge(other, smoothing)
    if other.metadata.vocabulary_limit is not None:
        model.metadata = replace(model.metadata, vocabulary_limit=other.metadata.vocabulary_limit)


def limit_vocabulary(model: Model) -> None:
    """Prune each vocabulary that exceeds the limit to the most frequent half of the limit."""
    limit = min(MAX_TERM_COUNT, MAX_TERM_CLASS_PAIRS // max(len(model.classes), 1))
    if model.prune_vocabularies(limit):
        model.metadata = replace(model.metadata, vocabulary_limit=limit)


def get_pruning_diagnostics(model: Model) -> list[Diagnostic]:
    """Return a diagnostic if a vocabulary of `model` has been pruned."""
    if model.metadata.vocabulary_limit is None:
        return []
    return [Diagnostic("training.pruned", values={"limit": model.metadata.vocabulary_limit})]
