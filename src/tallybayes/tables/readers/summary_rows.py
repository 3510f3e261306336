"""Finding the rows that hold totals or means of the other rows."""

import math
import re
from collections.abc import Sequence

import polars as pl

from tallybayes.tables.parsing.numbers import is_number_like

_SUMMARY_WORD = (
    r"(?i)\b(?:(?:sub)?totals?|sum|summe|gesamt|average|mean)\b"
    r"|[合总小共總]\s*[计計]|汇总|总和|平均|均值"
)
_SUMMARY_PATTERN = re.compile(_SUMMARY_WORD)
_MEAN_PATTERN = re.compile(r"(?i)average|mean|平均|均值")
_TOTAL_CAPTIONS = frozenset({"total", "totals", "grand total", "合计", "总计"})
_MAX_CAPTION_LENGTH = 40
_TAIL_ROW_COUNT = 5
_MIN_UNCAPTIONED_ROW_COUNT = 5
_MIN_PARTIAL_ROW_COUNT = 100
_SUM_TOLERANCE = 1e-3  # an export rounds the addends


def is_summary_caption(cell: object) -> bool:
    """Return whether `cell` is a short string with a word such as "Total"."""
    if not isinstance(cell, str) or len(cell) > _MAX_CAPTION_LENGTH:
        return False
    return _SUMMARY_PATTERN.search(cell) is not None


def find_summary_rows(frame: pl.DataFrame) -> list[int]:
    """Return the indices of the total, subtotal and mean rows. Their numbers must confirm it.

    A table with summary rows has one at its start or end, so other tables are not scanned.

    >>> find_summary_rows(pl.DataFrame({"name": ["a", "b", "Total"], "size": [2, 3, 5]}))
    [2]
    >>> find_summary_rows(pl.DataFrame({"name": ["BP", "Eni", "Total"], "size": [2, 3, 4]}))
    []
    """
    if frame.height < 3 or frame.width < 2:
        return []
    outer_rows = [frame.row(0), *frame.tail(_TAIL_ROW_COUNT).rows()]
    caption_columns = {
        index for row in outer_rows for index, cell in enumerate(row) if is_summary_caption(cell)
    }
    row_indices = set()
    for column_index in caption_columns:
        row_indices.update(_find_captioned_rows(frame, frame.to_series(column_index)))
    if not row_indices and _has_uncaptioned_total(frame, outer_rows[0], outer_rows[-1]):
        return [frame.height - 1]
    return sorted(row_indices)


def ends_with_total_caption(frame: pl.DataFrame) -> bool:
    """Return whether the last row, and no other, has a cell that is exactly a word for "Total"."""
    if frame.height < 3 or frame.width < 2:
        return False
    return any(
        isinstance(cell, str)
        and cell.strip(" :：").lower() in _TOTAL_CAPTIONS
        and (frame.to_series(index) == cell).sum() == 1
        for index, cell in enumerate(frame.row(-1))
    )


def _find_captioned_rows(frame: pl.DataFrame, captions: pl.Series) -> list[int]:
    """Return the rows with a caption if all are summaries, or else those that end the table."""
    is_caption = captions.str.len_chars() <= _MAX_CAPTION_LENGTH
    is_caption = (is_caption & captions.str.contains(_SUMMARY_WORD)).fill_null(False)
    if _are_summary_rows(frame, captions, is_caption):
        return is_caption.arg_true().to_list()
    # Other captions are data, such as the title "Total Recall". One total confirms the footer.
    footer_start = frame.height
    while footer_start and is_caption[footer_start - 1]:
        footer_start -= 1
    footer_indices = list(range(footer_start, frame.height))
    if not footer_indices or captions[:footer_start].is_in(captions[footer_start:].to_list()).any():
        return []
    has_total = _has_sum(frame.row(footer_start), frame[:footer_start], may_be_partial=True)
    return footer_indices if has_total else []


def _are_summary_rows(frame: pl.DataFrame, captions: pl.Series, is_caption: pl.Series) -> bool:
    """Return whether each row of `is_caption` summarizes the group above it or all other rows."""
    row_indices: list[int] = is_caption.arg_true().to_list()
    last_caption_count = (captions == captions[row_indices[-1]]).sum()
    data = frame.filter(~is_caption)
    group = data.clear()
    group_start = 0
    for summary_count, row_index in enumerate(row_indices):
        group_stop = row_index - summary_count
        if group_stop > group_start:
            group = data[group_start:group_stop]
        group_start = group_stop
        row = frame.row(row_index)
        is_mean = _MEAN_PATTERN.search(captions[row_index]) is not None
        is_last = len(row_indices) == 1 and row_index == frame.height - 1
        # A caption that recurs between data rows is a subtotal or a category, not a grand total.
        follows_caption = row_index > 0 and is_caption[row_index - 1]
        may_be_grand_total = last_caption_count == 1 or follows_caption
        if is_mean:
            is_summary = _has_means(row, group) or _has_means(row, data)
        else:
            is_summary = (
                (may_be_grand_total and _has_sum(row, data, may_be_partial=is_last))
                or _has_sum(row, group)
                or (len(row_indices) > 1 and _repeats_single_row(row, group))
            )
        if not is_summary:
            return False
    return True


def _has_uncaptioned_total(
    frame: pl.DataFrame, first_row: Sequence[object], last_row: Sequence[object]
) -> bool:
    """Return whether the last row has only sums, and is blank where the first row has words."""
    if frame.height <= _MIN_UNCAPTIONED_ROW_COUNT or any(map(_is_word, last_row)):
        return False
    if not any(map(_is_word, first_row)):
        return False
    pairs = _pair_numbers(last_row, frame[:-1])
    return bool(pairs) and all(
        any(_is_sum(value, numbers, tolerance=1e-9) for value, numbers in pair) for pair in pairs
    )


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and bool(cell.strip()) and not is_number_like(cell)


def _has_sum(row: Sequence[object], data: pl.DataFrame, may_be_partial: bool = False) -> bool:
    """Return whether a cell of `row` is the sum of its column.

    With `may_be_partial` it can be greater, because `data` can be the last chunk of a file.
    """
    for pair in _pair_numbers(row, data):
        if any(_is_sum(value, numbers, _SUM_TOLERANCE) for value, numbers in pair):
            return True
        if may_be_partial and all(
            (numbers > 0).sum() >= _MIN_PARTIAL_ROW_COUNT and value > float(numbers.abs().sum())
            for value, numbers in pair
        ):
            return True
    return False


def _is_sum(value: float, numbers: pl.Series, tolerance: float) -> bool:
    if value == 0 or (numbers != 0).sum() < 2:
        return False
    return math.isclose(value, float(numbers.sum()), rel_tol=tolerance)


def _repeats_single_row(row: Sequence[object], group: pl.DataFrame) -> bool:
    pairs = _pair_numbers(row, group) if group.height == 1 else []
    return bool(pairs) and all(value == numbers[0] for (value, numbers), *_ in pairs)


def _has_means(row: Sequence[object], data: pl.DataFrame) -> bool:
    """Return whether all numbers in `row` are the means of their columns, and one column varies."""
    pairs = _pair_numbers(row, data)
    return any(numbers.n_unique() > 2 for (_, numbers), *_ in pairs) and all(
        any(_is_mean(value, numbers) for value, numbers in pair) for pair in pairs
    )


def _is_mean(value: float, numbers: pl.Series) -> bool:
    mean = float(numbers.sum()) / len(numbers)
    return any(math.isclose(value, round(mean, digit_count)) for digit_count in range(1, 16))


def _pair_numbers(row: Sequence[object], data: pl.DataFrame) -> list[list[tuple[float, pl.Series]]]:
    """For each number in `row`, return it and its column, with either decimal separator."""
    pairs = []
    for cell, column in zip(row, data, strict=True):
        if cell is None or _is_word(cell):
            continue
        cells = pl.Series([cell], dtype=column.dtype).append(column)
        pair = [
            (numbers[0], numbers[1:].drop_nulls())
            for numbers in _parse_numbers(cells)
            if numbers[0] is not None and numbers.count() > 1
        ]
        if pair:
            pairs.append(pair)
    return pairs


def _parse_numbers(cells: pl.Series) -> list[pl.Series]:
    if cells.dtype != pl.String:
        return [cells.cast(pl.Float64)]
    cells = cells.str.replace_all(r"[\s\p{Sc}%']", "")
    variants = [cells.str.replace_all(",", "", literal=True)]
    if cells.str.contains(",", literal=True).any():
        variants.append(cells.str.replace_many({".": "", ",": "."}))
    return [variant.cast(pl.Float64, strict=False).fill_nan(None) for variant in variants]
