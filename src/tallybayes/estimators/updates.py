"""Applying the arguments of `partial_fit` to a model."""

from dataclasses import replace
from functools import cache
from typing import Any

from tallybayes.exceptions import InputError
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model
from tallybayes.preprocessing.labels import merge_classes
from tallybayes.training.trainers import parse_classes
lazy from tallybayes.training.lazy_frames import update_from_lazy_frame


def is_lazy_frame(X: object) -> bool:
    """Return whether `X` is a Polars LazyFrame or a Dask frame."""
    input_type: type = type(X)
    return _is_lazy_frame_type(input_type)


@cache
def _is_lazy_frame_type(input_type: type) -> bool:
    # Testing names avoids importing Polars or Dask.
    return input_type.__name__ == "LazyFrame" or input_type.__module__.startswith("dask.dataframe")


def update_model(
    model: Model, X: Any, y: Any, sample_weight: Any, smoothing: SmoothingParams | None = None
) -> None:
    """Add the rows of `X`, which may be a lazy frame, to `model`."""
    if type(X) is not list and is_lazy_frame(X):
        update_from_lazy_frame(model, X, y, sample_weight, smoothing)
    else:
        model.update(X, y, sample_weight, smoothing)
    if model.metadata.value_ranges:
        model.discard_value_ranges()


def fix_classes(model: Model, classes: Any) -> Model:
    """Return `model`, or a copy of it, with exactly `classes` as its fixed classes."""
    requested_classes = parse_classes(classes)
    all_classes = merge_classes(model.classes, requested_classes)[0]
    expected_count = len(model.classes) if model.has_fixed_classes else len(classes)
    if not len(all_classes) == len(requested_classes) == expected_count:
        raise InputError(
            "estimators.classes_changed", classes=repr(classes), previous=repr(model.classes)
        )
    if model.has_fixed_classes:
        return model
    fixed_model = replace(model, classes=all_classes, has_fixed_classes=True).create_empty()
    fixed_model.merge(model)
    return fixed_model
