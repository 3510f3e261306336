"""Text sanitizing and table layout that several renderers share."""

import re

from rich.cells import cell_len

from tallybayes.reporting.document import Formula, Inline, ReportTable
from tallybayes.utils.text import escape_control_characters

# Where a long identifier, such as talk.religion.misc, may wrap.
BREAK_OPPORTUNITY = re.compile(r"(?<=\w\w[._/])(?=[^\W\d]\w\w)")
# Of the size at which a figure was drawn, on paper.
FIGURE_SCALE = 0.75

# Code points that XML forbids, bidirectional overrides, and line and paragraph separators.
_UNSAFE_CHARACTER = re.compile("[\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_MAX_HEADER_WIDTH = 14
_COLUMN_PADDING = 3
_MAX_UNSPLIT_ROW_COUNT = 15


def sanitize_text(text: str) -> str:
    r"""Replace control characters and unsafe code points with visible escapes.

    >>> print(sanitize_text("a\x00b\udc80"))
    a\x00b[DC80]
    """
    escaped = escape_control_characters(text)
    return _UNSAFE_CHARACTER.sub(lambda match: f"[{ord(match[0]):X}]", escaped)


def fits_on_one_page(table: ReportTable) -> bool:
    """Return whether `table` is short enough to forbid page breaks within it."""
    return len(table.rows) <= _MAX_UNSPLIT_ROW_COUNT


def make_header_breakable(table: ReportTable) -> list[str]:
    """Return the header, with zero-width spaces in the titles that exceed their column."""
    return [
        BREAK_OPPORTUNITY.sub("\u200b", title) if cell_len(title) > _MAX_HEADER_WIDTH else title
        for title in table.header
    ]


def compute_column_widths(table: ReportTable, line_length: int) -> list[float]:
    """Return each column's fraction of a line of `line_length` characters.

    The widest columns are narrowed first. A column of sentences may be twice as wide as the others.
    """
    natural_widths = []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        title_width = min(_estimate_width(title), _MAX_HEADER_WIDTH)
        natural_widths.append(_COLUMN_PADDING + max(title_width, *map(_estimate_width, cells)))
    for max_width in range(line_length, 0, -1):
        widths = [
            min(width, 2 * max_width if width > line_length / 2 else max_width)
            for width in natural_widths
        ]
        if sum(widths) <= line_length:
            break
    return [width / line_length for width in widths]


def _estimate_width(cell: Inline) -> int:
    if isinstance(cell, Formula):
        return len(re.sub(r"\\\w+|[{}_^]", "", cell.latex)) + 4
    uppercase_count = sum(map(str.isupper, cell))
    return cell_len(cell) + 1 + uppercase_count // 2
