"""Normalizing, deduplicating and matching column names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence


def fold_string(string: str) -> str:
    """Apply NFKC normalization, strip surrounding whitespace and fold case."""
    return unicodedata.normalize("NFKC", string).strip().casefold()


def make_name_key(name: str) -> str:
    """Return the key under which variants of a column name compare equal.

    >>> make_name_key("Sepal Length ") == make_name_key("sepal_length")
    True
    """
    return re.sub(r"[\s_]+", " ", _escape_selector(fold_string(name)))


def _escape_selector(name: str) -> str:
    """Append `_` to `*` and `^...$`, which Polars would interpret as column selectors."""
    is_selector = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"{name}_" if is_selector else name


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return the first of `name`, `name_2`, `name_3` ... that is not in `used_names`."""
    candidate = name
    suffix = 1
    while candidate in used_names:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate


def deduplicate_names(raw_names: Sequence[str]) -> list[str]:
    """Trim the names, name empty ones by their position, and number duplicates.

    >>> deduplicate_names(["a ", "", "a", "a_2"])
    ['a', 'column_2', 'a_3', 'a_2']
    """
    names = [_escape_selector(unicodedata.normalize("NFC", name).strip()) for name in raw_names]
    used_names = set(names)
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        if not name or name in unique_names:
            name = make_unique_name(name or f"column_{position}", used_names)
            used_names.add(name)
        unique_names[name] = None
    return list(unique_names)


def match_names(requested_names: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each requested name to the equal name in `names`, or else to the only equivalent one.

    >>> match_names(["age", "weight"], ["Age", "height"])
    {'age': 'Age'}
    """
    available_names = set(names)
    requested_names = list(dict.fromkeys(requested_names))
    matches = {name: name for name in requested_names if name in available_names}
    if len(matches) == len(requested_names):
        return matches
    names_by_key = defaultdict(list)
    for name in names:
        if name not in matches:
            names_by_key[make_name_key(name)].append(name)
    for name in requested_names:
        if name not in matches:
            candidates = names_by_key.pop(make_name_key(name), [])
            if len(candidates) == 1:
                matches[name] = candidates[0]
    return matches


def find_name(name_or_position: str, names: Sequence[str]) -> str | None:
    """Return the matching name in `names`, or else the name at that 1-based position."""
    if matches := match_names([name_or_position], names):
        return matches[name_or_position]
    if name_or_position.isdecimal() and 1 <= int(name_or_position) <= len(names):
        return names[int(name_or_position) - 1]
    return None
