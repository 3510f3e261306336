"""Validation of the scalar parameters and edge lists of the network API."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from tallybayes.exceptions import InputError
from tallybayes.i18n import Parameter
from tallybayes.network.variables import Edge

MAX_PARAMETER_VALUE = 1e12


def validate_integer(name: str, value: object, minimum: int) -> int:
    """Return the parameter `name` as an `int` of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(
            "network.parameter.not_integer", parameter=Parameter(name), minimum=minimum, value=value
        )
    return int(value)


def validate_positive(name: str, value: object, maximum: float = MAX_PARAMETER_VALUE) -> float:
    """Return the parameter `name` as a `float` in (0, `maximum`]."""
    if not isinstance(value, Real) or not 0 < float(value) <= maximum:
        raise InputError(
            "network.parameter.not_positive",
            parameter=Parameter(name),
            maximum=maximum,
            value=value,
        )
    return float(value)


def validate_seed(seed: object) -> int | None:
    """Return `seed` as a non-negative `int`, or None."""
    return None if seed is None else validate_integer("seed", seed, 0)


def validate_edges(edges: Iterable[Any]) -> list[Edge]:
    """Return `edges` as a list of (parent, child) tuples."""
    pairs = []
    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise InputError("network.graph.invalid_edge", edge=edge)
        parent, child = edge
        pairs.append((parent, child))
    return pairs
