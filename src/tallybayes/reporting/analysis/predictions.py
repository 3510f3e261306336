"""The table of predictions.xlsx."""

import polars as pl

from tallybayes.explanation import explain_rows
from tallybayes.jobs import Dataset
from tallybayes.jobs.prediction import PredictionResult, predict_frame
from tallybayes.model.model import Model
from tallybayes.reporting.analysis.misclassifications import REASON_COUNT, format_reasons
from tallybayes.tables import add_columns


def predict_with_reasons(model: Model, dataset: Dataset) -> PredictionResult:
    """Return the raw input columns, then `predicted`, `p_<class>` and `reason_1` to `reason_3`."""
    with dataset.add_error_location():
        predictions = predict_frame(model, dataset.features)
        contributions_by_row = explain_rows(model, dataset.features).reasons(REASON_COUNT)
    reasons_by_row = [format_reasons(contributions) for contributions in contributions_by_row]
    for rank in range(REASON_COUNT):
        values = [reasons[rank] if rank < len(reasons) else None for reasons in reasons_by_row]
        predictions = predictions.with_columns(pl.Series(f"reason_{rank + 1}", values, pl.String))
    table, rename_diagnostics = add_columns(dataset.read_result.get_raw_frame(), predictions)
    return PredictionResult(table, dataset.diagnostics + rename_diagnostics)
