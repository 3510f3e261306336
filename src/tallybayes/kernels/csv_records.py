"""Record boundaries in CSV text."""

import numpy as np

from tallybayes.kernels.jit import Array, kernel

_QUOTE = ord('"')
_NEWLINE = ord("\n")


@kernel
def find_records_end(text: Array, separator: int, max_count: int) -> tuple[int, int]:
    """Return the end offset and the count of the first complete records, at most `max_count`.

    `text` is uint8. A quote opens a quoted field only at the start of a field, or directly after
    a closing quote (an escaped quote).
    """
    end = n_records = 0
    is_quoted = False
    can_open_quote = True
    for position in range(len(text)):
        byte = text[np.uint64(position)]
        if byte == _QUOTE:
            was_quoted = is_quoted
            is_quoted = can_open_quote and not was_quoted
            can_open_quote = can_open_quote or was_quoted
        elif byte == _NEWLINE and not is_quoted:
            end = position + 1
            n_records += 1
            can_open_quote = True
            if n_records == max_count:
                break
        else:
            can_open_quote = byte == separator
    return end, n_records
