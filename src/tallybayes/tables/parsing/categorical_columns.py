"""Parsing a column as categories: normalize its strings, mask missing ones and merge variants."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Message, Parameter
from tallybayes.tables.messages import join_messages
from tallybayes.tables.parsing.categories import (
    are_literals,
    are_normalized,
    are_uppercase_codes,
    canonicalize_literals,
    filter_unnormalized,
    group_variants,
    match_known_categories,
    normalize_category,
    select_merges,
)
from tallybayes.tables.parsing.context import ParseContext
from tallybayes.tables.parsing.missing_values import MISSING_MARKERS, MISSING_SYMBOLS
from tallybayes.tables.parsing.unique_strings import collect_unique_strings, get_all_unique_strings
from tallybayes.tables.schema import ColumnSpec

_MAX_REPORTED_MERGES = 8
_MAX_MASKED_REPLACEMENTS = 4


def parse_categories(
    values: pl.Series, context: ParseContext, spec: ColumnSpec | None = None
) -> pl.Series:
    """Parse a column as category strings. `spec` is None if the column's type was inferred."""
    name = values.name
    # The strings of a typed format are exact, unlike those that this function casts.
    is_exact = context.conventions.is_typed and values.dtype == pl.String
    if name in context.unique_strings and not context.conventions.na:
        strings = context.unique_strings[name]
    else:
        values = values.fill_nan(None) if values.dtype.is_float() else values
        values = context.mask_user_na(values).cast(pl.String)
        strings = collect_unique_strings([values])[name]
    known_categories = set(spec.categories if spec else ())
    is_declared = spec is not None and not known_categories
    markers = _get_missing_markers(name, is_declared or is_exact, context)
    if strings is not None and _are_final_categories(strings, known_categories, markers):
        return values

    # Case can be significant in identifiers, so a high-cardinality column is only normalized.
    is_low_cardinality = strings is not None
    if strings is None:
        candidates = values if known_categories else filter_unnormalized(values, markers)
        strings = get_all_unique_strings(candidates)
    normalized = {
        string: string if is_exact or string in known_categories else normalize_category(string)
        for string in strings
    }
    categories = set(normalized.values()) - {""}
    observed_markers = markers.intersection(categories) - known_categories
    categories -= observed_markers
    has_na = is_low_cardinality and "NA" in observed_markers
    if has_na and are_uppercase_codes(categories | known_categories):
        observed_markers -= {"NA"}
        categories.add("NA")
        na = Parameter("na", ("NA",))
        context.add_diagnostic(Diagnostic("tables.na_category", name, values={"na": na}))
    context.report_missing_markers(name, sorted(observed_markers))
    canonical = {}
    if is_low_cardinality:
        canonical = canonicalize_literals(categories | known_categories, not is_exact)
    category_by_string = {
        string: category if category in known_categories else canonical.get(category, category)
        for string, category in normalized.items()
        if category in categories
    }

    # In a later batch of training data, variants merge on the same evidence as in the first.
    known_counts = dict(zip(spec.categories, spec.counts, strict=False)) if spec else {}
    merges = {}
    if not known_counts or are_literals(categories | known_categories):
        merges = match_known_categories(category_by_string.values(), known_categories, not is_exact)
    if is_low_cardinality and not is_exact and not is_declared:
        unmatched = {
            string: category
            for string, category in category_by_string.items()
            if category not in merges and (known_counts or category not in known_categories)
        }
        merges |= _merge_variants(values, unmatched, known_counts, context)
    if merges:
        _report_merges(name, merges, context)
        category_by_string = {
            string: merges.get(category, category)
            for string, category in category_by_string.items()
        }
    replacements = {
        string: replacement
        for string in strings
        if (replacement := category_by_string.get(string)) != string
    }
    return _replace_strings(values, replacements)


def _get_missing_markers(name: str, is_declared: bool, context: ParseContext) -> frozenset[str]:
    """Words such as "NA" are categories if `is_declared`, and all strings if the format says so."""
    if name in context.table.categorical_columns:
        return frozenset()
    return MISSING_SYMBOLS if is_declared else MISSING_MARKERS


def _are_final_categories(
    strings: list[str], known_categories: set[str], markers: frozenset[str]
) -> bool:
    if known_categories:
        return known_categories.issuperset(strings) and "" not in known_categories
    return markers.isdisjoint(strings) and are_normalized(strings)


def _merge_variants(
    values: pl.Series,
    category_by_string: dict[str, str],
    known_counts: Mapping[str, int],
    context: ParseContext,
) -> dict[str, str]:
    """Map case and width variants to one category. The keys of `known_counts` stay unchanged."""
    groups = group_variants(dict.fromkeys([*known_counts, *category_by_string.values()]))
    if not groups:
        return {}
    counts = Counter(known_counts)
    for string, count in values.alias("value").value_counts().rows():
        if string in category_by_string:
            counts[category_by_string[string]] += count
    merges: dict[str, str] = {}
    for variants in groups:
        group_merges = _redirect_merges(select_merges(variants, counts), known_counts)
        merges |= group_merges
        distinct_variants = [variant for variant in variants if variant not in group_merges]
        if len(distinct_variants) > 1:
            details = {"spellings": distinct_variants}
            context.add_diagnostic(Diagnostic("tables.kept_apart", values.name, details))
    return merges


def _redirect_merges(merges: dict[str, str], known_categories: Collection[str]) -> dict[str, str]:
    """Make a known category the target of `merges`, because an earlier batch has used it."""
    variants = [*dict.fromkeys(merges.values()), *merges]
    target = next((variant for variant in variants if variant in known_categories), None)
    if target is None:
        return merges
    return {variant: target for variant in variants if variant not in known_categories}


def _report_merges(column_name: str, merges: dict[str, str], context: ParseContext) -> None:
    examples = join_messages(
        Message("tables.category.merge", variant=variant, category=category)
        for variant, category in islice(merges.items(), _MAX_REPORTED_MERGES)
    )
    context.add_diagnostic(
        Diagnostic("tables.merged", column_name, {"spellings": merges}, {"examples": examples})
    )


def _replace_strings(values: pl.Series, replacements: Mapping[str, str | None]) -> pl.Series:
    """Apply `replacements`. A few masked assignments are faster than `Series.replace`."""
    is_chained = not replacements.keys().isdisjoint(replacements.values())
    if is_chained or len(replacements) > _MAX_MASKED_REPLACEMENTS:
        new_strings = pl.Series(list(replacements.values()), dtype=pl.String)
        return values.replace(list(replacements), new_strings)
    for old_string, new_string in replacements.items():
        values = values.set(values.eq_missing(old_string), new_string)
    return values
