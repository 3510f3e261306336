"""Rendering results as terminal tables, notebook HTML and JSON-compatible values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import NamedTuple, cast

from tallybayes.utils.text import align_columns, escape_control_characters

# A float after `replace_non_finite`.
type JsonFloat = float | str | None

_MAX_EXP_ARGUMENT = 700  # math.exp overflows near 709


class DisplayTable(NamedTuple):
    """A small table of strings for a terminal or a notebook."""

    title: str
    rows: Sequence[Sequence[str]]  # the first is the header
    alignments: str = "<>"  # "<" or ">" per column; the last applies to further columns
    footnotes: Sequence[str] = ()
    row_colors: Sequence[str] = ()  # CSS backgrounds of the rows below the header

    def to_text(self) -> str:
        """Return the table as aligned text without control characters."""
        sections = [
            escape_control_characters(self.title),
            align_columns(self.rows, self.alignments),
            *map(escape_control_characters, self.footnotes),
        ]
        return "\n".join(filter(None, sections))

    def to_html(self, preamble: str = "") -> str:
        """Return the table as HTML, with the markup `preamble` between title and table."""
        rows = "".join(map(self._render_html_row, range(len(self.rows))))
        footnotes = "".join(f"<p>{escape_html(footnote)}</p>" for footnote in self.footnotes)
        # The CSS classes stop MathJax from parsing dollar signs as formulas.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="margin-bottom:1.2em">'
            f"<p><b>{escape_html(self.title)}</b></p>{preamble}"
            f'<table style="border-collapse:collapse">{rows}</table>{footnotes}</div>'
        )

    def _render_html_row(self, row_index: int) -> str:
        row = self.rows[row_index]
        tag = "td" if row_index else "th"
        color = self.row_colors[row_index - 1] if 0 < row_index <= len(self.row_colors) else "none"
        alignments = self.alignments.ljust(len(row), self.alignments[-1])
        cells = []
        for cell, alignment in zip(row, alignments, strict=False):
            style = f"padding:1px 10px;text-align:{'left' if alignment == '<' else 'right'}"
            cells.append(f'<{tag} style="{style}">{escape_html(cell)}</{tag}>')
        return f'<tr style="background:{color}">{"".join(cells)}</tr>'


class TableDisplayMixin(ABC):
    """Derives the text and HTML representations of a result from its `DisplayTable`."""

    @abstractmethod
    def to_display_table(self) -> DisplayTable:
        """Return the table that represents this result."""

    def __repr__(self) -> str:
        return self.to_display_table().to_text()

    def _repr_html_(self) -> str:
        return self.to_display_table().to_html()


def escape_html(value: object) -> str:
    """Return `value` as HTML text, without control characters or lone surrogates."""
    return escape(escape_control_characters(value).encode(errors="replace").decode())


def format_exp(log_value: float) -> str:
    """Format `exp(log_value)` with four significant digits, even outside the range of a float.

    >>> format_exp(math.log(0.0594)), format_exp(-1000), format_exp(-math.inf)
    ('0.0594', '5.076e-435', '0')
    >>> format_exp(-400 * math.log(10) - 1e-9)
    '1e-400'
    """
    if abs(log_value) < _MAX_EXP_ARGUMENT or not math.isfinite(log_value):
        return f"{math.exp(log_value):.4g}"
    exponent, log_mantissa = divmod(log_value / math.log(10), 1)
    mantissa, carry = f"{10**log_mantissa:.3e}".split("e")  # 9.9999 rounds to 1.000e+01
    return f"{float(mantissa):g}e{exponent + int(carry):+.0f}"


def replace_non_finite[T](record: T) -> T:
    """Return a copy of `record` that strict JSON can represent. Nested tuples become lists.

    >>> replace_non_finite({"log_odds": [1.5, -math.inf, math.nan]})
    {'log_odds': [1.5, '-Infinity', None]}
    """
    result: object = record
    if isinstance(record, dict):
        result = {key: replace_non_finite(value) for key, value in record.items()}
    elif isinstance(record, list | tuple):
        result = [replace_non_finite(value) for value in record]
    elif isinstance(record, float) and math.isnan(record):
        result = None
    elif isinstance(record, float) and math.isinf(record):
        result = "Infinity" if record > 0 else "-Infinity"
    return cast(T, result)
