"""Fitting, updating and predicting with Polars LazyFrames and Dask DataFrames."""

import logging
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd
lazy from dask.dataframe.utils import make_meta

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model
from tallybayes.model.prediction import CLASS_INDEX, OutputKind
from tallybayes.preprocessing.encoding import get_exact_name
from tallybayes.training.frame_sources import (
    create_frame_source,
    iter_polars_batches,
    to_native_frame,
)
from tallybayes.training.merging import get_pruning_diagnostics, merge_into
from tallybayes.training.streaming import SampleFit, TrainingSample, count_source, fit_source
from tallybayes.training.trainers import Trainer


def fit_lazy_frame(trainer: Trainer, X: Any, y: Any, sample_weight: Any, classes: Any) -> Model:
    """Return a model of all rows of `X`, with likelihoods that were chosen on a sample."""
    trainer.check_streaming_support()
    source, has_names = create_frame_source(X, y, sample_weight)
    model = fit_source(source, partial(_fit_sample, trainer, classes, has_names)).model
    _log_pruning(model)
    return model


def update_from_lazy_frame(
    model: Model, X: Any, y: Any, sample_weight: Any, smoothing: SmoothingParams | None = None
) -> None:
    """Add the rows of `X` to `model`, which is unchanged if any row is invalid."""
    source, _ = create_frame_source(X, y, sample_weight)
    increment = count_source(source, model)
    _log_pruning(increment)
    merge_into(model, increment, smoothing)


def predict_lazy_frame(model: Model, X: Any, output_kind: OutputKind) -> Any:
    """Return labels or scores: an array for Polars, and a lazy series or frame for Dask."""
    frame = to_native_frame(X)
    if not isinstance(frame, pl.LazyFrame):
        # Dask computes later, when the model may have been updated.
        predict_partition = partial(_predict_pandas_partition, deepcopy(model), output_kind)
        return frame.map_partitions(predict_partition, meta=predict_partition(make_meta(frame)))

    if model.column_names and set(model.column_names) <= set(frame.collect_schema()):
        frame = frame.select(pl.selectors.by_name(model.column_names))
    outputs = []
    for batch in iter_polars_batches(frame):
        with batch.add_error_location():
            outputs.append(_predict_rows(model, batch.frame, output_kind))
    if not outputs:
        return _predict_rows(model, frame.collect(), output_kind)
    return np.concatenate(outputs)


def _fit_sample(
    trainer: Trainer, classes: Any, has_names: bool, sample: TrainingSample
) -> SampleFit:
    batch = sample.batch
    with batch.add_error_location():
        model = trainer.fit(batch.features, batch.labels, batch.weights, classes)
    return SampleFit(model if has_names else replace(model, column_names=None))


def _log_pruning(model: Model) -> None:
    for diagnostic in get_pruning_diagnostics(model):
        logging.getLogger("tallybayes").warning(diagnostic.message)


def _predict_rows(model: Model, X: Any, output_kind: OutputKind) -> Array:
    return model.predict(X) if output_kind == CLASS_INDEX else model.compute_scores(X, output_kind)


def _predict_pandas_partition(
    model: Model, output_kind: OutputKind, frame: pd.DataFrame
) -> pd.DataFrame | pd.Series:
    output = _predict_rows(model, frame, output_kind) if len(frame) else None
    if output_kind != CLASS_INDEX:
        names = [f"p_{get_exact_name(label)}" for label in model.classes]
        return pd.DataFrame(output, index=frame.index, columns=names, dtype=float)
    can_abstain = model.decision_rule and model.decision_rule.unsure_below
    is_numeric = model.classes.dtype.kind in "biuf" and not can_abstain
    dtype = model.classes.dtype if is_numeric else object
    return pd.Series(output, index=frame.index, dtype=dtype, name="predicted")
