"""`tallybayes network`: commands for discrete Bayesian networks."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple
lazy from decimal import MIN_EMIN, Context, Decimal

from typer import Argument, Typer
lazy import polars as pl

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.options import make_option
from tallybayes.cli.output import print_diagnostics, print_json, print_message, print_table
from tallybayes.exceptions import InputError
from tallybayes.kernels.interpreter import allow_interpretation
from tallybayes.utils.files import check_output_is_not_input
from tallybayes.utils.text import escape_control_characters
lazy from tallybayes.jobs.networks import learn_network_from_file, predict_file_rows
lazy from tallybayes.network import BayesianNetwork, read_network
lazy from tallybayes.network.formats.files import get_output_format
lazy from tallybayes.network.inference.junction_tree import TreewidthError
lazy from tallybayes.network.variables import Name, NameIndex
lazy from tallybayes.plot.network import draw_network, save_drawing
lazy from tallybayes.tables import ReadOptions, check_not_input, format_csv, write_table

app = Typer(help="Discrete Bayesian networks.", no_args_is_help=True, rich_markup_mode=None)

_NETWORK_SUFFIXES = ".bif, .xml or .net, optionally with .gz."

NetworkFile = Annotated[Path, Argument(metavar="NETWORK", help="BIF, XMLBIF or Hugin NET.")]
EvidenceOption = Annotated[
    list[str] | None,
    make_option("VARIABLE=STATE", "An observation. Repeatable.", "--evidence", "-e"),
]
SamplesOption = Annotated[
    int | None, make_option("N", "Estimate by likelihood weighting with N samples.")
]
SeedOption = Annotated[int | None, make_option("N", "The random seed.")]


class QueryOutput(NamedTuple):
    """The result of a query, as a JSON object and as the rows of a text table."""

    record: Mapping[str, object]
    rows: list[list[str]]


@app.command("query")
@with_option_groups(read_options=options.build_read_options)
@allow_interpretation()
def run_query(
    network: NetworkFile,
    variables: Annotated[
        list[str] | None, Argument(metavar="[VARIABLE]...", help="The query variables, or all.")
    ] = None,
    evidence: EvidenceOption = None,
    joint: Annotated[bool, make_option(None, "Print the joint posterior.", "--joint")] = False,
    most_probable: Annotated[
        bool, make_option(None, "Print the most probable explanation.", "--most-probable")
    ] = False,
    samples: SamplesOption = None,
    seed: SeedOption = None,
    data: Annotated[str | None, make_option("DATA", "Query one variable for each row.")] = None,
    out: options.OutputTable = None,
    as_json: options.AsJson = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Compute posteriors given evidence, or given each row of a table."""
    if joint + most_probable + (samples is not None) + (data is not None) > 1:
        raise InputError("network.cli.exclusive_modes")
    _check_seed(seed, samples)
    if data is not None:
        if evidence or not variables or len(variables) > 1:
            raise InputError("network.cli.data_requires_one_variable")
        model = read_network(network)
        frame, diagnostics = predict_file_rows(model, data, variables[0], read_options)
        print_diagnostics(diagnostics)
        _output_frame(frame, out, as_json, [network, data])
        return
    if out is not None or replace(read_options, encoding=None) != ReadOptions():
        raise InputError("network.cli.requires_data")
    model = read_network(network, encoding=read_options.encoding)
    observations = _parse_evidence(model, evidence)
    targets = _resolve_variables(model, variables or [])
    if most_probable:
        if targets:
            raise InputError("network.cli.most_probable_with_variables", variables=targets)
        output = _query_most_probable(model, observations)
    elif joint:
        output = _query_joint(model, targets, observations)
    else:
        output = _query_marginals(model, targets, observations, samples, seed)
    _print_query_output(output, model, observations, is_exact=samples is None, as_json=as_json)


@app.command("learn")
@with_option_groups(read_options=options.build_read_options)
def run_learn(
    data: options.Data,
    out: Annotated[Path, make_option("NETWORK", _NETWORK_SUFFIXES, "--out", "-o")],
    method: Annotated[str | None, make_option("NAME", "hill-climbing (default), k2 or pc.")] = None,
    score: Annotated[str | None, make_option("NAME", "bic, bdeu or k2.")] = None,
    edge: Annotated[
        list[str] | None, make_option("A->B", "Fix the structure to these edges. Repeatable.")
    ] = None,
    require: Annotated[
        list[str] | None, make_option("A->B", "Require an edge. Repeatable.")
    ] = None,
    forbid: Annotated[list[str] | None, make_option("A->B", "Forbid an edge. Repeatable.")] = None,
    max_parents: Annotated[int | None, make_option("N", "Maximum parents per variable.")] = None,
    tabu: Annotated[int | None, make_option("N", "Maximum tabu list length. Default 16.")] = None,
    order: Annotated[str | None, make_option("A,B,C", "k2: all columns, parents first.")] = None,
    significance: Annotated[float | None, make_option("P", "pc: test level. Default 0.01.")] = None,
    max_given: Annotated[
        int | None, make_option("N", "pc: maximum conditioning set size. Default 3.")
    ] = None,
    alpha: Annotated[float | None, make_option("NUMBER", "The pseudocount. Default 1.")] = None,
    ess: Annotated[
        float | None, make_option("NUMBER", "Equivalent sample size of a BDeu prior.")
    ] = None,
    max_iter: Annotated[int | None, make_option("N", "Maximum EM iterations. Default 200.")] = None,
    seed: SeedOption = None,
    drop: Annotated[
        list[str] | None, make_option("COLUMN", "Exclude a column. Repeatable.")
    ] = None,
    as_json: options.AsJson = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Learn the structure and the parameters from data."""
    get_output_format(out)  # rejects an unknown suffix before the search
    check_not_input(out, [data])
    arguments = {
        "method": method,
        "score": score,
        "required": _parse_edges(require),
        "forbidden": _parse_edges(forbid),
        "max_parents": max_parents,
        "tabu": tabu,
        "order": order and [name.strip() for name in re.split("[,，]", order)],
        "significance": significance,
        "max_given": max_given,
        "alpha": alpha,
        "ess": ess,
        "max_iter": max_iter,
        "seed": seed,
    }
    params = {name: value for name, value in arguments.items() if value is not None}
    model, diagnostics = learn_network_from_file(
        data, read_options, drop or (), _parse_edges(edge), **params
    )
    print_diagnostics(diagnostics)
    model.save(out)
    edges = model.edges
    print_message(f"Wrote {len(model.nodes):,} variable(s) and {len(edges):,} edge(s) to {out}.")
    if as_json:
        print_json({"network": str(out), "nodes": model.nodes, "edges": edges})
    else:
        for parent, child in edges:
            print(escape_control_characters(f"{parent} -> {child}"))


@app.command("sample")
def run_sample(
    network: NetworkFile,
    rows: Annotated[int, make_option("N", "Number of rows. Default 1000.", "--rows", "-n")] = 1000,
    seed: SeedOption = None,
    out: options.OutputTable = None,
    as_json: options.AsJson = False,
) -> None:
    """Sample rows from a network."""
    _output_frame(read_network(network).sample(rows, seed), out, as_json, [network])


@app.command("draw")
def run_draw(
    network: NetworkFile,
    out: Annotated[Path, make_option("FILE", ".png, .pdf or .svg.", "--out", "-o")],
    evidence: EvidenceOption = None,
    posteriors: Annotated[bool, make_option(None, "Show probabilities. On by default.")] = True,
    samples: SamplesOption = None,
    seed: SeedOption = None,
) -> None:
    """Draw a network with its posteriors."""
    _check_seed(seed, samples)
    if samples is not None and not posteriors:
        raise InputError("network.cli.samples_without_posteriors")
    model = read_network(network)
    observations = _parse_evidence(model, evidence)
    marginals = (
        posteriors if samples is None else model.approximate_marginals(observations, samples, seed)
    )
    save_drawing(draw_network(model, observations, posteriors=marginals), out)
    print_message(f"Wrote {out}.")


@app.command("convert")
def run_convert(
    network: NetworkFile,
    out: Annotated[Path, make_option("FILE", _NETWORK_SUFFIXES, "--out", "-o")],
    encoding: Annotated[str | None, make_option("NAME", "Input encoding, such as big5.")] = None,
) -> None:
    """Convert a network to another file format."""
    check_output_is_not_input(out, network)
    read_network(network, encoding=encoding).save(out)
    print_message(f"Wrote {out}.")


def _check_seed(seed: int | None, samples: int | None) -> None:
    if seed is not None and samples is None:
        raise InputError("network.cli.seed_requires_samples")


def _resolve_variables(model: BayesianNetwork, arguments: list[str]) -> list[Name]:
    """Return the network's own names, which may be numbers, for command-line strings."""
    variables = NameIndex.from_variables(model.nodes)
    return [variables[index] for index in variables.get_indices(arguments)]


def _parse_evidence(model: BayesianNetwork, arguments: list[str] | None) -> dict[str, str]:
    """Split each VARIABLE=STATE after a known variable: either side may contain "=" (CO2=>=7.5)."""
    known_names = set(map(str, model.nodes))
    evidence: dict[str, str] = {}
    for argument in arguments or ():
        splits = [
            (argument[: match.start()], argument[match.end() :])
            for match in re.finditer(" *[=＝] *", argument)
        ]
        if not splits:
            raise InputError("network.cli.invalid_evidence", value=argument)
        name, state = next((split for split in splits if split[0] in known_names), splits[0])
        if evidence.setdefault(name, state) != state:
            raise InputError(
                "network.cli.conflicting_evidence", variable=name, states=[evidence[name], state]
            )
    return evidence


def _parse_edges(arguments: list[str] | None) -> list[tuple[str, str]] | None:
    edges = []
    for argument in arguments or ():
        names = re.split("->|→", argument)
        if len(names) != 2:
            raise InputError("network.cli.invalid_edge", value=argument)
        edges.append((names[0].strip(), names[1].strip()))
    return edges or None


def _query_most_probable(model: BayesianNetwork, evidence: dict[str, str]) -> QueryOutput:
    states, probability = model.most_probable(evidence)
    rows = [[name, str(state)] for name, state in states.items()]
    rows.append(["(together)", _format_probability(probability)])
    return QueryOutput({"states": states, "probability": probability}, rows)


def _query_joint(
    model: BayesianNetwork, targets: list[Name], evidence: dict[str, str]
) -> QueryOutput:
    entries = []
    rows = [[*targets, "probability"]]
    for key, probability in model.query(targets, evidence).items():
        states = key if len(targets) > 1 else (key,)
        entries.append({"states": states, "probability": probability})
        rows.append([*map(str, states), _format_probability(probability)])
    return QueryOutput({"variables": targets, "joint": entries}, rows)


def _query_marginals(
    model: BayesianNetwork,
    targets: list[Name],
    evidence: dict[str, str],
    sample_count: int | None,
    seed: int | None,
) -> QueryOutput:
    if sample_count is not None:
        estimates = model.approximate_marginals(evidence, sample_count, seed)
        marginals = {name: estimates[name] for name in targets or estimates}
    elif targets:
        marginals = {name: model.query([name], evidence) for name in targets}
    else:
        marginals = model.marginals(evidence)
    rows = [
        [name, str(state), _format_probability(probability)]
        for name, posterior in marginals.items()
        for state, probability in posterior.items()
    ]
    return QueryOutput({"marginals": marginals}, rows)


def _print_query_output(
    output: QueryOutput,
    model: BayesianNetwork,
    evidence: dict[str, str],
    *,
    is_exact: bool,
    as_json: bool,
) -> None:
    if as_json:
        record = dict(output.record)
        if is_exact:
            record["log_evidence"] = _compute_log_evidence(model, evidence)
        print_json(record)
        return
    print_table(output.rows, left_aligned_count=max(len(output.rows[0]) - 1, 1))
    log_evidence = _compute_log_evidence(model, evidence) if evidence and is_exact else None
    if log_evidence is not None:
        print(f"\nThe evidence has the probability {_format_log_probability(log_evidence)}.")


def _compute_log_evidence(model: BayesianNetwork, evidence: dict[str, str]) -> float | None:
    try:
        return model.log_probability(evidence)
    except TreewidthError:  # a posterior can be tractable when the evidence probability is not
        return None


def _format_probability(probability: float) -> str:
    return f"{probability:.6f}" if probability == 0 or probability >= 1e-4 else f"{probability:.2e}"


def _format_log_probability(log_probability: float) -> str:
    """Format the exponential of `log_probability`, even if it underflows a float.

    >>> _format_log_probability(-1000.0)
    '5.07596e-435'
    """
    return f"{Decimal(log_probability).exp(Context(Emin=MIN_EMIN)):.6g}"


def _output_frame(
    frame: pl.DataFrame, output_path: Path | None, as_json: bool, inputs: list[str | Path]
) -> None:
    if output_path is not None:
        write_table(frame, output_path, inputs=inputs)
        print_message(f"Wrote {frame.height:,} row(s) to {output_path}.")
    if as_json:
        print(frame.write_json())
    elif output_path is None:
        sys.stdout.write(format_csv(frame))
