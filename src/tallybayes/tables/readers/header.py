"""Detecting the title rows and the header row at the top of a grid of cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, starmap, zip_longest
from statistics import median_high
from typing import NamedTuple

from tallybayes.tables.column_names import make_name_key
from tallybayes.tables.locations import EmptyTableError
from tallybayes.tables.parsing.missing_values import is_missing_number
from tallybayes.tables.parsing.numbers import is_number_like
from tallybayes.tables.schema import ReadRequest

type _Grid = Sequence[Sequence[str]]

HEADER_SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 30

_MAX_TITLE_LENGTH = 60
_MAX_NAME_BYTES = 40
_MIN_MEAN_TEXT_BYTES = 20
_MIN_SENTENCE_WORDS = 4
_MAX_HEADER_ROWS = 4
_SAMPLE_COLUMNS_PER_SIDE = 30
_TYPE_SAMPLE_CELLS = 20
_MIN_NUMERIC_FRACTION = 0.7


@dataclass(frozen=True)
class HeaderLayout:
    """The header row (None if absent), the index of the first data row, and the titles above."""

    header: Sequence[str] | None
    data_start: int
    titles: list[str]


class MergedRange(NamedTuple):
    """The row and column indices of merged cells. The value is in the first cell."""

    rows: range
    columns: range


class _ColumnSample(NamedTuple):
    """A cell of a candidate header row, and the cells below it."""

    top_cell: str
    cells: Sequence[str]


class _HeaderVotes(NamedTuple):
    """The numbers of columns whose top cell suggests a header, suggests data, or could do so."""

    header: int
    data: int
    informative: int


def detect_header(
    rows: _Grid, request: ReadRequest, merged_ranges: Sequence[MergedRange] = ()
) -> HeaderLayout:
    """Locate the header among the first `rows`, or determine that there is none."""
    rows = rows[:HEADER_SAMPLE_ROWS]
    required_keys = set(map(make_name_key, request.required_names))
    candidate_rows = rows[:1] if _starts_in_first_row(rows, required_keys) else rows
    cell_counts = {
        index: count
        for index, row in enumerate(candidate_rows)
        if (count := len(_get_non_empty_cells(row)))
    }
    if not cell_counts:
        raise EmptyTableError("tables.source.empty")
    median_count = median_high(cell_counts.values())
    leading_indices = list(cell_counts)[:MAX_TITLE_ROWS]
    # A header can leave a first column of row names unnamed.
    dense_indices = [
        index
        for index in leading_indices
        if cell_counts[index] + (not rows[index][0].strip()) > median_count / 2
    ] or leading_indices

    has_header = request.options.header
    top_index = None
    if has_header is not False and required_keys:
        top_index = _find_row_with_names(rows, leading_indices, dense_indices, required_keys)
    if top_index is not None:
        has_header = True
    else:
        top_index = _find_header_candidate(rows, dense_indices, cell_counts)
    if has_header is None:
        has_header = request.input_schema.get("header", True) and _is_header_row(rows, top_index)
    if not has_header:
        may_have_titles = median_count > 2 and not request.declares_no_header
        top_index = _skip_titles(rows, leading_indices) if may_have_titles else leading_indices[0]

    header_rows = range(top_index, top_index + 1)
    if has_header:
        header_rows = _find_header_rows(rows, top_index, merged_ranges)
    titles = [
        " ".join(_get_non_empty_cells(rows[index]))[:_MAX_TITLE_LENGTH]
        for index in leading_indices
        if index < header_rows.start
    ]
    if not has_header:
        return HeaderLayout(None, top_index, titles)
    names = _join_header_rows(rows, header_rows, merged_ranges, required_keys)
    return HeaderLayout(names, header_rows.stop, titles)


def _find_header_rows(rows: _Grid, row_index: int, merged_ranges: Sequence[MergedRange]) -> range:
    """Extend the header at `row_index` to the adjacent rows of column groups or of their parts."""
    start = row_index
    stop = row_index + 1
    while stop - start < _MAX_HEADER_ROWS:
        if start and _continues_header(rows, start, merged_ranges, is_known_header=True):
            start -= 1
        elif stop < len(rows) - 1 and _continues_header(rows, stop, merged_ranges):
            stop += 1
        else:
            break
    return range(start, stop)


def _continues_header(
    rows: _Grid, row_index: int, merged_ranges: Sequence[MergedRange], is_known_header: bool = False
) -> bool:
    """Return whether row `row_index` and the row above it are parts of one header."""
    if any(row_index in merged.rows[1:] for merged in merged_ranges):
        return True
    upper = [cell.strip() for cell in rows[row_index - 1]]
    lower = [cell.strip() for cell in rows[row_index]]
    if len(upper) != len(lower) or (all(upper) and len(set(upper)) == len(upper)):
        return False
    groups = _fill_groups(upper, lower)
    group_sizes = Counter(
        group for group, part in zip(groups, lower, strict=True) if group and part
    )
    if max(group_sizes.values(), default=0) < 2:
        return False
    names = [name for name in zip(groups, lower, strict=True) if any(name)]
    if len(set(names)) < len(names):
        return False
    if is_known_header:
        # Groups are omitted above a complete row of unique names. One cell at the left is a title.
        is_title = bool(upper[0]) and not any(upper[1:])
        return not is_title and len(set(filter(None, lower))) < len(names)
    votes = _count_votes(_sample_columns(rows, row_index))
    return votes.header >= 2 and not votes.data


def _fill_groups(groups: Sequence[str], parts: Sequence[str]) -> list[str]:
    """Repeat each group name in the empty cells to its right, as far as `parts` has names.

    >>> _fill_groups(["id", "size", "", "ok"], ["", "height", "width", ""])
    ['id', 'size', 'size', 'ok']
    """
    filled = list(groups)
    for index in range(1, len(filled)):
        if not filled[index] and parts[index] and parts[index - 1]:
            filled[index] = filled[index - 1]
    return filled


def _join_header_rows(
    rows: _Grid, header_rows: range, merged_ranges: Sequence[MergedRange], required_keys: set[str]
) -> Sequence[str]:
    """Join each column's header cells with spaces, unless its last cell is a required name."""
    if len(header_rows) == 1:
        return rows[header_rows.start]
    levels = [[cell.strip() for cell in rows[index]] for index in header_rows]
    header_ranges = [merged for merged in merged_ranges if merged.rows.start in header_rows]
    for merged in header_ranges:
        level_index = merged.rows.start - header_rows.start
        level = levels[level_index]
        for index in merged.columns:
            if any(lower_level[index] for lower_level in levels[level_index + 1 :]):
                level[index] = level[merged.columns.start]
    if not any(len(merged.columns) > 1 for merged in header_ranges):
        levels = [*starmap(_fill_groups, pairwise(levels)), levels[-1]]
    part_counts = Counter(map(make_name_key, levels[-1]))
    names = []
    for cells in zip(*levels, strict=True):
        part_key = make_name_key(cells[-1])
        is_required = part_key in required_keys and part_counts[part_key] == 1
        names.append(cells[-1] if is_required else " ".join(dict.fromkeys(filter(None, cells))))
    return names


def _get_non_empty_cells(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def _starts_in_first_row(rows: _Grid, required_keys: set[str]) -> bool:
    """Return whether the first row has the maximum number of cells and all required names."""
    if not rows or len(_get_non_empty_cells(rows[0])) < max(map(len, rows)):
        return False
    return not required_keys or required_keys.issubset(map(make_name_key, rows[0]))


def _find_row_with_names(
    rows: _Grid, leading_indices: list[int], dense_indices: list[int], required_keys: set[str]
) -> int | None:
    """Return the first row with the most required names. A sparse row with only one is a title."""
    best_index = None
    best_count = 0
    for index in leading_indices:
        match_count = len(required_keys.intersection(map(make_name_key, rows[index])))
        if match_count > best_count and (index in dense_indices or match_count > 1):
            best_index = index
            best_count = match_count
        if best_count == len(required_keys):
            break
    return best_index


def _find_header_candidate(
    rows: _Grid, dense_indices: list[int], cell_counts: dict[int, int]
) -> int:
    """Return the first dense row, unless a denser row of names follows within three rows.

    The rows above that one are column groups or export metadata.
    """
    candidate_index = dense_indices[0]
    for index in dense_indices[1:4]:
        if cell_counts[index] > cell_counts[candidate_index]:
            votes = _count_votes(_sample_columns(rows, index))
            if votes.header > votes.data:
                candidate_index = index
    return candidate_index


def _skip_titles(rows: _Grid, leading_indices: list[int]) -> int:
    """Return the first data row of a headerless table, where a title is one non-numeric cell."""
    for index in leading_indices:
        if len(_get_non_empty_cells(rows[index])) > 1 or is_number_like("".join(rows[index])):
            return index
    return leading_indices[0]


def _is_header_row(rows: _Grid, row_index: int) -> bool:
    columns = _sample_columns(rows, row_index)
    if len(columns) == 1 and _starts_with_sentence(columns[0]):
        return False
    if not any(map(_may_vote_for_data, columns)):
        return True
    votes = _count_votes(columns)
    data_votes = votes.data - _count_numeric_names(rows[row_index], has_words=votes.header > 0)
    if votes.header:
        return votes.header >= data_votes
    return 2 * data_votes < max(votes.informative, 1)


def _count_numeric_names(row: Sequence[str], has_words: bool) -> int:
    """Count the integers in `row` if they are consecutive years or pandas' default names."""
    cells = _get_non_empty_cells(row)
    integers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    if len(integers) < 2 or integers != list(range(integers[0], integers[0] + len(integers))):
        return 0
    are_years = 1900 < integers[0] < 2100
    are_default_names = integers[0] == 0 and (len(integers) > 2 or has_words)
    return len(integers) if are_years or are_default_names else 0


def _sample_columns(rows: _Grid, top_index: int) -> list[_ColumnSample]:
    top_row = rows[top_index]
    body = [row for row in rows[top_index + 1 :] if row != top_row]
    column_count = len(top_row)
    side = _SAMPLE_COLUMNS_PER_SIDE
    if column_count > 2 * side:
        # The label is at one end, and the middle of a wide table adds no evidence.
        top_row = [*top_row[:side], *top_row[-side:]]
        body = [[*row[:side], *row[column_count - side : column_count]] for row in body]
    columns = islice(zip_longest(top_row, *body, fillvalue=""), len(top_row))
    return [_ColumnSample(column[0].strip(), column[1:]) for column in columns]


def _count_votes(columns: list[_ColumnSample]) -> _HeaderVotes:
    """Compare each top cell with its column, by the rule for numbers, categories or text."""
    header_votes = 0
    data_votes = 0
    informative_count = 0
    for top_cell, raw_cells in columns:
        cells = _get_non_empty_cells(raw_cells)
        sample = [cell for cell in cells[:_TYPE_SAMPLE_CELLS] if not is_missing_number(cell)]
        if not top_cell or (not sample and not is_number_like(top_cell)):
            continue
        if sum(map(is_number_like, sample)) >= _MIN_NUMERIC_FRACTION * len(sample):
            is_word = _is_word(top_cell)
            header_votes += is_word
            data_votes += not is_word
        elif _is_too_long_for_name(top_cell) and _is_text_like(top_cell, sample):
            data_votes += 1
        elif len(set(cells)) < len(cells) or top_cell in cells:
            data_votes += top_cell in cells
        else:
            continue
        informative_count += 1
    return _HeaderVotes(header_votes, data_votes, informative_count)


def _may_vote_for_data(column: _ColumnSample) -> bool:
    """Return False only if `_count_votes`, which is slower, cannot count `column` as data."""
    top_cell, cells = column
    if not _is_word(top_cell) or _is_too_long_for_name(top_cell):
        return bool(top_cell)
    return top_cell in "".join(cells) and top_cell in _get_non_empty_cells(cells)


def _is_word(cell: str) -> bool:
    return not is_number_like(cell) and not is_missing_number(cell)


def _is_too_long_for_name(cell: str) -> bool:
    return len(cell.encode()) > _MAX_NAME_BYTES


def _starts_with_sentence(column: _ColumnSample) -> bool:
    """Return whether the top cell is a short sentence above other sentences."""
    top_cell = column.top_cell
    cells = _get_non_empty_cells(column.cells)[:_TYPE_SAMPLE_CELLS]
    has_punctuation = top_cell.endswith((".", "!", "。", "！")) or "，" in top_cell
    is_sentence = has_punctuation or len(top_cell.split()) >= _MIN_SENTENCE_WORDS
    return is_sentence and _is_text_like(top_cell, cells)


def _is_text_like(top_cell: str, cells: list[str]) -> bool:
    """Return whether `cells` are long and varied, and `top_cell` is not their survey question."""
    if top_cell.endswith(("?", "？")) and not any(cell.endswith(("?", "？")) for cell in cells):
        return False
    if 2 * len(set(cells)) <= len(cells):
        return False
    return len("".join(cells).encode()) > _MIN_MEAN_TEXT_BYTES * len(cells)
