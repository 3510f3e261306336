"""`tallybayes predict`."""

import sys
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option
lazy import polars as pl

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_diagnostics, print_json, print_message
from tallybayes.cli.settings import Settings, build_decision_rule
from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.tables import ReadOptions
from tallybayes.utils.progress import suppress_progress
from tallybayes.utils.text import escape_control_characters
lazy from tallybayes import jobs
lazy from tallybayes.jobs.line_streams import LinePredictions, predict_lines
lazy from tallybayes.jobs.prediction import PredictionResult
lazy from tallybayes.preprocessing.encoding import get_exact_name
lazy from tallybayes.tables.write import format_csv, to_json_compatible_frame

AllowDrift = Annotated[
    bool, Option("--allow-drift", help="Continue if a column is nearly all unseen or out of range.")
]


@with_option_groups(rule=build_decision_rule, read_options=options.build_read_options)
def predict(
    model: options.ModelFile,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="New rows, or - to predict each line of stdin."),
    ] = None,
    text: options.Texts = None,
    out: options.OutputTable = None,
    cluster: options.Cluster = None,
    allow_drift: AllowDrift = False,
    as_json: options.AsJson = False,
    *,
    rule: Settings,
    read_options: ReadOptions,
) -> None:
    """Classify new rows: adds the columns `predicted` and `p_<class>`."""
    if bool(data) == bool(text):
        raise InputError("cli.data_or_text")
    if cluster and (out is None or text):
        raise InputError("cli.predict.cluster_needs_files")
    source = text or options.to_source(data or [])
    if out is not None:
        row_count, diagnostics = jobs.predict_to(
            model,
            source,
            out,
            rule=rule,
            options=read_options,
            cluster=cluster,
            allow_drift=allow_drift,
        )
        print_diagnostics(diagnostics)
        print_message(Message("cli.predict.wrote_rows", row_count=row_count, path=out))
        if as_json:
            print_json({"out": str(out), "rows": row_count})
    elif source == "-":
        lines = predict_lines(model, sys.stdin.buffer, read_options, rule, allow_drift)
        _print_stream(lines, as_json)
    else:
        with suppress_progress(sys.stdout.isatty()):
            batches = jobs.predict_batches(
                model, source, rule=rule, options=read_options, allow_drift=allow_drift
            )
            _print_batches(batches, as_json)


def _print_stream(batches: Iterable[LinePredictions], as_json: bool) -> None:
    """Print and flush the predictions of standard input as its lines arrive."""
    for batch_index, batch in enumerate(batches):
        print_diagnostics(batch.diagnostics)
        if as_json:
            sys.stdout.write(to_json_compatible_frame(batch.table).write_ndjson())
        elif batch.is_text_input:
            _print_classes(batch.table)
        else:
            sys.stdout.write(format_csv(batch.table, header=batch_index == 0))
        sys.stdout.flush()


def _print_classes(predictions: pl.DataFrame) -> None:
    """Print each row's class and its probability. An unsure row gets its largest probability."""
    column_indices = {name: index for index, name in enumerate(predictions.columns)}
    for row in predictions.rows():
        predicted = row[0]
        column_index = column_indices.get(f"p_{get_exact_name(predicted)}")
        probability = max(row[1:]) if column_index is None else row[column_index]
        print(f"{escape_control_characters(predicted)}\t{probability:.6f}")


def _print_batches(batches: Iterable[PredictionResult], as_json: bool) -> None:
    """Print the batches as one CSV table or one JSON array."""
    diagnostics: list[Diagnostic] = []
    column_names: list[str] = []
    for table, batch_diagnostics in batches:
        is_first_batch = not column_names
        if is_first_batch:
            column_names = table.columns
        if as_json:
            array_items = to_json_compatible_frame(table).write_json()[1:-1]
            sys.stdout.write(("[" if is_first_batch else ",") + array_items)
        elif set(column_names) != set(table.columns):
            raise InputError("cli.predict.columns_differ")
        else:
            sys.stdout.write(format_csv(table.select(column_names), header=is_first_batch))
        diagnostics = merge_diagnostics([*diagnostics, *batch_diagnostics])
    if as_json:
        sys.stdout.write("]\n")
    print_diagnostics(diagnostics)
