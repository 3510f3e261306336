"""The Data section: parsing options, classes, columns and diagnostics."""

from collections.abc import Iterator, Mapping
from typing import Any

from tallybayes.i18n import Translator
from tallybayes.likelihoods.registry import COLUMN_KINDS
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import BulletList, DocumentBlock, Heading, Paragraph, ReportTable
from tallybayes.reporting.sections.formatting import (
    MAX_LISTED_CLASS_COUNT,
    build_truncation_notice,
    format_file_name,
    format_name,
    format_score,
    select_largest_classes,
    translate_header,
)
from tallybayes.reporting.summary import ReportSummary

_MAX_COLUMN_COUNT = 60
_MAX_DIAGNOSTIC_COUNT = 40
_READ_OPTION_NAMES = ("format", "encoding", "separator", "sheet", "header_row")
_WHITESPACE_NAMES = {"\t": "Tab", " ": "Space"}


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield the blocks of the Data section."""
    summary = content.summary
    data = summary["data"]
    yield Paragraph(
        translator.translate(
            "report.data.overview",
            file=format_file_name(data["source"]),
            options=_format_read_options(data["reading"], translator),
            target=format_name(data["target"]),
            row_count=data["rows"],
            column_count=len(data["columns"]),
            class_count=len(data["class_rows"]),
        )
    )
    yield from _build_class_table(summary, translator)
    yield from _build_column_table(summary, translator)

    yield Heading(translator.translate("report.data.checks"))
    texts = [entry.message.translate(translator.language) for entry in content.diagnostics]
    texts = list(dict.fromkeys(texts))
    if texts:
        yield BulletList(texts[:_MAX_DIAGNOSTIC_COUNT])
        yield from build_truncation_notice(_MAX_DIAGNOSTIC_COUNT, len(texts), translator)
    else:
        yield Paragraph(translator.translate("report.data.no_diagnostics"))


def _format_read_options(description: Mapping[str, Any], translator: Translator) -> str:
    options = [
        translator.translate(f"report.data.{name}", value=_WHITESPACE_NAMES.get(value, value))
        for name in _READ_OPTION_NAMES
        if (value := description.get(name))
    ]
    return translator.translate("report.data.option_separator").join(options)


def _build_class_table(summary: ReportSummary, translator: Translator) -> Iterator[DocumentBlock]:
    classes = summary["metrics"]["classes"]
    priors = list(summary["metrics"]["priors"].values())
    row_counts = summary["data"]["class_rows"]
    rows = [
        [
            format_name(classes[class_index]),
            f"{row_counts[class_index]:,}",
            f"{row_counts[class_index] / summary['data']['rows']:.1%}",
            format_score(priors[class_index]),
        ]
        for class_index in select_largest_classes(summary, MAX_LISTED_CLASS_COUNT)
    ]
    header = translate_header("report.header.classes", translator)
    yield ReportTable(translator.translate("report.data.classes"), header, rows)
    yield from build_truncation_notice(len(rows), len(classes), translator)


def _build_column_table(summary: ReportSummary, translator: Translator) -> Iterator[DocumentBlock]:
    columns = summary["data"]["columns"]
    is_auto = summary["model"]["estimator"] == "AutoNB"
    rows = []
    for column in columns[:_MAX_COLUMN_COUNT]:
        kind = column["kind"]
        if is_auto and kind in COLUMN_KINDS and COLUMN_KINDS[kind].is_continuous:
            kind = "number"  # AutoNB bins each continuous column, whatever its kind
        kind_name = translator.translate(f"report.kind.{kind}")
        rows.append([format_name(column["name"]), kind_name, f"{column['missing']:,}"])
    header = translate_header("report.header.columns", translator)
    yield ReportTable(
        translator.translate("report.data.columns"), header, rows, text_column_count=2
    )
    yield from build_truncation_notice(len(rows), len(columns), translator)
