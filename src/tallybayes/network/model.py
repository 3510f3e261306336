"""`BayesianNetwork`: translates names to indices for inference and learning, and back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import polars as pl

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.network.cpd_parsing import CPDLike, parse_cpds
from tallybayes.network.cpds import CPDSet, NetworkComponents, list_configurations
from tallybayes.network.inference.sampling import estimate_marginals, sample_frame
from tallybayes.network.structure import NetworkStructure
from tallybayes.network.validation import validate_integer, validate_seed
from tallybayes.network.variables import (
    MISSING_CODE,
    Edge,
    Evidence,
    Name,
    NameIndex,
    encode_evidence,
)
from tallybayes.utils.files import FilePath
lazy from tallybayes.network.formats.files import write_network_file
lazy from tallybayes.network.inference.engine import InferenceEngine
lazy from tallybayes.network.learning.parameters import EstimationParams, learn_cpds
lazy from tallybayes.network.observations import encode_evidence_table, encode_training_table

type Marginals = dict[Name, dict[Name, float]]

MAX_JOINT_STATE_COUNT = 2**22


class MostProbableExplanation(NamedTuple):
    """The most probable `states` of the unobserved variables, and their posterior `probability`."""

    states: dict[Name, Name]
    probability: float


class BayesianNetwork(NetworkStructure):
    """A directed acyclic graph of discrete variables, each with a conditional probability table.

    Parameters
    ----------
    edges : iterable of (parent, child), default=()
        A variable's parents keep the order of its edges.
    tables : mapping, optional
        For each variable `{state: p}`, or with parents `{parent_state: {state: p}}` (keyed by
        tuples for several parents), or an array with the parents' axes first. Without `tables`,
        call `fit`.
    states : mapping, optional
        The ordered states of some variables. Others are inferred from `tables` or from the data.
    nodes : iterable, default=()
        Variables to list first, including those without edges.

    Examples
    --------
    >>> net = BayesianNetwork([("ill", "test")], {
    ...     "ill": {"yes": 0.01, "no": 0.99},
    ...     "test": {"yes": {"+": 0.99, "-": 0.01}, "no": {"+": 0.05, "-": 0.95}},
    ... })
    >>> round(net.query(["ill"], evidence={"test": "+"})["yes"], 4)
    0.1667
    """

    def __init__(
        self,
        edges: Iterable[Edge] = (),
        tables: Mapping[Name, CPDLike] | None = None,
        *,
        states: Mapping[Name, Sequence[Name]] | None = None,
        nodes: Iterable[Name] = (),
    ) -> None:
        states = states or {}
        super().__init__(edges, nodes, chain(tables or (), states))
        # `fit` keeps the declared states, and infers the others from the data each time.
        self._declared_states = [
            NameIndex.from_states(name, states[name]) if name in states else None
            for name in self._variables
        ]
        self._states: list[NameIndex] = []
        self._cpds: CPDSet | None = None
        if tables is not None:
            self._states, self._cpds = parse_cpds(
                self._variables, self._parents, self._declared_states, tables
            )
            self._declared_states = list(self._states)

    @classmethod
    def _from_components(cls, components: NetworkComponents, *, declare_states: bool) -> Self:
        self = cls.__new__(cls)
        self._variables, self._states, self._cpds = components
        self._parents = components.cpds.parents
        self._declared_states = [states if declare_states else None for states in self._states]
        return self

    def __repr__(self) -> str:
        return f"<BayesianNetwork of {len(self._variables)} variables and {len(self.edges)} edges>"

    @property
    def states(self) -> dict[Name, list[Name]]:
        """The states of each variable. Before `fit`, only the declared ones."""
        pairs = zip(self._variables, self._states or self._declared_states, strict=True)
        return {name: list(states) for name, states in pairs if states}

    def array(self, variable: Name) -> Array:
        """Return a variable's conditional probability table as an array.

        Parameters
        ----------
        variable : str or number
            The name of a variable.

        Returns
        -------
        ndarray
            A copy, with one axis per parent and a last axis for the variable's states.
        """
        return self._get_cpds().arrays[self._variables.get_index(variable)].copy()

    def table(self, variable: Name) -> dict[Name, Any]:
        """Return a variable's conditional probability table, keyed by state names.

        Parameters
        ----------
        variable : str or number
            The name of a variable.

        Returns
        -------
        dict
            The format of the constructor's `tables`.
        """
        array = self.array(variable)
        index = self._variables.get_index(variable)
        states = self._states[index]
        rows = [
            dict(zip(states, row, strict=True)) for row in array.reshape(-1, len(states)).tolist()
        ]
        if not self._parents[index]:
            return rows[0]
        keys = list_configurations([self._states[parent] for parent in self._parents[index]])
        return dict(zip(keys, rows, strict=True))

    def fit(
        self,
        data: object,
        *,
        alpha: float | Mapping[Name, ArrayLike] | None = None,
        ess: float | None = None,
        sample_weight: ArrayLike | None = None,
        max_iter: int = 200,
        tol: float = 1e-6,
        seed: int | None = 0,
    ) -> Self:
        """Estimate the conditional probability tables, by EM if values are missing.

        Parameters
        ----------
        data : frame, dict of columns or array
            One column per variable.
        alpha : float or mapping, optional
            The pseudocount: 1 by default, 0 for maximum likelihood. A mapping gives variables
            separate Dirichlet priors, as numbers or arrays.
        ess : float, optional
            The equivalent sample size of a BDeu prior. It excludes `alpha`.
        sample_weight : array-like of shape (n_rows,), optional
            Row weights. A row of weight 0 defines no state.
        max_iter : int, default=200
            The maximum number of EM iterations.
        tol : float, default=1e-6
            EM stops when the log posterior per row improves by less than this.
        seed : int or None, default=0
            Seeds EM's initial tables for latent variables.

        Returns
        -------
        BayesianNetwork
            This network.

        Examples
        --------
        >>> net = BayesianNetwork([("a", "b")]).fit({"a": list("xxxy"), "b": list("uuvv")})
        >>> net.table("b")["x"]
        {'u': 0.6, 'v': 0.4}
        """
        params = EstimationParams.from_arguments(alpha, ess, max_iter, tol, seed)
        codes, states, weights = encode_training_table(
            data, self._variables, self._declared_states, sample_weight
        )
        cardinalities = list(map(len, states))
        cpds = learn_cpds(self._variables, self._parents, cardinalities, codes, weights, params)
        self._states = states
        self._cpds = cpds
        vars(self).pop("_engine", None)
        return self

    def observed(self, evidence: Evidence | None) -> dict[Name, Name]:
        """Validate evidence.

        Parameters
        ----------
        evidence : mapping or None
            Observed states by variable.

        Returns
        -------
        dict
            The evidence in the network's names and types, without missing values.
        """
        return {} if evidence is None else self._decode_states(self._encode_evidence(evidence))

    def marginals(self, evidence: Evidence | None = None) -> Marginals:
        """Compute the exact posterior of every variable, on a cached junction tree.

        Parameters
        ----------
        evidence : mapping, optional
            Observed states by variable.

        Returns
        -------
        dict
            `{variable: {state: probability}}`.

        Examples
        --------
        >>> net = BayesianNetwork([("a", "b")], {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
        >>> net.marginals()["b"]
        {0: 0.75, 1: 0.25}
        """
        codes = self._encode_evidence(evidence)
        if (probabilities := self._engine.compute_marginals(codes)) is None:
            raise self._make_zero_probability_error(codes)
        return self._decode_marginals(probabilities)

    def approximate_marginals(
        self, evidence: Evidence | None = None, samples: int = 100_000, seed: int | None = None
    ) -> Marginals:
        """Estimate every variable's posterior by likelihood weighting, at any treewidth.

        Parameters
        ----------
        evidence : mapping, optional
            Observed states by variable.
        samples : int, default=100_000
            The number of samples. An effective sample size below 100 logs a warning.
        seed : int, optional
            Seeds the sampler.

        Returns
        -------
        dict
            `{variable: {state: probability}}`.
        """
        codes = self._encode_evidence(evidence)
        sample_count = validate_integer("samples", samples, 1)
        estimates = estimate_marginals(self._get_cpds(), codes, sample_count, validate_seed(seed))
        return self._decode_marginals(estimates)

    def query(self, variables: Name, evidence: Evidence | None = None) -> dict[Name, float]:
        """Compute the exact joint posterior of some variables.

        Parameters
        ----------
        variables : name or list of names
            The query variables.
        evidence : mapping, optional
            Observed states by variable.

        Returns
        -------
        dict
            Probabilities by state, or for several variables by tuple of states.

        Examples
        --------
        >>> net = BayesianNetwork([("a", "b")], {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
        >>> net.query("a", {"b": 1})
        {0: 0.0, 1: 1.0}
        """
        codes = self._encode_evidence(evidence)
        targets = self._variables.get_indices(variables)
        if not targets or len(set(targets)) < len(targets):
            names = [self._variables[target] for target in targets]
            raise InputError("network.query.invalid_variables", variables=names)
        states = [self._states[target] for target in targets]
        if math.prod(map(len, states)) > MAX_JOINT_STATE_COUNT:
            raise InputError("network.query.too_many_states", limit=MAX_JOINT_STATE_COUNT)
        log_evidence, posterior = self._engine.query_row(targets, codes)
        if log_evidence == -np.inf:
            raise self._make_zero_probability_error(codes)
        return dict(zip(list_configurations(states), posterior.tolist(), strict=True))

    def log_probability(self, evidence: Evidence) -> float:
        """Compute the log probability of the evidence.

        Parameters
        ----------
        evidence : mapping
            Observed states by variable.

        Returns
        -------
        float
            The natural logarithm, or -inf for impossible evidence.
        """
        log_evidence, _ = self._engine.query_row((), self._encode_evidence(evidence))
        return min(log_evidence, 0.0)

    def probability(self, evidence: Evidence) -> float:
        """Compute the probability of the evidence.

        Parameters
        ----------
        evidence : mapping
            Observed states by variable.

        Returns
        -------
        float
            It can underflow to 0; `log_probability` does not.
        """
        return math.exp(self.log_probability(evidence))

    def most_probable(self, evidence: Evidence | None = None) -> MostProbableExplanation:
        """Find the most probable joint state of all unobserved variables.

        Parameters
        ----------
        evidence : mapping, optional
            Observed states by variable.

        Returns
        -------
        MostProbableExplanation
            `states` by variable, and their `probability` given the evidence.

        Examples
        --------
        >>> net = BayesianNetwork([("a", "b")], {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
        >>> net.most_probable().states
        {'a': 0, 'b': 0}
        """
        codes = self._encode_evidence(evidence)
        assignment, log_joint = self._engine.find_most_probable(codes)
        if log_joint == -np.inf:
            raise self._make_zero_probability_error(codes)
        states = self._decode_states(np.where(codes < 0, assignment, MISSING_CODE))
        log_evidence, _ = self._engine.query_row((), codes)
        return MostProbableExplanation(states, math.exp(min(log_joint - log_evidence, 0.0)))

    def predict_proba(self, data: object, target: Name) -> Array:
        """Compute the posterior of one variable for each row of evidence.

        Parameters
        ----------
        data : frame, dict of columns, list of dicts or array
            Columns for any of the variables; values may be missing. A `target` column is ignored.
        target : str or number
            The query variable.

        Returns
        -------
        ndarray of shape (n_rows, n_states)
            Columns follow `states[target]`.

        Examples
        --------
        >>> net = BayesianNetwork([("a", "b")], {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
        >>> net.predict_proba({"b": [1, None]}, "a").tolist()
        [[0.0, 1.0], [0.5, 0.5]]
        """
        variable = self._variables.get_index(target)
        codes = self._encode_table(data, ignored_variable=variable)
        result = self._engine.query_rows([variable], codes)
        if len(impossible_rows := np.flatnonzero(result.log_evidence == -np.inf)):
            row_index = int(impossible_rows[0])
            reason = self._make_zero_probability_error(codes[row_index]).message
            raise InputError("network.query.in_row", row=row_index + 1, reason=reason)
        return result.posteriors

    def predict(self, data: object, target: Name) -> Array:
        """Predict the most probable state of one variable for each row of evidence.

        Parameters
        ----------
        data, target
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
            States of `target`.
        """
        state_indices = self.predict_proba(data, target).argmax(axis=1)
        states = self._states[self._variables.get_index(target)]
        labels = np.array(states) if states.is_numeric else np.fromiter(states, object)
        predictions: Array = labels[state_indices]
        return predictions

    def score_samples(self, data: object) -> Array:
        """Compute the log probability of each row, marginalizing over missing values.

        Parameters
        ----------
        data : frame, dict of columns, list of dicts or array
            Columns for any of the variables.

        Returns
        -------
        ndarray of shape (n_rows,)
            Natural logarithms; -inf for an impossible row.
        """
        return self._engine.query_rows((), self._encode_table(data)).log_evidence

    def sample(self, n: int, seed: int | None = None) -> pl.DataFrame:
        """Draw rows by forward sampling.

        Parameters
        ----------
        n : int
            The number of rows.
        seed : int, optional
            Seeds the sampler.

        Returns
        -------
        polars.DataFrame
            One column per variable. Numeric and boolean states keep their type.

        Examples
        --------
        >>> BayesianNetwork([], {"coin": {"heads": 0.5, "tails": 0.5}}).sample(3, seed=0).shape
        (3, 1)
        """
        return sample_frame(
            self._get_components(), validate_integer("n", n, 0), validate_seed(seed)
        )

    def save(self, path: FilePath) -> None:
        """Write the network to a file, atomically.

        Parameters
        ----------
        path : str or path-like
            The suffix selects BIF (.bif), XMLBIF (.xml, .xmlbif, .bifxml) or Hugin NET (.net).
            Append .gz to compress.
        """
        write_network_file(path, self._get_components())

    @cached_property
    def _engine(self) -> InferenceEngine:
        return InferenceEngine(self._get_cpds())

    def _get_cpds(self) -> CPDSet:
        if self._cpds is None:
            raise InputError("network.not_fitted")
        return self._cpds

    def _get_components(self) -> NetworkComponents:
        return NetworkComponents(self._variables, self._states, self._get_cpds())

    def _encode_evidence(self, evidence: Evidence | None) -> Array:
        self._get_cpds()  # raises if the states are not known yet
        return encode_evidence(self._variables, self._states, evidence)

    def _encode_table(self, data: object, ignored_variable: int | None = None) -> Array:
        self._get_cpds()
        return encode_evidence_table(data, self._variables, self._states, ignored_variable)

    def _decode_states(self, codes: Array) -> dict[Name, Name]:
        entries = zip(self._variables, self._states, codes.tolist(), strict=True)
        return {name: states[code] for name, states, code in entries if code >= 0}

    def _decode_marginals(self, probabilities: Array) -> Marginals:
        remaining = iter(probabilities.tolist())
        return {
            name: dict(zip(states, remaining, strict=False))
            for name, states in zip(self._variables, self._states, strict=True)
        }

    def _make_zero_probability_error(self, codes: Array) -> InputError:
        conflict = self._decode_states(self._engine.find_minimal_conflict(codes))
        observations = [f"{name}={state}" for name, state in conflict.items()]
        return InputError("network.query.zero_probability", evidence=observations)
