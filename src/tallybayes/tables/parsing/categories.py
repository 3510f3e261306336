"""Heuristics for strings: which ones are the same category, and which columns are free text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

import polars as pl

from tallybayes.tables.column_names import fold_string

MIN_MEAN_TEXT_BYTES = 24

_TEXT_SAMPLE_ROWS = 2000
_MAX_SAMPLE_CATEGORIES = 100
_MIN_VARIANT_FREQUENCY_RATIO = 10
_INTEGER_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_UNFORMATTED_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e[-+]\d+)?")
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1)+")
# Matches every string that a normalization changes, in both Python and Polars.
_MAY_BE_UNNORMALIZED = re.compile("[^ -~\u4e00-\u9fff]|^ | $|^$|\\.0+$|^(?i:true|false)$")
_BINARY_VOCABULARIES = (
    {"y", "n", "yes", "no"},
    {"t", "f", "true", "false"},
    {"m", "f", "male", "female"},
)
_BINARY_WORDS = frozenset({"yes", "true", "false", "male", "female"})
_UPPERCASE_CODE = re.compile(r"[A-Z][A-Z0-9]{1,4}")
_HALF_WIDTH_FORMS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}
# The apostrophe that CSV output adds to text that a spreadsheet would evaluate.
_FORMULA_ESCAPE = re.compile(r"^'\s*(?=[=+\-@])")


def is_free_text(values: pl.Series) -> bool:
    """Return whether the first strings are long and of high cardinality."""
    sample = (values.drop_nulls() if values.has_nulls() else values).head(_TEXT_SAMPLE_ROWS)
    if sample.n_unique() <= min(_MAX_SAMPLE_CATEGORIES, len(sample) / 2):
        return False
    return sample.str.len_bytes().sum() >= MIN_MEAN_TEXT_BYTES * len(sample)


def normalize_category(string: str) -> str:
    """Apply NFC and strip whitespace.

    >>> [normalize_category(string) for string in (" 1.0", "007", "TRUE")]
    ['1.0', '007', 'TRUE']
    """
    return unicodedata.normalize("NFC", string).strip().strip("\0")


def canonicalize_literals(categories: Collection[str], allow_merges: bool) -> dict[str, str]:
    """Return the canonical forms that differ, if all `categories` are Booleans or numbers.

    Among other strings, or next to fractions, 250 and 250.0 are distinct codes.

    >>> canonicalize_literals(["1", "1.0"], True), canonicalize_literals(["1", "1.0", "V5"], True)
    ({'1.0': '1'}, {})
    """
    if all(category.lower() in _BOOLEAN_VALUES for category in categories):
        canonical = {category: category.lower() for category in categories}
    elif all(map(_UNFORMATTED_NUMBER.fullmatch, categories)):
        canonical = {
            category: match[1] if (match := _INTEGER_WITH_POINT.fullmatch(category)) else category
            for category in categories
        }
        allow_merges = allow_merges and not any("." in form for form in canonical.values())
    else:
        return {}
    if not allow_merges and len(set(canonical.values())) < len(canonical):
        return {}
    return {category: form for category, form in canonical.items() if category != form}


def are_literals(categories: Collection[str]) -> bool:
    """Return whether each of `categories` is an unformatted number or a Boolean."""
    return all(
        category.lower() in _BOOLEAN_VALUES or _UNFORMATTED_NUMBER.fullmatch(category)
        for category in categories
    )


def are_uppercase_codes(categories: Collection[str]) -> bool:
    """Return whether `categories` are codes such as EU and APAC, among which NA is one more."""
    return all(map(_UPPERCASE_CODE.fullmatch, categories)) and not _is_binary(categories)


def are_normalized(strings: Collection[str]) -> bool:
    """Return True only if all `strings` are normalized and no two differ only in case."""
    has_case_variants = len(set(map(str.lower, strings))) < len(strings)
    return not has_case_variants and not any(map(_MAY_BE_UNNORMALIZED.search, strings))


def filter_unnormalized(values: pl.Series, markers: Collection[str]) -> pl.Series:
    """Return the values that a normalization may change or that are in `markers`."""
    marker_pattern = "|".join(map(pl.escape_regex, sorted(markers)))
    pattern = f"{_MAY_BE_UNNORMALIZED.pattern}|^(?:{marker_pattern})$"
    return values.filter(values.str.contains(pattern))


def group_variants(categories: Collection[str]) -> list[list[str]]:
    """Return the groups of categories that differ only in case or width, in input order."""
    groups = defaultdict(list)
    for category in categories:
        groups[fold_string(category)].append(category)
    return [variants for variants in groups.values() if len(variants) > 1]


def select_merges(variants: list[str], counts: Mapping[str, int]) -> dict[str, str]:
    """Map each of the `variants` for which there is evidence of one value to the most frequent.

    `counts` has the frequency of each category of the column. The evidence is a difference in
    width only, a vocabulary such as yes and no, or the low frequency of a typing error.

    >>> select_merges(["Co", "CO", "co"], {"Co": 50, "CO": 40, "co": 1})
    {}
    >>> select_merges(["Red", "red"], {"Red": 2, "red": 40})
    {'Red': 'red'}
    """
    mode = max(variants, key=counts.__getitem__)
    others = [variant for variant in variants if variant != mode]
    if fold_string(mode) in _BINARY_WORDS or _is_binary(counts):
        return dict.fromkeys(others, mode)
    half_width_mode = mode.translate(_HALF_WIDTH_FORMS)
    width_variants = [
        variant for variant in others if variant.translate(_HALF_WIDTH_FORMS) == half_width_mode
    ]
    max_count = max(counts[mode] / _MIN_VARIANT_FREQUENCY_RATIO, min(1, counts[mode] - 1))
    are_rare = all(counts[variant] <= max_count for variant in set(others) - set(width_variants))
    return dict.fromkeys(others if are_rare and not _is_genotype(mode) else width_variants, mode)


def _is_genotype(category: str) -> bool:
    return _GENOTYPE.fullmatch(fold_string(category)) is not None


def _is_binary(categories: Collection[str]) -> bool:
    folded_categories = set(map(fold_string, categories))
    return any(folded_categories <= vocabulary for vocabulary in _BINARY_VOCABULARIES)


def match_known_categories(
    categories: Collection[str], known_categories: Collection[str], ignore_case: bool = True
) -> dict[str, str]:
    """Map each unseen category to the known one that is equivalent, if there is exactly one.

    Case is significant without `ignore_case`, or if it distinguishes two `known_categories`.

    >>> match_known_categories(["YES", "1.50", "new"], ["yes", "1.5"])
    {'1.50': '1.5', 'YES': 'yes'}
    """
    if not known_categories:
        return {}
    unseen_categories = set(categories).difference(known_categories)
    if not unseen_categories:
        return {}
    ignore_case = ignore_case and len(set(map(str.lower, known_categories))) == len(
        set(known_categories)
    )
    known_by_key = defaultdict(list)
    for category in known_categories:
        known_by_key[_make_category_key(category, ignore_case)].append(category)
    matches = {}
    for category in sorted(unseen_categories):
        candidates = known_by_key.get(_make_category_key(category, ignore_case), [])
        if len(candidates) == 1 and not (ignore_case and _is_genotype(category)):
            matches[category] = candidates[0]
    return matches


def _make_category_key(category: str, ignore_case: bool) -> str | float:
    """Return the numeric value of a number or a Boolean, and otherwise the normalized string."""
    key = _FORMULA_ESCAPE.sub("", normalize_category(category).translate(_HALF_WIDTH_FORMS))
    folded_key = fold_string(key)
    if _UNFORMATTED_NUMBER.fullmatch(folded_key):
        return float(folded_key)
    return _BOOLEAN_VALUES.get(folded_key, folded_key if ignore_case else key)


def cast_booleans(categories: pl.Series) -> pl.Series:
    """Cast normalized categories to Boolean if all of them are "true" or "false"."""
    if categories[0] not in (None, "true", "false"):
        return categories
    is_true = categories == "true"
    boolean_count = (is_true | (categories == "false")).sum()
    return is_true if 0 < boolean_count == categories.count() else categories
