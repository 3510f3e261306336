"""`tallybayes explain`."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.options import make_option
from tallybayes.cli.output import print_diagnostics, print_json, print_message
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.tables import ReadOptions
lazy from tallybayes.explanation.posterior_breakdown import PosteriorBreakdown
lazy from tallybayes.explanation.row import RowExplanation
lazy from tallybayes.explanation.top_features import validate_count
lazy from tallybayes.jobs import explanation

_MAX_PRINTED_ROW_COUNT = 20
_DEFAULT_FEATURE_COUNT = 10


@with_option_groups(read_options=options.build_read_options)
def explain(
    model: options.ModelFile,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Rows to explain, or - for stdin.")
    ] = None,
    text: options.Texts = None,
    row: Annotated[list[int] | None, make_option("N", "Only this row, from 1. Repeatable.")] = None,
    classes: Annotated[
        tuple[str, str] | None,
        make_option("A B", "Compare these classes, not the two most probable."),
    ] = None,
    worked: Annotated[
        bool, make_option(None, "Show the prior, likelihoods, joint and posterior.", "--worked")
    ] = False,
    top: Annotated[
        int | None, make_option("N", "Contributions per row, or features per class.")
    ] = None,
    out: options.OutputTable = None,
    as_json: options.AsJson = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Explain the prediction of each row. Without data, list the top features of each class."""
    if top is not None:
        validate_count(top, "top")
    if data is not None and text is not None:
        raise InputError("cli.data_or_text")
    if data is None and read_options != ReadOptions():
        raise InputError("cli.explain.read_options_need_data")
    if data is None and text is None:
        if row or classes or worked:
            raise InputError("cli.explain.options_need_rows")
        _print_top_features(model, top or _DEFAULT_FEATURE_COUNT, out, as_json)
        return
    if worked and (classes or out):
        raise InputError("cli.explain.worked_conflict")
    if top and (as_json or out):
        raise InputError("cli.explain.top_conflict")

    if data == "-" and out is None and not row:
        for batch in explanation.explain_stream(model, sys.stdin.buffer, classes, read_options):
            _print_stream_batch(batch, worked, top, as_json)
        return
    result = explanation.explain(
        model, text or str(data), out, classes=classes, rows=row, options=read_options
    )
    print_diagnostics(result.diagnostics)
    row_count = len(result.row_numbers)
    if out is not None:
        print_message(Message("cli.explain.wrote_rows", row_count=row_count, path=out))
    if as_json:
        print_json(list(_iter_records(result, worked)))
    elif out is None:
        printed_count = row_count if row or text else min(row_count, _MAX_PRINTED_ROW_COUNT)
        print("\n\n".join(islice(_iter_tables(result, worked, top), printed_count)))
        if printed_count < row_count:
            print_message(
                Message("cli.explain.truncated", printed_count=printed_count, row_count=row_count)
            )


def _print_stream_batch(
    batch: explanation.ExplanationResult, worked: bool, top: int | None, as_json: bool
) -> None:
    print_diagnostics(batch.diagnostics)
    if as_json:
        for record in _iter_records(batch, worked):
            print_json(record)
    else:
        for table in _iter_tables(batch, worked, top):
            print(table, end="\n\n")
    sys.stdout.flush()


def _iter_views(
    result: explanation.ExplanationResult, worked: bool
) -> Iterator[tuple[int, RowExplanation | PosteriorBreakdown]]:
    """Yield each row's number with its contributions, or with its posterior breakdown."""
    if worked:
        return result.iter_breakdowns()
    return zip(result.row_numbers, result.iter_rows(), strict=True)


def _iter_records(result: explanation.ExplanationResult, worked: bool) -> Iterator[object]:
    for row_number, view in _iter_views(result, worked):
        yield {"row": row_number, **view.as_dict()}


def _iter_tables(
    result: explanation.ExplanationResult, worked: bool, top: int | None
) -> Iterator[str]:
    for row_number, view in _iter_views(result, worked):
        title = f"Row {row_number}"
        table = view.to_display_table(top, title) if top else view.to_display_table(title=title)
        yield table.to_text()


def _print_top_features(model: Path, count: int, out: Path | None, as_json: bool) -> None:
    features = explanation.get_top_features(model, count, out)
    if out is not None:
        feature_count = len(features.to_records())
        print_message(Message("cli.explain.wrote_features", feature_count=feature_count, path=out))
    if as_json:
        print_json(features.to_records())
    elif out is None:
        print(features)
