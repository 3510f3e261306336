"""The input of the report's sections."""

from dataclasses import dataclass

from tallybayes.reporting.analysis.diagnostics import ReportDiagnostic
from tallybayes.reporting.analysis.misclassifications import Misclassification
from tallybayes.reporting.analysis.model_summary import ModelDescription
from tallybayes.reporting.document import ReportFigure
from tallybayes.reporting.summary import ReportSummary


@dataclass(frozen=True)
class ReportContent:
    """The summary, and what JSON cannot hold: formulas, translatable messages and images."""

    summary: ReportSummary
    model: ModelDescription
    diagnostics: list[ReportDiagnostic]
    misclassifications: list[Misclassification]
    figures: list[ReportFigure]
