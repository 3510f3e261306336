"""Size limits that prevent an input from exhausting memory."""

from tallybayes.tables.locations import ReadError

MAX_COLUMN_COUNT = 100_000
MAX_CELL_BYTES = 16 * 2**20
MAX_DECOMPRESSED_BYTES = 2 * 2**30
MAX_CELL_COUNT = 500_000_000
MAX_SPARSE_CELL_COUNT = 100_000_000

_MAX_SPARSE_DENSITY = 0.1


def check_shape(column_count: int, row_count: int = 0) -> None:
    """Raise if a table is too wide. Compact formats pass `row_count` to limit their expansion."""
    if column_count > MAX_COLUMN_COUNT:
        raise ReadError("tables.limit.columns", column_count=column_count, limit=MAX_COLUMN_COUNT)
    if column_count * row_count > MAX_CELL_COUNT:
        raise ReadError(
            "tables.limit.cells",
            row_count=row_count,
            column_count=column_count,
            limit=MAX_CELL_COUNT,
        )


def check_sparse_shape(column_count: int, row_count: int, value_count: int) -> None:
    """Raise if `value_count` stored values would expand to a large and mostly empty table."""
    cell_count = column_count * row_count
    if cell_count > MAX_SPARSE_CELL_COUNT and value_count < _MAX_SPARSE_DENSITY * cell_count:
        raise ReadError(
            "formats.source.too_sparse",
            value_count=value_count,
            row_count=row_count,
            column_count=column_count,
            limit=MAX_SPARSE_CELL_COUNT,
        )
    check_shape(column_count, row_count)


def check_decompressed_size(byte_count: int) -> None:
    """Raise if `byte_count` exceeds `MAX_DECOMPRESSED_BYTES`."""
    if byte_count > MAX_DECOMPRESSED_BYTES:
        raise ReadError("tables.limit.decompressed_size", limit=MAX_DECOMPRESSED_BYTES / 2**30)


def make_oversized_cell_error() -> ReadError:
    """Return the error for a cell that exceeds `MAX_CELL_BYTES`."""
    return ReadError("tables.limit.cell_size", limit=MAX_CELL_BYTES // 2**20)
