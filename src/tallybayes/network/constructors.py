"""Functions that construct a `BayesianNetwork` from a file or from data."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tallybayes.network.cpds import NetworkComponents
from tallybayes.network.model import BayesianNetwork
from tallybayes.network.variables import Edge, Name, NameIndex
from tallybayes.utils.files import FilePath
lazy from tallybayes.network.formats.files import read_network_file
lazy from tallybayes.network.learning.constraints import EdgeConstraints
lazy from tallybayes.network.learning.parameters import EstimationParams, learn_cpds
lazy from tallybayes.network.learning.structure import (
    StructureParams,
    check_table_shape,
    learn_structure,
)
lazy from tallybayes.network.observations import encode_columns, to_observation_table

_EM_TOLERANCE = 1e-6


def read_network(path: FilePath, *, encoding: str | None = None) -> BayesianNetwork:
    """Read a network from a BIF, XMLBIF or Hugin NET file, optionally gzip-compressed.

    Parameters
    ----------
    path : str or path-like
        The file. Its content determines the format.
    encoding : str, optional
        The text encoding. By default it is detected.

    Returns
    -------
    BayesianNetwork
        The network, with its tables.

    Examples
    --------
    >>> import tempfile
    >>> import tallybayes as tb
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     tb.BayesianNetwork([], {"rain": {"yes": 0.2, "no": 0.8}}).save(f"{directory}/a.bif")
    ...     tb.read_network(f"{directory}/a.bif").table("rain")
    {'yes': 0.2, 'no': 0.8}
    """
    return BayesianNetwork._from_components(read_network_file(path, encoding), declare_states=True)


def learn_network(
    data: object,
    method: Literal["hill-climbing", "k2", "pc"] = "hill-climbing",
    *,
    score: Literal["bic", "bdeu", "k2"] | None = None,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    max_parents: int | None = None,
    tabu: int | None = None,
    order: Sequence[Name] | None = None,
    significance: float | None = None,
    max_given: int | None = None,
    alpha: float | None = None,
    ess: float | None = None,
    max_iter: int = 200,
    seed: int | None = 0,
) -> BayesianNetwork:
    """Learn the structure and the parameters of a network over all columns of a table.

    Parameters
    ----------
    data : frame, dict of columns or array
        Discrete columns. Values may be missing.
    method : {"hill-climbing", "k2", "pc"}, default="hill-climbing"
        Hill climbing with tabu search, K2, or PC-stable.
    score : {"bic", "bdeu", "k2"}, optional
        The objective of the search: by default "bic" for hill climbing and "k2" for K2.
    required, forbidden : iterable of (parent, child), default=()
        Edges that the result must, and must not, contain.
    max_parents : int, optional
        The maximum number of parents of a variable.
    tabu : int, optional
        Hill climbing: the maximum tabu list length, by default 16. With 0, the search stops at the
        first local optimum.
    order : sequence of names, optional
        K2: all columns, with parents before children. By default the column order.
    significance : float, optional
        PC: the significance level of the G-tests, by default 0.01.
    max_given : int, optional
        PC: the maximum size of a conditioning set, by default 3.
    alpha, ess, max_iter
        As in `BayesianNetwork.fit`. The BDeu score also uses `ess`, or 1.
    seed : int or None, default=0
        Seeds the imputation of missing values during the search.

    Returns
    -------
    BayesianNetwork
        One member of the learned Markov equivalence class, with fitted tables.

    Examples
    --------
    >>> import tallybayes as tb
    >>> data = {"rain": [0, 0, 1, 1] * 10, "wet": [0, 0, 1, 1] * 10, "coin": [0, 1] * 20}
    >>> tb.learn_network(data, "k2").edges
    [('rain', 'wet')]
    """
    structure_params = StructureParams(method, score, tabu, order, significance, max_given)
    table = to_observation_table(data)
    check_table_shape(table)
    columns = NameIndex.from_columns(table.column_names)
    estimation_params = EstimationParams.from_arguments(alpha, ess, max_iter, _EM_TOLERANCE, seed)
    constraints = EdgeConstraints.from_edges(columns, required, forbidden, max_parents)
    codes, states = encode_columns(table, range(len(columns)))
    cardinalities = list(map(len, states))
    parents = learn_structure(
        columns, codes, cardinalities, constraints, structure_params, estimation_params
    )
    cpds = learn_cpds(columns, parents, cardinalities, codes, None, estimation_params)
    components = NetworkComponents(NameIndex.from_variables(columns), states, cpds)
    return BayesianNetwork._from_components(components, declare_states=False)
