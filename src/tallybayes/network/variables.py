"""Names of variables and states, and their integer indices."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import is_missing
lazy from tallybayes.preprocessing.encoding import get_category_name

type Name = Any  # of a variable or a state: a string, a number or a boolean
type Edge = tuple[Name, Name]
type Evidence = Mapping[Name, Name]

MISSING_CODE = -1

# `is_missing` is slow compared with a single query, and ambiguous for an array.
_NEVER_MISSING_TYPES = str, int, np.ndarray


def _is_missing_name(name: Name) -> bool:
    return not isinstance(name, _NEVER_MISSING_TYPES) and is_missing(name)


class NameIndex(tuple[Name, ...]):
    """An ordered set of names. Lookup also matches a name's text form: "10" finds 10."""

    _noun: Message  # what one name denotes, for error messages
    _indices: dict[Name, int]

    @classmethod
    def from_variables(cls, names: Iterable[Name]) -> Self:
        """Return the index of a network's variables."""
        return cls._from_names(names, Message("network.noun.variable"))

    @classmethod
    def from_columns(cls, names: Iterable[Name]) -> Self:
        """Return the index of a table's columns."""
        return cls._from_names(names, Message("network.noun.column"))

    @classmethod
    def from_states(cls, variable: Name, states: Iterable[Name]) -> Self:
        """Return the index of the `states` of `variable`, which must be ordered and non-empty."""
        if type(states) is not list and (
            isinstance(states, str | set) or not isinstance(states, Iterable)
        ):
            raise InputError("network.names.states_not_list", variable=variable)
        names = cls._from_names(states, Message("network.noun.state", variable=variable))
        if not names:
            raise InputError("network.names.no_states", variable=variable)
        return names

    @classmethod
    def _from_names(cls, names: Iterable[Name], noun: Message) -> Self:
        self = cls(names)
        indices = {name: index for index, name in enumerate(self) if type(name) is str}
        if len(indices) < len(self):  # non-strings or duplicates need the full validation
            self = cls(name.item() if isinstance(name, np.generic) else name for name in self)
            self._validate_names(noun)
            indices = {name: index for index, name in enumerate(self)}
        self._noun = noun
        self._indices = indices
        return self

    def _validate_names(self, noun: Message) -> None:
        seen_names = set()
        seen_strings = set()
        for name in self:
            if isinstance(name, list | dict | set | np.ndarray) or _is_missing_name(name):
                raise InputError("network.names.invalid", name=name, noun=noun)
            if name in seen_names or str(name) in seen_strings:
                raise InputError("network.names.duplicate", name=name, noun=noun)
            seen_names.add(name)
            seen_strings.add(str(name))

    @cached_property
    def _indices_by_category_name(self) -> dict[str | None, int]:
        # Reversed, so that the first of several equivalent names wins.
        return {get_category_name(self[index]): index for index in reversed(range(len(self)))}

    @property
    def is_numeric(self) -> bool:
        """Whether the names are all integers, all floats or all booleans."""
        return set(map(type, self)) in ({int}, {float}, {bool})

    def find_index(self, name: Name) -> int | None:
        """Return the index of `name`, or None if it is unknown."""
        try:
            index = self._indices.get(name)
        except TypeError:  # unhashable
            return None
        if index is None:
            return self._indices_by_category_name.get(get_category_name(name))
        return index

    def get_index(self, name: Name) -> int:
        """Return the index of `name`, or raise `InputError` if it is unknown."""
        if (index := self.find_index(name)) is None:
            raise InputError(
                "network.names.unknown",
                name=str(name)[:60],
                noun=self._noun,
                suggestion=suggest_name(name, self),
            )
        return index

    def get_code(self, name: Name) -> int:
        """Return the index of `name`, or `MISSING_CODE` if it is a missing value."""
        return MISSING_CODE if _is_missing_name(name) else self.get_index(name)

    def get_indices(self, names: Name | Iterable[Name]) -> list[int]:
        """Return the indices of one name or of an iterable of names."""
        is_scalar = isinstance(names, str) or not isinstance(names, Iterable)
        if is_scalar or (isinstance(names, tuple) and self.find_index(names) is not None):
            return [self.get_index(names)]
        return [self.get_index(name) for name in names]


def encode_evidence(
    variables: NameIndex, states: Sequence[NameIndex], evidence: Evidence | None
) -> Array:
    """Return the state code of each variable, with `MISSING_CODE` for the unobserved ones."""
    codes = np.empty(len(variables), np.int32)
    codes.fill(MISSING_CODE)
    if evidence is None:
        return codes
    if not hasattr(evidence, "items"):
        raise InputError("network.query.evidence_not_mapping", type_name=type(evidence).__name__)
    for name, state in evidence.items():
        variable = variables.get_index(name)
        if (code := states[variable].get_code(state)) >= 0:
            codes[variable] = code
    return codes
