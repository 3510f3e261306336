"""File-level operations on Bayesian networks: learning from a table, and row-wise queries."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import CellError, InputError
from tallybayes.i18n import Parameter
from tallybayes.network import BayesianNetwork, learn_network
from tallybayes.network.variables import Edge, Name, NameIndex
from tallybayes.tables import (
    ColumnSpec,
    ReadOptions,
    Source,
    SourceLocation,
    add_columns,
    read_source,
)
from tallybayes.tables.column_names import match_names
from tallybayes.tables.sources import buffer_source, get_source_name

_FIT_PARAMETERS = ("alpha", "ess", "max_iter", "seed")


def learn_network_from_file(
    data: Source,
    options: ReadOptions,
    drop: Sequence[str] = (),
    edges: Iterable[Edge] | None = None,
    **params: Any,
) -> tuple[BayesianNetwork, list[Diagnostic]]:
    """Learn a network over the columns of a file.

    Parameters
    ----------
    data : str or path-like
        The table.
    options : ReadOptions
        How to parse it.
    drop : sequence of str, default=()
        Columns to exclude.
    edges : iterable of (parent, child), optional
        A fixed structure. Only the parameters are then learned.
    **params
        Passed to `learn_network`, or with `edges` to `BayesianNetwork.fit`.

    Returns
    -------
    network : BayesianNetwork
        The fitted network.
    diagnostics : list of Diagnostic
        Those of reading the file.
    """
    result = read_source(data, options, skip=drop)
    columns = NameIndex.from_columns(result.frame.columns)
    frame = result.frame.drop(columns[index] for index in columns.get_indices(drop))
    if edges is None:
        return learn_network(frame, **params), result.diagnostics
    for name, value in params.items():
        if name not in _FIT_PARAMETERS:
            parameter = Parameter(name) if isinstance(value, list) else Parameter(name, value)
            raise InputError("network.learning.conflicts_with_edges", parameter=parameter)
    return BayesianNetwork(edges, nodes=frame.columns).fit(frame, **params), result.diagnostics


def predict_file_rows(
    network: BayesianNetwork, data: Source, target: Name, options: ReadOptions
) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Compute the posterior of one variable for each row of a file.

    Parameters
    ----------
    network : BayesianNetwork
        A network with tables.
    data : str or path-like
        A table of evidence.
    target : str or number
        The query variable.
    options : ReadOptions
        How to parse the table.

    Returns
    -------
    frame : polars.DataFrame
        The file's rows, with the added columns `predicted` and `p_<state>`.
    diagnostics : list of Diagnostic
        Those of reading the file and of adding the columns.
    """
    variables = NameIndex.from_variables(network.nodes)
    target = variables[variables.get_index(target)]
    states = network.states
    source = buffer_source(data)
    columns = read_source(source, options, specified_only=True).frame.columns
    matched_names = match_names(map(str, variables), columns)
    # Declaring the categories keeps a state such as "None" from being parsed as missing.
    column_specs = {
        str(name): ColumnSpec("category", tuple(map(str, states[name])))
        for name in variables
        if str(name) in matched_names
    }
    result = read_source(source, options, column_specs=column_specs, specified_only=True)
    try:
        probabilities = network.predict_proba(result.frame, target)
    except CellError as error:
        location = SourceLocation(
            get_source_name(source),
            column=str(error.column),
            row=result.get_row_location(error.row),
        )
        raise location.make_error(error.reason) from None
    labels = pl.Series(list(map(str, states[target])))
    predictions = {"predicted": labels.gather(probabilities.argmax(axis=1))}
    for label, column in zip(labels, probabilities.T, strict=True):
        predictions[f"p_{label}"] = pl.Series(column)
    frame, diagnostics = add_columns(result.get_raw_frame(), pl.DataFrame(predictions))
    return frame, result.diagnostics + diagnostics
