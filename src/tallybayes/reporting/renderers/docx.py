"""Rendering the document as a Word file with native headings, tables and equations.

python-docx has no API for equations, fields, shading or borders, so these are written as XML.
"""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT, WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Inches, Pt, RGBColor

from tallybayes.reporting.document import (
    BulletList,
    Formula,
    Heading,
    Inline,
    Paragraph,
    ReportDocument,
    ReportFigure,
    ReportTable,
)
from tallybayes.reporting.renderers.equations import render_omml
from tallybayes.reporting.renderers.layout import (
    FIGURE_SCALE,
    compute_column_widths,
    fits_on_one_page,
    make_header_breakable,
    sanitize_text,
)


class _ParagraphStyle(NamedTuple):
    """A Word style. Lengths are in points."""

    name: str
    font_size: float
    space_before: float
    space_after: float
    east_asian_font: str


_STYLES = (
    _ParagraphStyle("Normal", 10.5, 0, 6, "SimSun"),
    _ParagraphStyle("Title", 20, 0, 6, "SimHei"),
    _ParagraphStyle("Heading 1", 15, 16, 6, "SimHei"),
    _ParagraphStyle("Heading 2", 12, 10, 4, "SimHei"),
    _ParagraphStyle("Caption", 9, 6, 6, "SimSun"),
    _ParagraphStyle("Cell", 9, 1.5, 1.5, "SimSun"),
)
_BACKGROUND_COLORS = {"verdict": "F1F6FA", "warning": "FDF7E8"}
_TEXT_WIDTH = Cm(16)
_MARGIN = Cm(2.5)
_MAX_FIGURE_HEIGHT = Cm(21)
_LINE_LENGTH = 100  # characters of a table row
_MAX_TITLE_LENGTH = 255  # the limit of a core property
_MIN_ROWS_BEFORE_PAGE_BREAK = 3
# In eighths of a point.
_THICK_RULE = 12
_THIN_RULE = 6


def render_docx(document: ReportDocument) -> bytes:
    """Return the content of the .docx file."""
    title = sanitize_text(document.title)
    word_file = _create_word_file(title)
    word_file.add_heading(title, 0)
    word_file.add_paragraph(sanitize_text(document.subtitle))
    for label, block in document.iterate_labeled_blocks():
        match block:
            case Heading():
                word_file.add_heading(f"{label}  {sanitize_text(block.text)}".strip(), block.level)
            case Paragraph():
                _add_paragraph(word_file, block)
            case BulletList():
                for item in block.items:
                    word_file.add_paragraph(sanitize_text(item), "List Bullet")
            case Formula():
                _add_equation(word_file, block, label)
            case ReportTable():
                _add_table(word_file, block, label)
            case ReportFigure():
                _add_figure(word_file, block, label)
    buffer = io.BytesIO()
    word_file.save(buffer)
    return buffer.getvalue()


def _create_element(tag: str, attributes: str = "", content: str = "") -> Any:
    return parse_xml(f"<{tag} {nsdecls('w', 'm')} {attributes}>{content}</{tag}>")


def _create_word_file(title: str) -> Any:
    """Return an empty A4 document with page numbers and the styles of `_STYLES`."""
    word_file: Any = docx.Document()
    properties = word_file.core_properties
    properties.title = title[:_MAX_TITLE_LENGTH]
    properties.author = ""
    properties.comments = ""

    section = word_file.sections[0]
    section.page_width = Cm(21)
    section.page_height = Cm(29.7)
    section.left_margin = section.right_margin = _MARGIN
    section.top_margin = section.bottom_margin = _MARGIN
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(_create_element("w:fldSimple", 'w:instr="PAGE"', "<w:r><w:t>1</w:t></w:r>"))

    styles = word_file.styles
    styles.add_style("Cell", WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for spec in _STYLES:
        style = styles[spec.name]
        style.font.size = Pt(spec.font_size)
        style.font.color.rgb = RGBColor(0, 0, 0)
        style.paragraph_format.space_before = Pt(spec.space_before)
        style.paragraph_format.space_after = Pt(spec.space_after)
        fonts = _create_element(
            "w:rFonts",
            'w:ascii="Times New Roman" w:hAnsi="Times New Roman" '
            f'w:eastAsia="{spec.east_asian_font}"',
        )
        run_properties = style.element.get_or_add_rPr()
        run_properties.replace(run_properties.get_or_add_rFonts(), fonts)
    styles["Normal"].element.rPr.append(_create_element("w:lang", 'w:eastAsia="zh-CN"'))
    styles["Caption"].font.bold = False
    styles["Cell"].paragraph_format.line_spacing = 1
    return word_file


def _add_runs(paragraph: Any, parts: Sequence[Inline], bold: bool = False) -> None:
    for part in parts:
        if isinstance(part, Formula):
            paragraph._p.append(_create_element("m:oMath", content=render_omml(part)))
        else:
            paragraph.add_run(sanitize_text(part)).bold = bold or None  # None inherits the style's


def _add_paragraph(word_file: Any, block: Paragraph) -> None:
    paragraph = word_file.add_paragraph()
    if color := _BACKGROUND_COLORS.get(block.role):
        shading = _create_element("w:shd", f'w:val="clear" w:fill="{color}"')
        paragraph._p.get_or_add_pPr().append(shading)
    elif block.role == "aside":
        paragraph.style = "Caption"
    _add_runs(paragraph, block.parts)


def _add_equation(word_file: Any, formula: Formula, label: str) -> None:
    """Add a borderless table: in one paragraph with its label, Word sets an equation inline."""
    word_file.paragraphs[-1].paragraph_format.keep_with_next = True
    equation_cell, label_cell = _add_empty_table(word_file, 1, [0.9, 0.1]).rows[0].cells
    equation = _create_element("m:oMathPara", content=f"<m:oMath>{render_omml(formula)}</m:oMath>")
    equation_cell.paragraphs[0]._p.append(equation)
    label_cell.text = label
    label_cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER
    label_cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT


def _add_empty_table(word_file: Any, row_count: int, width_fractions: list[float]) -> Any:
    table = word_file.add_table(0, len(width_fractions))
    table.alignment = WD_TABLE_ALIGNMENT.CENTER
    table.autofit = False
    for column, fraction in zip(table.columns, width_fractions, strict=True):
        column.width = int(fraction * _TEXT_WIDTH)
    for _ in range(row_count):
        table.add_row()._tr.get_or_add_trPr().append(_create_element("w:cantSplit"))
    return table


def _add_table(word_file: Any, block: ReportTable, label: str) -> None:
    """Add a table with three horizontal rules, the convention of journals."""
    _add_caption(word_file, label, block.caption).paragraph_format.keep_with_next = True
    rows = [make_header_breakable(block), *block.rows]
    table = _add_empty_table(word_file, len(rows), compute_column_widths(block, _LINE_LENGTH))
    table.rows[0]._tr.trPr.append(_create_element("w:tblHeader"))
    # Setting a style by name would search all styles for each cell.
    style_id = word_file.styles["Cell"].style_id
    unsplit_row_count = len(block.rows) if fits_on_one_page(block) else _MIN_ROWS_BEFORE_PAGE_BREAK

    for row_index, (row, values) in enumerate(zip(table.rows, rows, strict=True)):
        is_header = row_index == 0
        borders = _format_borders(is_header, is_last=row_index == len(rows) - 1)
        for column_index, (cell, value) in enumerate(zip(row.cells, values, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style_id
            if column_index >= block.text_column_count:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if row_index < unsplit_row_count:
                paragraph.paragraph_format.keep_with_next = True
            _add_runs(paragraph, [value], bold=is_header)
            if borders:
                cell._tc.get_or_add_tcPr().append(_create_element("w:tcBorders", content=borders))
    word_file.add_paragraph()._p.style = style_id


def _format_borders(is_header: bool, is_last: bool) -> str:
    rule_widths = {"top": _THICK_RULE, "bottom": _THIN_RULE} if is_header else {}
    if is_last:
        rule_widths["bottom"] = _THICK_RULE
    return "".join(
        f'<w:{side} w:val="single" w:sz="{width}"/>' for side, width in rule_widths.items()
    )


def _add_caption(word_file: Any, label: str, text: str) -> Any:
    caption = word_file.add_paragraph(style="Caption")
    caption.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add_runs(caption, [f"{label}  "], bold=True)
    _add_runs(caption, [text])
    return caption


def _add_figure(word_file: Any, figure: ReportFigure, label: str) -> None:
    paragraph = word_file.add_paragraph()
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.paragraph_format.keep_with_next = True
    width = min(_TEXT_WIDTH, Inches(FIGURE_SCALE * figure.width_inches))
    shape = paragraph.add_run().add_picture(io.BytesIO(figure.png), width)
    height_ratio = shape.height / _MAX_FIGURE_HEIGHT
    if height_ratio > 1:
        shape.width = int(shape.width / height_ratio)
        shape.height = int(shape.height / height_ratio)
    _add_caption(word_file, f"{label}  {figure.caption_prefix}".strip(), figure.caption)
