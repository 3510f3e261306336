"""The diagnostics that a report lists, each with the input file that it is about."""

from collections.abc import Iterable
from dataclasses import dataclass

from tallybayes.diagnostics import Diagnostic
from tallybayes.evaluation.metrics import ClassificationMetrics
from tallybayes.i18n import Message
from tallybayes.reporting.summary import InputFileRole, ReportDiagnosticRecord

# Diagnostics with these codes quote cells, or the lines above a table.
_QUOTING_CODES = frozenset(
    {"decimal", "kept_apart", "loose_files", "merged", "missing", "mixed", "titles"}
)


@dataclass(frozen=True)
class ReportDiagnostic:
    """A diagnostic about the training data, the test file or the rows to predict."""

    diagnostic: Diagnostic
    file_role: InputFileRole

    @property
    def message(self) -> Message:
        """The diagnostic's message, prefixed with its file unless that is the training data."""
        if self.file_role == "data":
            return self.diagnostic.message
        return Message(f"report.input_file.{self.file_role}", message=self.diagnostic.message)

    def to_record(self) -> ReportDiagnosticRecord:
        """Return the entry of summary.json, whose text is in English."""
        return {**self.diagnostic.to_record(), "text": str(self.message), "file": self.file_role}


def prepare_diagnostics(
    diagnostics: Iterable[Diagnostic], file_role: InputFileRole, show_rows: bool
) -> list[ReportDiagnostic]:
    """Attach `file_role`. Unless `show_rows`, redact the diagnostics that quote data."""
    return [
        ReportDiagnostic(diagnostic if show_rows else _redact_cells(diagnostic), file_role)
        for diagnostic in diagnostics
    ]


def _redact_cells(diagnostic: Diagnostic) -> Diagnostic:
    if diagnostic.code not in _QUOTING_CODES:
        return diagnostic
    if diagnostic.column:
        return Diagnostic("report.withheld.column", diagnostic.column)
    return Diagnostic("report.withheld.file")


def check_predicted_classes(metrics: ClassificationMetrics) -> list[Diagnostic]:
    """Return a diagnostic if a class occurs in the evaluated rows but was never predicted."""
    labels = [
        class_metrics["class"]
        for class_metrics in metrics["per_class"]
        if class_metrics["rows"] and class_metrics["precision"] is None
    ]
    return [Diagnostic("report.never_predicted", details={"classes": labels})] if labels else []
