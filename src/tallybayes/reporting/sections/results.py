"""The Results section: metrics, their variation across folds, and misclassified rows."""

from collections.abc import Iterator
from statistics import fmean, stdev

from tallybayes.evaluation.intervals import Interval
from tallybayes.evaluation.metrics import METRIC_NAMES, ClassMetricName
from tallybayes.i18n import Translator
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import DocumentBlock, Heading, Paragraph, ReportTable
from tallybayes.reporting.sections.formatting import (
    MAX_LISTED_CLASS_COUNT,
    UNDEFINED,
    build_truncation_notice,
    format_method,
    format_name,
    format_probability,
    format_score,
    select_largest_classes,
    translate_header,
)
from tallybayes.reporting.summary import ReportSummary

MAIN_CLASS_METRIC_NAMES: tuple[ClassMetricName, ...] = ("precision", "recall", "f1", "roc_auc")

_MAX_LISTED_FOLD_COUNT = 10


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield the blocks of the Results section."""
    translate = translator.translate
    summary = content.summary
    metrics = summary["metrics"]
    yield Paragraph(translator.join_sentences(*_describe_evaluation(summary, translator)))

    rows = [
        [
            translate(f"report.metric.{name}"),
            format_score(metrics[name]),
            _format_interval(metrics["intervals"][name]),
        ]
        for name in METRIC_NAMES
    ]
    header = translate_header("report.header.overall", translator)
    yield ReportTable(translate("report.results.overall"), header, rows)
    yield from _build_class_table(summary, translator)
    yield Paragraph(
        translator.join_sentences(
            describe_lowest_recall(summary, translator),
            describe_fold_variation(summary, translator),
        )
    )
    yield Heading(translate("report.results.misclassifications"))
    yield from _build_misclassification_table(content, translator)


def describe_averaging(summary: ReportSummary, translator: Translator) -> str:
    """State whether the class metrics are those of the positive class or macro averages."""
    positive = summary["metrics"]["positive"]
    if positive is None:
        return translator.translate("report.results.macro")
    return translator.translate("report.results.positive", label=format_name(positive))


def describe_lowest_recall(summary: ReportSummary, translator: Translator) -> str:
    """Name the class with the lowest recall. The result is empty if no class stands out."""
    recalls = {
        class_metrics["class"]: class_metrics["recall"]
        for class_metrics in summary["metrics"]["per_class"]
        if class_metrics["recall"] is not None
    }
    if len(recalls) < 2 or min(recalls.values()) == 1:
        return ""
    label = min(recalls, key=recalls.__getitem__)
    return translator.translate(
        "report.results.lowest_recall", label=format_name(label), recall=recalls[label]
    )


def describe_fold_variation(summary: ReportSummary, translator: Translator) -> str:
    """Describe the range, mean and standard deviation of the folds' accuracies."""
    accuracies = summary["fold_accuracies"]
    if len(accuracies) < 2:
        return translator.translate("report.results.no_folds")
    sentences = [
        translator.translate(
            "report.results.fold_variation",
            count=len(accuracies),
            low=min(accuracies),
            high=max(accuracies),
            mean=fmean(accuracies),
            deviation=100 * stdev(accuracies),
        )
    ]
    if len(accuracies) <= _MAX_LISTED_FOLD_COUNT:
        scores = translator.join_items(f"{accuracy:.1%}" for accuracy in accuracies)
        sentences.append(translator.translate("report.results.fold_accuracies", scores=scores))
    return translator.join_sentences(*sentences)


def _describe_evaluation(summary: ReportSummary, translator: Translator) -> Iterator[str]:
    translate = translator.translate
    method = summary["evaluation"]
    metrics = summary["metrics"]
    yield translate("report.results.method", method=format_method(summary, translator))
    if method.get("joins_copies"):
        yield translate("report.results.duplicates")
    if "seed" in method:
        yield translate("report.results.seed", seed=method["seed"])
    yield describe_averaging(summary, translator)
    if metrics["answered"] and metrics["answered"] < 1:
        yield translate(
            "report.results.answered",
            answered=metrics["answered"],
            accuracy_when_answered=metrics["accuracy_when_answered"],
        )


def _format_interval(interval: Interval | None) -> str:
    return UNDEFINED if interval is None else f"[{interval[0]:.4f}, {interval[1]:.4f}]"


def _build_class_table(summary: ReportSummary, translator: Translator) -> Iterator[DocumentBlock]:
    per_class = summary["metrics"]["per_class"]
    rows = []
    for class_index in select_largest_classes(summary, MAX_LISTED_CLASS_COUNT):
        metrics = per_class[class_index]
        scores = [format_score(metrics[name]) for name in MAIN_CLASS_METRIC_NAMES]
        rows.append([format_name(metrics["class"]), f"{metrics['rows']:,}", *scores])
    header = translate_header("report.header.per_class", translator)
    header += [translator.translate(f"report.metric.{name}") for name in MAIN_CLASS_METRIC_NAMES]
    yield ReportTable(translator.translate("report.results.per_class"), header, rows)
    yield from build_truncation_notice(len(rows), len(per_class), translator)


def _build_misclassification_table(
    content: ReportContent, translator: Translator
) -> Iterator[DocumentBlock]:
    translate = translator.translate
    if not content.summary["shows_rows"]:
        yield Paragraph(translate("report.rows_omitted"))
        return
    if not content.misclassifications:
        yield Paragraph(translate("report.results.no_misclassification"))
        return
    rows = []
    for error in content.misclassifications:
        reasons = translate("report.clause_separator").join(error.reasons)
        sentences = [reasons or translate("report.results.no_reason")]
        if error.text_excerpt:
            sentences.append(translate("report.results.quote", text=error.text_excerpt))
        rows.append(
            [
                error.location.to_message().translate(translator.language),
                format_name(error.true_class),
                f"{format_name(error.predicted_class)} ({format_probability(error.probability)})",
                translator.join_sentences(*sentences),
            ]
        )
    yield Paragraph(translate("report.results.misclassification_legend"))
    caption = translate("report.results.misclassifications")
    header = translate_header("report.header.misclassifications", translator)
    yield ReportTable(caption, header, rows, text_column_count=4)
