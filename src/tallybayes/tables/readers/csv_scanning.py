"""Vectorized scans over the bytes of delimited text."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

# Most files are read without NumPy.
lazy import numpy as np
lazy from numpy.typing import NDArray

from tallybayes.tables.readers.content import FileContent

_BLOCK_BYTES = 2**17  # fits in the CPU cache
_QUOTE = ord('"')
_CARRIAGE_RETURN = ord("\r")
_LINE_FEED = ord("\n")


def _iter_blocks(
    data: NDArray[np.uint8], overlap: int = 0
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    for offset in range(0, len(data), _BLOCK_BYTES):
        yield offset, data[offset : offset + _BLOCK_BYTES + overlap]


def count_bytes(content: FileContent | bytearray, character: str, start: int, stop: int) -> int:
    """Count an ASCII character in `content[start:stop]`, ten times faster than `bytes.count`."""
    blocks = _iter_blocks(np.frombuffer(content, np.uint8)[start:stop])
    return sum(int(np.count_nonzero(block == ord(character))) for _, block in blocks)


def has_standard_quoting(content: FileContent, separator: str) -> bool:
    r"""Return whether quotes and line endings are standard CSV. Polars can misread others.

    >>> [has_standard_quoting(line, ",") for line in (b'"5"" nail",b\r\n', b'5" nail,b', b"a\rb")]
    [True, False, False]
    """
    has_returns = content.find(b"\r") >= 0
    if not has_returns and content.find(b'"') < 0:
        return True
    data = np.frombuffer(content, np.uint8)
    if content[: len(BOM_UTF8)] == BOM_UTF8:
        data = data[len(BOM_UTF8) :]
    is_delimiter = np.zeros(256, bool)
    is_delimiter[[ord(separator), _QUOTE, _CARRIAGE_RETURN, _LINE_FEED]] = True
    is_tsv = separator == "\t"
    quote_parity = 0  # 1 if the block starts inside a quoted cell
    for offset, block in _iter_blocks(data):
        quote_indices = (block == _QUOTE).nonzero()[0] + offset
        # A delimiter must precede an opening quote and follow a closing one. An escaped quote
        # closes the cell and reopens it. At the ends of the data, clipping selects the quote.
        neighbor_indices = quote_indices + 1
        neighbor_indices[quote_parity::2] -= 2
        if not is_delimiter.take(data.take(neighbor_indices, mode="clip")).all():
            return False
        if has_returns:
            return_indices = (block == _CARRIAGE_RETURN).nonzero()[0] + offset
            bare_returns = return_indices[data.take(return_indices + 1, mode="clip") != _LINE_FEED]
            if len(bare_returns) and (
                is_tsv or not _get_quoted_mask(bare_returns, quote_indices, quote_parity).all()
            ):
                return False
        # TSV writers rarely quote, so a multiline cell is probably two unrelated quotation marks.
        if is_tsv and (quote_parity or len(quote_indices)):
            line_ends = (block == _LINE_FEED).nonzero()[0] + offset
            if _get_quoted_mask(line_ends, quote_indices, quote_parity).any():
                return False
        quote_parity ^= len(quote_indices) & 1
    return not quote_parity


def _get_quoted_mask(
    indices: NDArray[np.intp], quote_indices: NDArray[np.intp], quote_parity: int
) -> NDArray[np.intp]:
    """Return 1 for each of `indices` that follows an odd number of quotes, and otherwise 0."""
    return (quote_indices.searchsorted(indices) + quote_parity) & 1


def has_only_literal_quotes(content: FileContent, separator: str) -> bool:
    r"""Return whether no quote opens a cell and the line endings are standard.

    >>> lines = (b'5" nail,a "b"', b'5","b"', b'5", "b"', b"a\rb")
    >>> [has_only_literal_quotes(line, ",") for line in lines]
    [True, False, False, False]
    """
    escaped = re.escape(separator.encode())
    opening_quote = rb'"(?:(?<![^%b\n]")|(?<=%b ")|(?<=\A%b"))' % (escaped, escaped, BOM_UTF8)
    return not re.search(opening_quote, content) and not re.search(rb"\r(?!\n)", content)


def may_have_leading_zeros(content: FileContent, separator: str) -> bool:
    r"""Return whether any cell may start with a zero and another digit, like 007.

    >>> cells = (b"07", b' "07', b"0.07", b"at 07")
    >>> [may_have_leading_zeros(b"a;b\n1;" + cell, ";") for cell in cells]
    [True, True, False, False]
    """
    data = np.frombuffer(content, np.uint8)
    cell_prefixes = list(f'{separator}\n\t" '.encode())
    for offset, block in _iter_blocks(data, overlap=2):
        # One comparison covers all of `cell_prefixes` except a separator above ",".
        is_candidate = block[:-2] <= ord(",")
        if separator > ",":
            is_candidate |= block[:-2] == ord(separator)
        is_candidate &= block[1:-1] == ord("0")
        is_candidate &= block[2:] - ord("0") < 10
        if is_candidate.any():
            prefix_indices = np.flatnonzero(is_candidate) + offset
            prefix_indices -= (data[prefix_indices] == ord(" ")) & (separator != " ")
            if np.isin(data[prefix_indices], cell_prefixes).any():
                return True
    return False
