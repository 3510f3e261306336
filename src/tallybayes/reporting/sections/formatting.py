"""Formatting the numbers, names and phrases that several sections use."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from tallybayes.i18n import Translator
from tallybayes.reporting.document import Formula, Inline, Paragraph
from tallybayes.reporting.summary import REPORTED_MODEL, ReportSummary
from tallybayes.utils.text import truncate_label

UNDEFINED = "–"
SIGNIFICANCE_LEVEL = 0.05
MAX_LISTED_CLASS_COUNT = 100

_MAX_NAME_LENGTH = 60
_MIN_PRINTED_P_VALUE = 0.001
_BIN_RANGE_SEPARATOR = re.compile(r"(?<=\d) to (?=-?\d)")


def format_name(name: object) -> str:
    """Return a column name, label or category, truncated to a length that fits a table."""
    return truncate_label(name, _MAX_NAME_LENGTH)


def format_file_name(source: str) -> str:
    """Return the last component of the path `source`."""
    return format_name(PurePath(source).name or source)


def format_score(value: float | None) -> str:
    """Return a metric with four decimals, or a dash if it is undefined."""
    return UNDEFINED if value is None else f"{value:.4f}"


def format_p_value(p_value: float) -> str:
    """Return a p-value for a table cell.

    >>> format_p_value(0.0004), format_p_value(0.25)
    ('< 0.001', '0.250')
    """
    return f"< {_MIN_PRINTED_P_VALUE}" if p_value < _MIN_PRINTED_P_VALUE else f"{p_value:.3f}"


def format_p_relation(p_value: float) -> str:
    """Return a p-value for a sentence.

    >>> format_p_relation(0.0004), format_p_relation(0.25)
    ('p < 0.001', 'p = 0.250')
    """
    prefix = "p " if p_value < _MIN_PRINTED_P_VALUE else "p = "
    return prefix + format_p_value(p_value)


def format_probability(probability: float) -> str:
    """Return `probability` with four significant digits, but never as certainty.

    >>> format_probability(0.99997), format_probability(0.25), format_probability(1)
    ('>0.9999', '0.25', '>0.9999')
    """
    return ">0.9999" if probability > 0.9999 else f"{probability:.4g}"


def format_method(summary: ReportSummary, translator: Translator) -> str:
    """Return the evaluation method as a noun phrase."""
    translate = translator.translate
    method = summary["evaluation"]
    if method["method"] == "test file":
        return translate("report.method.test", file=format_file_name(method["source"]))
    if method["method"] == "holdout":
        text = translate("report.method.holdout", fraction=method["share"])
    elif method["folds"] == summary["data"]["rows"]:
        text = translate("report.method.loo")
    elif "repeats" in method:
        text = translate(
            "report.method.repeated", repeats=method["repeats"], fold_count=method["folds"]
        )
    else:
        text = translate("report.method.folds", fold_count=method["folds"])
    if "group" in method:
        return translate("report.method.grouped", method=text, group=format_name(method["group"]))
    return text


def format_model_name(summary: ReportSummary, name: str, translator: Translator) -> str:
    """Return the display name of the compared model `name`."""
    reported_name = summary["model"]["estimator"]
    if name == REPORTED_MODEL:
        return reported_name
    display_name = translator.translate(f"report.name.{name}")
    if display_name == reported_name:
        return translator.translate("report.name.default", model=display_name)
    return display_name


def format_feature(column: str, value: str, kind: str, translator: Translator) -> str:
    """Return a top feature: a quoted term or column name, or a condition on a column."""
    if kind == "text" or not value:
        return f"“{format_name(value or column)}”"
    return format_condition(column, value, kind, translator)


def format_condition(column: str, value: str, kind: str, translator: Translator) -> str:
    """Return "column = value". Generated values are translated, and the user's categories are not.

    >>> format_condition("age", "20 to 30", "mdl", Translator("zh"))
    'age = 20～30'
    >>> format_condition("age", "20 to 30", "categorical", Translator("zh"))
    'age = 20 to 30'
    >>> format_condition("age", "> 60", "mdl", Translator("en"))
    'age > 60'
    """
    is_generated = kind != "categorical" or value == "missing"  # AutoNB's category for null
    if is_generated:
        if value.startswith(("≤ ", "> ")):
            return f"{format_name(column)} {value}"
        value = _BIN_RANGE_SEPARATOR.sub(translator.translate("report.range_separator"), value)
        value = translate_label("report.value", value, translator)
    return f"{format_name(column)} = {format_name(value)}"


def translate_label(key_prefix: str, label: str, translator: Translator) -> str:
    """Translate a fixed label of an explanation, such as "class offset". Others are unchanged."""
    key = f"{key_prefix}.{label.replace(' ', '_')}"
    return translator.translate(key) if translator.has_key(key) else label


def translate_header(key: str, translator: Translator) -> list[str]:
    """Return the column titles of a table."""
    return translator.translate(key).split("|")


def translate_with_formulas(key: str, translator: Translator) -> list[Inline]:
    """Return a sentence in which the text between dollar signs is parsed as formulas."""
    parts = translator.get_template(key).split("$")
    return [Formula(part) if index % 2 else part for index, part in enumerate(parts)]


def build_truncation_notice(
    listed_count: int, total_count: int, translator: Translator
) -> Iterator[Paragraph]:
    """Yield a footnote if a table or list has fewer than `total_count` items."""
    if listed_count < total_count:
        text = translator.translate(
            "report.truncated", listed_count=listed_count, total_count=total_count
        )
        yield Paragraph(text, "aside")


def select_largest_classes(summary: ReportSummary, max_count: int) -> list[int]:
    """Return the ascending indices of the `max_count` classes with the most training rows."""
    row_counts = summary["data"]["class_rows"]
    by_size = sorted(range(len(row_counts)), key=lambda class_index: -row_counts[class_index])
    return sorted(by_size[:max_count])


def get_accuracy(summary: ReportSummary) -> tuple[float, float, float]:
    """Return the accuracy and the bounds of its interval, which a report always defines."""
    metrics = summary["metrics"]
    accuracy = metrics["accuracy"]
    interval = metrics["intervals"]["accuracy"]
    assert accuracy is not None and interval is not None
    return accuracy, interval[0], interval[1]


def get_calibration_lower_bound(summary: ReportSummary) -> float:
    """Return the lower confidence bound of the calibration error, or 0 if it is undefined."""
    interval = summary["metrics"]["intervals"]["calibration_error"]
    return interval[0] if interval else 0.0
