"""Formatting users' text and tables for display."""

import os
import re
import shlex
from collections.abc import Sequence

lazy from rich.cells import cell_len

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def escape_control_characters(value: object) -> str:
    r"""Return `value` as one line of text that contains no terminal control sequence.

    >>> print(escape_control_characters("a\nb"))
    a\nb
    """
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], str(value))


def truncate_label(label: object, max_length: int) -> str:
    """Return `label` as at most `max_length` characters, with an ellipsis if it was cut.

    >>> truncate_label("income", 6), truncate_label("income", 5)
    ('income', 'inco…')
    """
    text = str(label)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def quote_shell_argument(text: str, os_name: str = os.name) -> str:
    """Quote `text` for a shell. Windows' cmd does not accept single quotes.

    >>> print(quote_shell_argument("n/k", "nt"), quote_shell_argument("no data", "nt"))
    n/k "no data"
    >>> print(quote_shell_argument("$1", "posix"))
    '$1'
    """
    quoted = shlex.quote(text)
    if os_name == "nt" and quoted != text:
        return '"' + text.replace('"', '""') + '"'
    return quoted


def align_columns(rows: Sequence[Sequence[object]], alignments: str) -> str:
    """Lay out `rows` as a text table, allowing for double-width characters.

    `alignments` has "<" or ">" for each column. Its last character applies to further columns.
    """
    padded_columns = []
    for column_index, column in enumerate(zip(*rows, strict=True)):
        cells = [escape_control_characters(cell) for cell in column]
        is_left_aligned = alignments[min(column_index, len(alignments) - 1)] == "<"
        column_width = max(map(cell_len, cells))
        padded_cells = []
        for cell in cells:
            padding = " " * (column_width - cell_len(cell))
            padded_cells.append(cell + padding if is_left_aligned else padding + cell)
        padded_columns.append(padded_cells)
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded_columns, strict=True))
