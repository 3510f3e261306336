"""Rendering the document as XeLaTeX source."""

import re
import unicodedata

from tallybayes.reporting.document import (
    BulletList,
    DocumentBlock,
    Formula,
    Heading,
    Inline,
    Paragraph,
    ReportDocument,
    ReportFigure,
    ReportTable,
)
from tallybayes.reporting.output_files import FALLBACK_FONT_FILE, LATEX_FILE, get_figure_file
from tallybayes.reporting.renderers.fonts import create_font_subset, has_glyph, is_wide_character
from tallybayes.reporting.renderers.layout import (
    BREAK_OPPORTUNITY,
    FIGURE_SCALE,
    compute_column_widths,
    fits_on_one_page,
    sanitize_text,
)

_LINE_LENGTH = 92  # characters of a table row
_TEXT_WIDTH_INCHES = 6.3
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After \item or \\, these would be parsed as an optional argument or a starred form.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "α": r"$\alpha$",
    "～": r"$\sim$",  # TeX's Chinese fonts set it as high as an accent
    "→": r"$\to$",
}
_LATIN_MODERN_CHARACTER = re.compile(
    "[ -~\xa1-\xac\xae-\xb1\xb4-\xb8\xba-\u0107\u010c-\u011b–—‘’“”…€−]"
)
_CHINESE_PUNCTUATION = "，。、；：？！（）《》【】"
_LONG_WORD = re.compile(r"[^ ._/\u2e80-\uffff-]{18,}")
_LONG_WORD_BREAK_INTERVAL = 4
_LIGATURE_START = re.compile(r"([-,<>])(?=\1)")
_PREAMBLE = r"""% Compile in this directory with: xelatex report.tex
\documentclass[a4paper,11pt]{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{amsmath,array,booktabs,fontspec,graphicx,longtable}
\usepackage[font=small,labelfont=bf,labelsep=quad]{caption}
\setlength{\emergencystretch}{4em}
\setlength{\tabcolsep}{4pt}
\setlength{\LTcapwidth}{\textwidth}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{\dimexpr#1\textwidth-2\tabcolsep}}
\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{\dimexpr#1\textwidth-2\tabcolsep}}"""
# In an English document, dashes and quotation marks stay in the Latin font.
_LATIN_PUNCTUATION = (
    r'\xeCJKDeclareCharClass{Default}{"B7,"2013,"2014,"2018,"2019,"201C,"201D,"2026}'
)


def render_latex(document: ReportDocument) -> dict[str, bytes]:
    """Return the source file and, if it needs one, the fallback font, by relative path."""
    writer = _LatexWriter()
    title = writer.render_inline(document.title)
    subtitle = writer.render_inline(document.subtitle)
    body = "\n\n".join(map(writer.render_block, document.blocks))
    # An equation continues the paragraph that introduces it.
    body = body.replace("\n\n\\begin{equation}", "\n\\begin{equation}")
    has_wide_characters = any(map(is_wide_character, set(title + subtitle + body)))

    lines = [_PREAMBLE]
    if document.translator.language == "zh":
        lines.append(r"\usepackage[heading=true]{ctex}")
    elif has_wide_characters:
        lines += [r"\usepackage[scheme=plain]{ctex}", _LATIN_PUNCTUATION]
    if writer.fallback_glyphs:
        lines += _declare_fallback_font(uses_xecjk=has_wide_characters)
    lines += [rf"\title{{{title}}}", r"\author{}", rf"\date{{\normalsize {subtitle}}}"]
    lines += [r"\begin{document}", r"\maketitle", "", body, "", r"\end{document}", ""]

    files = {LATEX_FILE: "\n".join(lines).encode()}
    if writer.fallback_glyphs:
        files[FALLBACK_FONT_FILE] = create_font_subset(writer.fallback_glyphs | {" "})
    return files


def _declare_fallback_font(uses_xecjk: bool) -> list[str]:
    directory, file_name = FALLBACK_FONT_FILE.split("/")
    select_font = (r"\makexeCJKinactive" if uses_xecjk else "") + r"\fallbackfont"
    return [
        rf"\newfontfamily\fallbackfont{{{file_name}}}[Path=./{directory}/]",
        rf"\DeclareRobustCommand{{\fallback}}[1]{{{{{select_font}#1}}\hspace{{0pt}}}}",
    ]


class _LatexWriter:
    """Renders blocks, and collects in `fallback_glyphs` the characters that TeX's fonts lack."""

    def __init__(self) -> None:
        self.fallback_glyphs: set[str] = set()

    def render_inline(self, part: Inline) -> str:
        """Return an inline formula, or escaped text with break opportunities in long words."""
        if isinstance(part, Formula):
            return f"${part.latex}$"
        text = unicodedata.normalize("NFC", sanitize_text(part))
        break_offsets = {match.start() for match in BREAK_OPPORTUNITY.finditer(text)}
        for match in _LONG_WORD.finditer(text):
            break_offsets.update(range(match.start(), match.end(), _LONG_WORD_BREAK_INTERVAL))
        escaped = "".join(
            (r"\hspace{0pt}" if offset in break_offsets else "") + self._escape_character(character)
            for offset, character in enumerate(text)
        )
        return _LIGATURE_START.sub(r"\1\\kern0pt ", escaped)

    def render_block(self, block: DocumentBlock) -> str:
        """Return the source of `block`."""
        match block:
            case Heading():
                return rf"\{block.block_type}{{{self.render_inline(block.text)}}}"
            case Paragraph():
                return self._render_paragraph(block)
            case BulletList():
                items = [rf"\item {self.render_inline(item)}" for item in block.items]
                return _format_environment("itemize", *items)
            case Formula():
                return _format_environment("equation", block.latex)
            case ReportTable():
                return self._render_table(block)
            case ReportFigure():
                return self._render_figure(block)

    def _escape_character(self, character: str) -> str:
        if character in _ESCAPES:
            return _ESCAPES[character]
        if _LATIN_MODERN_CHARACTER.match(character) or _is_in_ctex_fonts(character):
            return character
        if character.isspace():
            return " "
        if character.isprintable() and has_glyph(character):
            self.fallback_glyphs.add(character)
            return rf"\fallback{{{character}}}"
        return f"{{[}}{ord(character):X}{{]}}"

    def _render_paragraph(self, paragraph: Paragraph) -> str:
        text = "".join(map(self.render_inline, paragraph.parts))
        match paragraph.role:
            case "verdict":
                return rf"\noindent {text}\par\medskip"
            case "warning":
                return rf"\noindent\textbf{{{text}}}\par\medskip"
            case "aside":
                return rf"{{\small {text}\par}}"
            case "body":
                return text

    def _render_table(self, table: ReportTable) -> str:
        column_specs = ""
        for column_index, fraction in enumerate(compute_column_widths(table, _LINE_LENGTH)):
            alignment = "L" if column_index < table.text_column_count else "R"
            # Rounding down keeps the sum of the widths within the line.
            column_specs += f"{alignment}{{{fraction - 0.0005:.3f}}}"
        header, *rows = (
            " & ".join(map(self.render_inline, row)) + r" \\" for row in [table.header, *table.rows]
        )
        if fits_on_one_page(table):  # a starred line break forbids a page break
            rows[:-1] = [row + "*" for row in rows[:-1]]
        ruled_header = rf"\toprule {header} \midrule"
        environment = _format_environment(
            "longtable",
            f"{{{column_specs}}}",
            rf"\caption{{{self.render_inline(table.caption)}}} \\ {ruled_header} \endfirsthead",
            rf"{ruled_header} \endhead",
            r"\bottomrule \endfoot",
            *rows,
        )
        return rf"{{\small{environment}}}"

    def _render_figure(self, figure: ReportFigure) -> str:
        width = min(1.0, figure.width_inches * FIGURE_SCALE / _TEXT_WIDTH_INCHES)
        size = rf"width={width:.2f}\textwidth,height=0.75\textheight,keepaspectratio"
        prefix = self.render_inline(figure.caption_prefix)
        caption = rf"\textbf{{{prefix}}} {self.render_inline(figure.caption)}"
        # It is not a float, so that it stays in its section.
        environment = _format_environment(
            "minipage",
            r"{\textwidth}\centering",
            rf"\includegraphics[{size}]{{{get_figure_file(figure.name, 'pdf')}}}",
            rf"\captionof{{figure}}{{{caption}}}",
        )
        return rf"\medskip\noindent{environment}\par\medskip"


def _is_in_ctex_fonts(character: str) -> bool:
    """Return whether all Chinese TeX fonts have `character`, which GB 2312 guarantees."""
    if "\u4e00" <= character <= "\u9fff":
        return bool(character.encode("gb2312", "ignore"))
    return character in _CHINESE_PUNCTUATION


def _format_environment(name: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{name}}}", *lines, rf"\end{{{name}}}"])
