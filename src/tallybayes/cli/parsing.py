"""Parsing the values of options. Each function takes the flag, to name it in errors."""

from collections.abc import Iterable

from tallybayes.exceptions import InputError
lazy from tallybayes.preprocessing.text.stop_words import STOP_WORD_LISTS
lazy from tallybayes.tables.readers.word_list import read_word_list


def parse_number(flag: str, raw_value: str) -> float:
    """Parse a number or a percentage. An integer stays an `int`, as a count is not a fraction.

    >>> [parse_number("--min-df", raw_value) for raw_value in ("1", "1.0", "5%")]
    [1, 1.0, 0.05]
    """
    try:
        if raw_value.endswith("%"):
            return float(raw_value[:-1]) / 100
        return int(raw_value) if raw_value.isdecimal() else float(raw_value)
    except ValueError:
        raise InputError("cli.not_a_number", flag=flag, value=raw_value) from None


def parse_pairs(usage: str, raw_pairs: Iterable[str]) -> dict[str, str]:
    """Split each `NAME=VALUE` at its last equals sign.

    >>> parse_pairs("--kind COLUMN=KIND", ["a=b=text"])
    {'a=b': 'text'}
    """
    pairs = {}
    for raw_pair in raw_pairs:
        name, _, value = raw_pair.replace("＝", "=").rpartition("=")
        if not name or not value:
            raise InputError("cli.not_a_pair", usage=usage, value=raw_pair)
        pairs[name.strip()] = value.strip()
    return pairs


def parse_named_numbers(usage: str, raw_pairs: Iterable[str]) -> dict[str, float]:
    """Parse `NAME=NUMBER` pairs."""
    pairs = parse_pairs(usage, raw_pairs)
    return {name: parse_number(usage, raw_value) for name, raw_value in pairs.items()}


def parse_class_value(flag: str, raw_value: str) -> float | dict[str, float]:
    """Parse `CLASS=NUMBER`, or a number without a class."""
    if "=" not in raw_value:
        return parse_number(flag, raw_value)
    return parse_named_numbers(f"{flag} CLASS=NUMBER", [raw_value])


def parse_class_values(flag: str, raw_pairs: Iterable[str]) -> dict[str, float]:
    """Parse one `CLASS=P` for each class."""
    return parse_named_numbers(f"{flag} CLASS=P", raw_pairs)


def parse_costs(flag: str, raw_pairs: Iterable[str]) -> dict[str | tuple[str, ...], float]:
    """Parse `TRUE=N` and `TRUE:CHOSEN=N`.

    >>> parse_costs("--cost", ["ill:well=5", "well=2"])
    {('ill', 'well'): 5, 'well': 2}
    """
    costs = parse_named_numbers(f"{flag} TRUE:CHOSEN=N", raw_pairs)
    return {tuple(key.split(":", 1)) if ":" in key else key: cost for key, cost in costs.items()}


def parse_ngram_range(flag: str, raw_value: str) -> tuple[int, int]:
    """Parse `MIN,MAX`, `MIN-MAX`, or `MAX` with a minimum of 1."""
    lengths = raw_value.replace("-", ",").replace("，", ",").split(",")
    if len(lengths) > 2 or not all(length.strip().isdecimal() for length in lengths):
        raise InputError("cli.invalid_ngram_range", flag=flag, value=raw_value)
    min_length = int(lengths[0]) if len(lengths) == 2 else 1
    return min_length, int(lengths[-1])


def parse_optional_string(flag: str, raw_value: str) -> str | None:
    """Return None for the word `none`."""
    return None if raw_value == "none" else raw_value


def parse_stop_words(flag: str, raw_value: str) -> str | list[str]:
    """Return the name of a built-in list, or else the words in the file of that name."""
    return raw_value if raw_value in STOP_WORD_LISTS else parse_word_file(flag, raw_value)


def parse_word_file(flag: str, raw_value: str) -> list[str]:
    """Return the words in the file `raw_value`."""
    return read_word_list(raw_value)
