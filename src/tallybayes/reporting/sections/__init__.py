"""Composing the document. Each section's module has a function `build_blocks`."""

from tallybayes.i18n import Translator
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import DocumentBlock, Heading, Paragraph, ReportDocument
from tallybayes.reporting.sections import (
    assumptions,
    comparison,
    data,
    model,
    paper,
    results,
    verdict,
)
from tallybayes.reporting.sections.formatting import format_file_name, format_name

_SECTIONS = {
    "data": data.build_blocks,
    "model": model.build_blocks,
    "results": results.build_blocks,
    "comparison": comparison.build_blocks,
    "assumptions": assumptions.build_blocks,
    "paper": paper.build_blocks,
}


def build_document(content: ReportContent, translator: Translator) -> ReportDocument:
    """Return the verdict, followed by each non-empty section with its figures."""
    translate = translator.translate
    summary = content.summary
    blocks: list[DocumentBlock] = list(verdict.build_blocks(content, translator))
    for section, build_blocks in _SECTIONS.items():
        section_blocks = list(build_blocks(content, translator))
        if figures := [figure for figure in content.figures if figure.section == section]:
            section_blocks += [Heading(translate("report.figures_heading")), *figures]
        if section_blocks:
            blocks += [Heading(translate(f"report.{section}.title"), level=1), *section_blocks]
    blocks.append(Paragraph(translate("report.footer", version=summary["version"]), "aside"))

    data_summary = summary["data"]
    title = translate(
        "report.title",
        target=format_name(data_summary["target"]),
        file=format_file_name(data_summary["source"]),
    )
    subtitle = translate(
        "report.subtitle",
        model=summary["model"]["estimator"],
        row_count=data_summary["rows"],
        column_count=len(data_summary["columns"]),
        class_count=len(data_summary["class_rows"]),
    )
    return ReportDocument(title, subtitle, blocks, translator)
