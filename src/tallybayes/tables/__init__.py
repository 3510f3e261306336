"""Reading and writing tables. Each name is imported on first use.

Reading has three stages. `readers` turns a source into a `RawTable` of named, unparsed columns,
`inference` determines its conventions, and `parsing` converts each column.
"""

lazy from tallybayes.tables.inference import infer_batch_request
lazy from tallybayes.tables.locations import RowLocation, SourceLocation
lazy from tallybayes.tables.options import DEFAULT_READ_OPTIONS, ReadOptions
lazy from tallybayes.tables.read import read_batch, read_source, read_table
lazy from tallybayes.tables.results import ReadResult, SourceDescription
lazy from tallybayes.tables.schema import ColumnSpec, InputSchema, LogicalType, ReadRequest
lazy from tallybayes.tables.sources import Chunk, Source
lazy from tallybayes.tables.write import add_columns, check_not_input, format_csv, write_table

__all__ = [
    "DEFAULT_READ_OPTIONS",
    "Chunk",
    "ColumnSpec",
    "InputSchema",
    "LogicalType",
    "ReadOptions",
    "ReadRequest",
    "ReadResult",
    "RowLocation",
    "Source",
    "SourceDescription",
    "SourceLocation",
    "add_columns",
    "check_not_input",
    "format_csv",
    "infer_batch_request",
    "read_batch",
    "read_source",
    "read_table",
    "write_table",
]
