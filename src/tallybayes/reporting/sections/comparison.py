"""The Comparison section: other models on the same folds, and agreement with scikit-learn."""

from collections.abc import Iterator
from typing import Literal

from tallybayes.evaluation.agreement import SklearnAgreement
from tallybayes.i18n import Translator
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import DocumentBlock, Paragraph, ReportTable
from tallybayes.reporting.sections.formatting import (
    SIGNIFICANCE_LEVEL,
    UNDEFINED,
    format_model_name,
    format_p_relation,
    format_p_value,
    format_score,
    translate_header,
)
from tallybayes.reporting.summary import (
    REPORTED_MODEL,
    ComparedModel,
    ComparisonSummary,
    ReportSummary,
)

type _ComparedMetricName = Literal["accuracy", "f1", "roc_auc", "log_loss"]

_METRIC_NAMES: tuple[_ComparedMetricName, ...] = ("accuracy", "f1", "roc_auc", "log_loss")
_PROBABILITY_TOLERANCE = 1e-6


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield the blocks of the Comparison section, which is empty with `compare="none"`."""
    translate = translator.translate
    summary = content.summary
    comparison = summary["comparison"]
    if comparison is None:
        return
    yield Paragraph(
        translator.join_sentences(
            describe_protocol(comparison, translator), describe_ranking(summary, translator)
        )
    )

    ranked_models = sorted(comparison["models"], key=lambda model: -model["accuracy"])
    rows = [_format_model_row(summary, model, translator) for model in ranked_models]
    header = translate_header("report.header.comparison", translator)
    header[1:1] = [translate(f"report.metric.{name}") for name in _METRIC_NAMES]
    yield ReportTable(translate("report.comparison.caption"), header, rows)

    footnotes = [translate("report.comparison.legend")]
    if comparison["failed"]:
        names = (format_model_name(summary, name, translator) for name in comparison["failed"])
        footnotes.append(translate("report.comparison.failed", models=translator.join_items(names)))
    yield Paragraph(translator.join_sentences(*footnotes), "aside")
    if summary["agreement"]:
        yield Paragraph(_describe_agreement(summary["agreement"], translator))


def describe_protocol(comparison: ComparisonSummary, translator: Translator) -> str:
    """Describe the folds and the sample on which the models were compared."""
    key = "report.comparison.folds" if comparison["folds"] > 1 else "report.comparison.split"
    sentences = [translator.translate(key, fold_count=comparison["folds"])]
    if comparison["rows"] < comparison["all_rows"]:
        sentences.append(
            translator.translate(
                "report.comparison.sample",
                row_count=comparison["rows"],
                total_row_count=comparison["all_rows"],
            )
        )
    return translator.join_sentences(*sentences)


def describe_ranking(summary: ReportSummary, translator: Translator) -> str:
    """Compare the reported model with the best alternative. The result is empty without one."""
    models = _get_reported_and_best_alternative(summary)
    if models is None:
        return ""
    reported, alternative = models
    values = {
        "model": summary["model"]["estimator"],
        "other": format_model_name(summary, alternative["name"], translator),
        "accuracy": reported["accuracy"],
        "other_accuracy": alternative["accuracy"],
    }
    if reported["accuracy"] == alternative["accuracy"]:
        return translator.translate("report.comparison.ties", **values)
    outcome = "wins" if reported["accuracy"] > alternative["accuracy"] else "loses"
    p_value = alternative["p_value"]
    significance = "significant" if p_value < SIGNIFICANCE_LEVEL else "not_significant"
    return translator.join_sentences(
        translator.translate(f"report.comparison.{outcome}", **values),
        translator.translate(f"report.comparison.{significance}", p=format_p_relation(p_value)),
    )


def has_significant_loss(summary: ReportSummary) -> bool:
    """Return whether the best alternative is significantly more accurate."""
    models = _get_reported_and_best_alternative(summary)
    if models is None:
        return False
    reported, alternative = models
    is_more_accurate = alternative["accuracy"] > reported["accuracy"]
    return is_more_accurate and alternative["p_value"] < SIGNIFICANCE_LEVEL


def _get_reported_and_best_alternative(
    summary: ReportSummary,
) -> tuple[ComparedModel, ComparedModel] | None:
    comparison = summary["comparison"]
    if comparison is None or len(comparison["models"]) < 2:
        return None
    reported, *alternatives = comparison["models"]
    return reported, max(alternatives, key=lambda model: model["accuracy"])


def _format_model_row(
    summary: ReportSummary, model: ComparedModel, translator: Translator
) -> list[str]:
    name = format_model_name(summary, model["name"], translator)
    if model["name"] == REPORTED_MODEL:
        name = translator.translate("report.comparison.reported_model", model=name)
        p_value = UNDEFINED
    else:
        if not name.startswith("k"):  # in k-nearest neighbors, k is a symbol
            name = name[0].upper() + name[1:]
        p_value = format_p_value(model["p_value"])
    scores = [format_score(model[metric]) for metric in _METRIC_NAMES]
    return [name, *scores, f"{model['seconds']:.3f}", p_value]


def _describe_agreement(agreement: SklearnAgreement, translator: Translator) -> str:
    is_identical = agreement["largest_difference"] < _PROBABILITY_TOLERANCE
    values = {**agreement, "estimators": translator.join_items(agreement["estimators"])}
    return translator.join_sentences(
        translator.translate("report.comparison.agreement", **values),
        translator.translate(
            "report.comparison.identical" if is_identical else "report.comparison.differs"
        ),
    )
