"""Escaping of names for other programs, and exact formatting of probabilities.

BIF and NET restrict the characters of a name, and no format has types. `(0, 5]` is therefore
written as `_28_0_2C__20_5_5D_`, and the variable gets a property that maps escaped names to the
original ones, as percent-encoded JSON.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, islice
from typing import NamedTuple
from urllib.parse import quote, unquote

from tallybayes.exceptions import InputError
from tallybayes.network.cpds import CPDSet, NetworkComponents
from tallybayes.network.variables import Name

NAMES_PROPERTY = "tallybayes_names"
_KEYWORDS = {
    *("network", "variable", "probability", "property", "type", "discrete", "table", "default"),
    *("net", "node", "potential", "states", "data", "label", "continuous", "decision", "utility"),
    "class",
}
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STATE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*|-?[0-9]+|[0-9]+_[A-Za-z0-9_]*")
_STRIPPED_TEXT = re.compile(r"\S(?:.*\S)?")


class EscapedVariable(NamedTuple):
    """A variable's names as written to a file."""

    name: str
    states: Sequence[str]
    name_property: str  # empty if nothing was escaped


def escape_variables(
    network: NetworkComponents, allow_printable: bool = False
) -> list[EscapedVariable]:
    """Escape all names. `allow_printable` is for a format that accepts any printable name."""
    escaped_names = _escape_names(
        network.variables, _STRIPPED_TEXT if allow_printable else _IDENTIFIER
    )
    state_pattern = _STRIPPED_TEXT if allow_printable else _STATE_NAME
    valid_states = {
        state
        for state in set().union(*network.states)
        if type(state) is str and _is_valid_name(state_pattern, state)
    }
    escaped_variables = []
    for escaped_name, name, states in zip(
        escaped_names, network.variables, network.states, strict=True
    ):
        if escaped_name == name and valid_states.issuperset(states):
            escaped_variables.append(EscapedVariable(escaped_name, states, ""))
            continue
        escaped_states = _escape_names(states, state_pattern)
        original_name = _to_json_scalar(name)
        state_pairs = zip(escaped_states, map(_to_json_scalar, states), strict=True)
        state_mapping = {escaped: state for escaped, state in state_pairs if escaped != state}
        name_property = ""
        if original_name != escaped_name or state_mapping:
            mappings = [{escaped_name: original_name}, state_mapping]
            name_property = quote(json.dumps(mappings, separators=(",", ":")), safe="")
        escaped_variables.append(EscapedVariable(escaped_name, escaped_states, name_property))
    return escaped_variables


def restore_names(name: str, states: Sequence[str], name_property: str) -> tuple[Name, list[Name]]:
    """Return a variable's original name and states. Names edited since the export are kept."""
    try:
        name_mapping, state_mapping = json.loads(unquote(name_property))
        original_states = [_to_json_scalar(state_mapping.get(state, state)) for state in states]
        return _to_json_scalar(name_mapping.get(name, name)), original_states
    except ValueError, TypeError, AttributeError, RecursionError:
        raise InputError("network.file.invalid_property", name=NAMES_PROPERTY) from None


def format_cpd_rows(cpds: CPDSet, separator: str) -> Iterator[list[str]]:
    """Yield the rows of each CPD as strings, with digits that round-trip exactly."""
    values = cpds.values.tolist()
    strings_by_value = {value: repr(value) for value in set(values)}  # most values repeat
    strings = map(strings_by_value.__getitem__, values)
    for cardinality, row_count in zip(cpds.cardinalities, cpds.row_counts, strict=True):
        rows = islice(batched(strings, cardinality, strict=True), row_count)
        yield list(map(separator.join, rows))


def _to_json_scalar(name: Name) -> Name:
    is_number = isinstance(name, int) or (isinstance(name, float) and math.isfinite(name))
    return name if is_number else str(name)


def _is_valid_name(pattern: re.Pattern[str], text: str) -> bool:
    is_reserved = pattern is not _STRIPPED_TEXT and text in _KEYWORDS
    return bool(pattern.fullmatch(text)) and text.isprintable() and not is_reserved


def _escape_names(names: Iterable[Name], pattern: re.Pattern[str]) -> list[str]:
    """Return distinct strings that match `pattern`. Valid names are unchanged."""
    is_valid = partial(_is_valid_name, pattern)
    texts = list(map(str, names))
    valid_texts = set(filter(is_valid, texts))
    used_texts = set(valid_texts)
    for index, text in enumerate(texts):
        if text in valid_texts:
            continue
        escaped = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):X}_", text)
        if not (is_valid(escaped) and _IDENTIFIER.fullmatch(escaped)):
            escaped = f"_{escaped}"
        while escaped in used_texts:
            escaped += "_"
        used_texts.add(escaped)
        texts[index] = escaped
    return texts
