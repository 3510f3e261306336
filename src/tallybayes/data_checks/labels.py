"""Checks of the label column: continuous targets, tiny classes and class imbalance."""

import polars as pl

from tallybayes.diagnostics import Diagnostic

_MIN_CLASS_ROWS = 5
_MIN_IMBALANCE_RATIO = 10
_MAX_INTEGER_CLASSES = 20


def is_continuous_target(labels: pl.Series) -> bool:
    """Return whether the labels are fractions, or integers that are mostly unique."""
    if not labels.dtype.is_integer():
        return labels.dtype.is_float()
    return labels.n_unique() > max(_MAX_INTEGER_CLASSES, len(labels) / 2)


def check_classes(labels: pl.Series) -> list[Diagnostic]:
    """Report a target that seems continuous, or else tiny classes and class imbalance."""
    class_sizes = dict(labels.alias("label").value_counts().sort("count", "label").rows())
    tiny_classes = [label for label, size in class_sizes.items() if size < _MIN_CLASS_ROWS]
    if is_continuous_target(labels) or _is_sparse_integer_scale(
        labels, len(class_sizes), len(tiny_classes)
    ):
        return [Diagnostic("data_checks.regression", labels.name, {"classes": len(class_sizes)})]
    diagnostics = []
    if tiny_classes:
        details = {"classes": tiny_classes}
        values = {"min_row_count": _MIN_CLASS_ROWS}
        diagnostics.append(Diagnostic("data_checks.tiny_class", labels.name, details, values))
    other_sizes = {label: size for label, size in class_sizes.items() if size >= _MIN_CLASS_ROWS}
    return diagnostics + _check_imbalance(labels.name, other_sizes)


def _is_sparse_integer_scale(labels: pl.Series, class_count: int, tiny_class_count: int) -> bool:
    """Return whether the labels are many different integers, over a tenth of them rare."""
    has_many_integers = labels.dtype.is_integer() and class_count > _MAX_INTEGER_CLASSES
    return has_many_integers and tiny_class_count > class_count / 10


def _check_imbalance(label_name: str, class_sizes: dict[object, int]) -> list[Diagnostic]:
    """Compare the first and the last class of `class_sizes`, which is in ascending order."""
    if not class_sizes:
        return []
    minority, minority_size = next(iter(class_sizes.items()))
    majority, majority_size = next(reversed(class_sizes.items()))
    if majority_size < _MIN_IMBALANCE_RATIO * minority_size:
        return []
    values = {
        "majority": majority,
        "majority_size": majority_size,
        "minority": minority,
        "minority_size": minority_size,
    }
    details = {"ratio": majority_size / minority_size}
    return [Diagnostic("data_checks.imbalance", label_name, details, values)]
