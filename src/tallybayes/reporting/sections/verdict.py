"""The opening verdict: the accuracy, the main features, and reasons to distrust the result."""

from collections.abc import Iterator

from tallybayes.i18n import Translator
from tallybayes.reporting.analysis.diagnostics import ReportDiagnostic
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import Paragraph
from tallybayes.reporting.sections.comparison import describe_ranking, has_significant_loss
from tallybayes.reporting.sections.formatting import (
    format_feature,
    format_method,
    format_name,
    get_accuracy,
    get_calibration_lower_bound,
    select_largest_classes,
)
from tallybayes.reporting.summary import Label, ReportSummary, TopFeatureSummary, VerdictSummary

_WARNING_CODES = frozenset(
    {"leak", "never_predicted", "tiny_class", "imbalance", "unseen_class", "regression"}
)
_MAX_DUPLICATE_FRACTION = 0.1
_MIN_RELIABLE_ROW_COUNT = 50
_MAX_CALIBRATION_ERROR = 0.1
_LISTED_FEATURE_COUNT = 3


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[Paragraph]:
    """Yield the findings as one paragraph, and each warning as another."""
    verdict = content.summary["verdict"]
    yield Paragraph(translator.join_sentences(*verdict["findings"]), "verdict")
    for warning in verdict["warnings"]:
        yield Paragraph(warning, "warning")


def build_verdict(
    summary: ReportSummary, diagnostics: list[ReportDiagnostic], translator: Translator
) -> VerdictSummary:
    """Derive the verdict from the other keys of `summary`."""
    accuracy, lower, upper = get_accuracy(summary)
    findings = [
        translator.translate(
            "report.verdict.accuracy",
            accuracy=accuracy,
            lower=lower,
            upper=upper,
            row_count=_count_evaluated_rows(summary),
            method=format_method(summary, translator),
        ),
        describe_baseline(summary, translator),
    ]
    if main_features := describe_main_features(summary, translator):
        findings.append(main_features)
    if has_significant_loss(summary):
        findings.append(describe_ranking(summary, translator))
    warnings = list(_iterate_warnings(summary, diagnostics, translator))
    return VerdictSummary(findings=findings, warnings=warnings)


def describe_baseline(summary: ReportSummary, translator: Translator) -> str:
    """Compare the accuracy with that of always predicting the majority class."""
    metrics = summary["metrics"]
    accuracy, lower, _ = get_accuracy(summary)
    baseline = metrics["baseline_accuracy"]
    if lower > baseline:
        key = "report.verdict.above_baseline"
    elif accuracy > baseline:
        key = "report.verdict.near_baseline"
    else:
        key = "report.verdict.below_baseline"
    (majority_index,) = select_largest_classes(summary, 1)
    return translator.translate(
        key,
        baseline=baseline,
        majority_class=format_name(metrics["classes"][majority_index]),
        points=100 * (accuracy - baseline),
    )


def describe_main_features(summary: ReportSummary, translator: Translator) -> str:
    """Name the most important columns or, for one column, the top features of two classes."""
    translate = translator.translate
    if len(summary["data"]["columns"]) == 1:
        classes = summary["metrics"]["classes"]
        labels = [classes[class_index] for class_index in select_largest_classes(summary, 2)]
        return translator.join_sentences(
            *(_describe_top_features(summary, label, translator) for label in labels)
        )
    columns = [
        translate(
            "report.verdict.importance",
            column=format_name(importance["column"]),
            fraction=importance["share"],
        )
        for importance in summary["model"]["drivers"][:_LISTED_FEATURE_COUNT]
    ]
    if not columns:
        return translate("report.verdict.no_important_column")
    return translate("report.verdict.important_columns", columns=translator.join_items(columns))


def _describe_top_features(summary: ReportSummary, label: Label, translator: Translator) -> str:
    features = [feature for feature in summary["model"]["telling"] if feature["class"] == label]
    features.sort(key=_has_punctuation)  # such a term is as predictive, but hard to read in prose
    formatted = (
        format_feature(
            feature["feature"], feature.get("phrase", feature["value"]), feature["kind"], translator
        )
        for feature in features
    )
    values = list(dict.fromkeys(formatted))[:_LISTED_FEATURE_COUNT]
    if not values:
        return ""
    return translator.translate(
        "report.verdict.top_features",
        values=translator.join_items(values),
        label=format_name(label),
    )


def _has_punctuation(feature: TopFeatureSummary) -> bool:
    return feature["kind"] == "text" and not feature["value"].replace(" ", "").isalnum()


def _count_evaluated_rows(summary: ReportSummary) -> int:
    return int(summary["metrics"]["rows"] // summary["evaluation"].get("repeats", 1))


def _iterate_warnings(
    summary: ReportSummary, diagnostics: list[ReportDiagnostic], translator: Translator
) -> Iterator[str]:
    max_duplicate_count = _MAX_DUPLICATE_FRACTION * summary["data"]["rows"]
    for entry in diagnostics:
        diagnostic = entry.diagnostic
        duplicate_count = diagnostic.details["count"] if diagnostic.code == "repeated_rows" else 0
        if diagnostic.code in _WARNING_CODES or duplicate_count > max_duplicate_count:
            yield entry.message.translate(translator.language)
    row_count = _count_evaluated_rows(summary)
    if row_count < _MIN_RELIABLE_ROW_COUNT:
        yield translator.translate(
            "report.verdict.few_rows", row_count=row_count, points=100 / row_count
        )
    elif get_calibration_lower_bound(summary) > _MAX_CALIBRATION_ERROR:
        error = summary["assumptions"]["calibration"]["error"]
        yield translator.translate("report.verdict.miscalibrated", points=100 * error)
