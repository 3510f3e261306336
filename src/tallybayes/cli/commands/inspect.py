"""`tallybayes inspect`."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_json, print_line, print_table
from tallybayes.i18n import Message
from tallybayes.tables import ReadOptions
lazy from tallybayes import jobs

_MAX_PRINTED_COLUMN_COUNT = 200
_MAX_PRINTED_CLASS_COUNT = 12
_MAX_EXAMPLES_LENGTH = 30


@with_option_groups(columns=options.build_column_options, read_options=options.build_read_options)
def inspect(
    data: options.Data,
    target: options.Target = None,
    as_json: options.AsJson = False,
    *,
    columns: options.ColumnOptions,
    read_options: ReadOptions,
) -> None:
    """Show how a file is parsed, and run the data checks."""
    result = jobs.inspect(data, target, options=read_options, **columns)
    if as_json:
        print_json(result)
        return
    _print_source(result["reading"], result["rows"], len(result["columns"]))
    print()
    rows = [_format_column(column) for column in result["columns"][:_MAX_PRINTED_COLUMN_COUNT]]
    header = ("column", "kind", "examples", "missing", "distinct")
    print_table([header, *rows], left_aligned_count=3)
    if len(result["columns"]) > _MAX_PRINTED_COLUMN_COUNT:
        print_line(Message("cli.inspect.more_columns"))
    print()
    _print_classes(result["classes"])
    for diagnostic in result["notes"]:
        print_line(f"- {diagnostic['text']}")


def _print_source(description: Mapping[str, object], row_count: int, column_count: int) -> None:
    source = description["source"]
    print_line(
        Message("cli.inspect.shape", source=source, row_count=row_count, column_count=column_count)
    )
    properties = [
        f"{name.replace('_', ' ')} {value!r}"
        for name, value in description.items()
        if name != "source" and value is not None
    ]
    print_line("; ".join(properties))


def _print_classes(class_counts: Mapping[str, int]) -> None:
    if not class_counts:
        print_line(Message("cli.inspect.no_target"))
        return
    printed_counts = islice(class_counts.items(), _MAX_PRINTED_CLASS_COUNT)
    items = [f'"{name}" {count:,}' for name, count in printed_counts]
    if len(class_counts) > _MAX_PRINTED_CLASS_COUNT:
        items.append("...")
    print_line(Message("cli.inspect.classes", classes=", ".join(items)))


def _format_column(column: Mapping[str, Any]) -> tuple[object, ...]:
    exclusion_code = column["left_out"]
    kind = f"left out: {exclusion_code.replace('_', ' ')}" if exclusion_code else column["kind"]
    examples = ", ".join(column["examples"])
    if len(examples) > _MAX_EXAMPLES_LENGTH:
        examples = examples[: _MAX_EXAMPLES_LENGTH - 3] + "..."
    return column["name"], kind, examples, column["missing"], column["distinct"]
