"""Printing results to standard output, and messages to standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tallybayes.i18n import Message
from tallybayes.utils.text import align_columns, escape_control_characters
lazy from tallybayes.diagnostics import Diagnostic
lazy from tallybayes.jobs import TrainingResult

_METRIC_NAMES = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier",
    "calibration_error",
)
_MAX_CONFUSION_CLASS_COUNT = 12


class _DeduplicatingHandler(logging.Handler):
    """Prints each distinct log message once."""

    def __init__(self) -> None:
        super().__init__()
        self._printed_texts: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` unless its text was printed before."""
        text = record.getMessage()
        if text not in self._printed_texts:
            self._printed_texts.add(text)
            print_message(text)


def configure_logging() -> None:
    """Print the library's log messages to standard error."""
    logger = logging.getLogger("tallybayes")
    logger.handlers = [_DeduplicatingHandler()]
    logger.setLevel(logging.INFO)


def print_message(message: Message | str) -> None:
    """Print `message` as one line on standard error."""
    print(escape_control_characters(message), file=sys.stderr)


def print_line(text: Message | str) -> None:
    """Print `text`, which may contain the user's data, as one line on standard output."""
    print(escape_control_characters(text))


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Print each diagnostic to standard error."""
    for diagnostic in diagnostics:
        print_message(Message("cli.note", text=diagnostic.message))


def print_json(value: object) -> None:
    """Print `value` as one line of JSON."""
    print(json.dumps(value, ensure_ascii=False, allow_nan=False))


def print_table(rows: Sequence[Sequence[object]], left_aligned_count: int = 1) -> None:
    """Print a table whose first `left_aligned_count` columns are aligned left."""
    formatted_rows = [[_format_cell(cell) for cell in row] for row in rows]
    print(align_columns(formatted_rows, "<" * left_aligned_count + ">"))


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """Print the metrics with their intervals, and the confusion matrix or per-class scores."""
    rows = [
        (name, metrics[name], _format_interval(metrics["intervals"][name]))
        for name in _METRIC_NAMES
    ]
    print_table([("metric", "value", "95% interval"), *rows])
    if metrics["answered"] != 1:
        print_table([(name, metrics[name]) for name in ("answered", "accuracy_when_answered")])
    key = "cli.metrics.macro" if metrics["positive"] is None else "cli.metrics.positive"
    print_line(Message(key, row_count=metrics["rows"], positive=metrics["positive"]))
    print()
    if len(metrics["classes"]) <= _MAX_CONFUSION_CLASS_COUNT:
        _print_confusion_matrix(metrics)
    else:
        header = ("class", "rows", "precision", "recall", "f1")
        class_rows = [[scores[name] for name in header] for scores in metrics["per_class"]]
        print_table([header, *class_rows])


def print_training_result(
    message_key: str, path: Path, result: TrainingResult, as_json: bool
) -> None:
    """Print the summary of a command that wrote the model in `path`."""
    print_diagnostics(result.diagnostics)
    model = result.model
    class_row_counts = {
        str(label): int(count) for label, count in model.get_class_row_counts().items()
    }
    if as_json:
        summary = {
            "model": str(path),
            "estimator": model.metadata.estimator_name,
            "rows": result.row_count,
            "classes": class_row_counts,
            "kinds": model.get_column_kinds(),
        }
        print_json(summary)
        return
    content = Message(
        "cli.model_content",
        path=path,
        estimator=model.metadata.estimator_name,
        row_count=sum(class_row_counts.values()),
        class_count=len(class_row_counts),
        column_count=model.column_count,
    )
    print_line(Message(message_key, row_count=result.row_count, content=content))


def _print_confusion_matrix(metrics: Mapping[str, Any]) -> None:
    classes = metrics["classes"]
    rows = [[label, *counts] for label, counts in zip(classes, metrics["confusion"], strict=True)]
    if any(metrics["unseen"]):
        rows.append(["(other)", *metrics["unseen"]])
    print_table([["confusion (true \\ predicted)", *map(str, classes)], *rows])


def _format_interval(interval: Sequence[float] | None) -> str | None:
    return None if interval is None else f"{interval[0]:.4f} to {interval[1]:.4f}"


def _format_cell(value: object) -> object:
    if value is None:
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else value
