"""What a model records about its training, beyond what prediction needs."""

from dataclasses import dataclass, field
from typing import Any

from tallybayes.tables.schema import InputSchema
from tallybayes.utils.serialization import serializable


@serializable("wrapper_record", "estimator_name", "params")
@dataclass(frozen=True)
class WrapperRecord:
    """The class name and the parameters of one wrapper, such as `Calibrated`."""

    estimator_name: str
    params: dict[str, Any]


@serializable(
    "model_metadata",
    "estimator_name",
    "params",
    "wrappers",
    "input_schema",
    "tuning_class_rows",
    "changed_row_count",
    "vocabulary_limit",
    "value_ranges",
)
@dataclass(frozen=True)
class ModelMetadata:
    """How a model was trained and updated.

    Attributes
    ----------
    estimator_name, params
        The class name and the parameters of the innermost estimator.
    wrappers
        The wrappers around that estimator, innermost first.
    input_schema
        How the training file was parsed. It is empty for data that was not read from a file.
    tuning_class_rows
        The row count of each class when the calibration or the threshold was fitted.
    changed_row_count
        The number of rows that commands have added or removed since then.
    vocabulary_limit
        The size at which the rarest terms were dropped, or None if none were.
    value_ranges
        By column index, the smallest and the largest training value. Only the jobs on files record
        and maintain them, so that `fit` and `partial_fit` need no further pass over the rows.
    """

    estimator_name: str
    params: dict[str, Any]
    wrappers: tuple[WrapperRecord, ...] = ()
    input_schema: InputSchema = field(default_factory=InputSchema)
    tuning_class_rows: dict[Any, float] | None = None
    changed_row_count: int = 0
    vocabulary_limit: int | None = None
    value_ranges: dict[int, tuple[float, float]] = field(default_factory=dict)
