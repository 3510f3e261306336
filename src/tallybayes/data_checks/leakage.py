"""Detecting columns that nearly determine the label."""

from collections.abc import Callable, Sequence

import numpy as np

from tallybayes.data_checks.sample import DataSample
from tallybayes.diagnostics import Diagnostic

_MIN_ERROR_REDUCTION = 0.85
_MIN_BASELINE_ERRORS = 10

# Returns the cross-validated accuracy without some columns, or None if no column would remain.
type AblationScorer = Callable[[Sequence[str]], float | None]


def check_leakage(sample: DataSample, score_without: AblationScorer) -> list[Diagnostic]:
    """Report suspected leaks, with the accuracy with and without them.

    Data cannot distinguish a leak from a legitimate strong predictor, so no column is dropped.
    """
    suspects = _find_suspects(sample)
    if not suspects:
        return []
    accuracy_with = score_without(())
    # Suspects are removed together, because the remaining ones would substitute for a single one.
    accuracy_without = score_without(suspects)
    if accuracy_without is None:
        suspects = suspects[:1]
        accuracy_without = score_without(suspects)
    details = {
        "columns": suspects,
        "accuracy_with": accuracy_with,
        "accuracy_without": accuracy_without,
    }
    if len(suspects) == 1:
        return [Diagnostic("data_checks.leak.one", suspects[0], details)]
    return [Diagnostic("data_checks.leak.several", None, details)]


def _find_suspects(sample: DataSample) -> list[str]:
    """Return the columns that remove nearly all baseline errors, strongest first."""
    class_sizes = np.bincount(sample.class_indices)
    if class_sizes.sum() - class_sizes.max() < _MIN_BASELINE_ERRORS or len(sample.kinds) < 2:
        return []
    reductions = {
        name: sample.compute_error_reduction(name)
        for name, kind in sample.kinds.items()
        if kind != "text"
    }
    suspects = [name for name, reduction in reductions.items() if reduction >= _MIN_ERROR_REDUCTION]
    return sorted(suspects, key=lambda name: -reductions[name])
