"""Upgrading the JSON document of an earlier format, one version at a time.

A migration works on plain JSON and imports no model class, so later refactoring cannot break it.
"""

from collections.abc import Callable
from typing import Any

from tallybayes.exceptions import InputError

# Format 1 used the names of Python classes and attributes. Each entry gives the tag in format 2,
# and the fields whose names differ.
_FORMAT_1_RECORDS: dict[str, tuple[str, dict[str, str]]] = {
    "array": ("array", {"number": "index"}),
    "Model": (
        "model",
        {
            "terms": "likelihoods",
            "tallies": "statistics",
            "head": "smoothing",
            "totals": "class_totals",
            "names": "column_names",
            "declared": "has_fixed_classes",
            "origin": "metadata",
            "rule": "decision_rule",
            "class_weights": "class_weight_factors",
        },
    ),
    "Curves": ("curve_calibration", {}),
    "Head": ("smoothing_params", {}),
    "Rule": ("decision_rule", {"least_log_odds": "min_log_odds"}),
    "Temperature": ("temperature_calibration", {}),
    "Categorical": ("categorical_likelihood", {"codes": "uses_codes"}),
    "Counts": ("count_likelihood", {}),
    "Density": ("kernel_density_likelihood", {}),
    "Gaussian": ("gaussian_likelihood", {}),
    "Text": ("text_likelihood", {"tokeniser": "tokenizer", "closed": "has_fixed_vocabulary"}),
    "Tokeniser": ("tokenizer", {}),
    "Transform": ("power_transform", {"kind": "method"}),
    "Weighting": ("term_weighting", {}),
    "KeyedCounts": (
        "keyed_counts",
        {"uses": "row_counts", "missing": "missing_weights", "fixed": "has_fixed_keys"},
    ),
    "Levels": ("category_index", {}),
    "Moments": ("gaussian_moments", {"peaks": "peak_squares"}),
    "Sums": ("column_sums", {"missing": "missing_weights"}),
    "Vocabulary": ("vocabulary", {}),
    "CellCounts": (
        "tree_node_statistics",
        {"products": "cross_products", "newcomers": "unseen_categories"},
    ),
    "Cells": (
        "additive_tree_likelihood",
        {"codings": "codebooks", "steps": "splits", "unit": "unit_weight"},
    ),
    "Codebook": ("codebook", {"edges": "bin_edges", "names": "categories"}),
    "Punctuated": ("punctuation_tokenizer", {}),
    "Step": (
        "tree_split",
        {
            "groups": "branches",
            "slots": "children",
            "trend": "normal_scores",
            "axes": "lda_features",
        },
    ),
    "WordCounts": (
        "term_presence_statistics",
        {"documents": "document_frequencies", "planned": "fitted_class_indices"},
    ),
    "Words": (
        "additive_text_likelihood",
        {
            "tokeniser": "tokenizer",
            "weights": "variant_weights",
            "unit": "unit_weight",
            "base": "intercepts",
            "corrections": "svm_coefficients",
            "lexicon": "svm_vocabulary",
            "correction_weight": "svm_weight",
        },
    ),
    "Averaged": ("averaged_structure", {"width": "column_count"}),
    "Coding": ("discrete_encoder", {"kinds": "column_types", "edges": "bin_edges"}),
    "Dependent": ("semi_naive_likelihood", {"coding": "encoder"}),
    "Graph": ("dependency_graph", {}),
    "JointCounts": (
        "joint_count_statistics",
        {
            "levels": "categories",
            "families": "family_ids",
            "cells": "category_ids",
            "uses": "row_counts",
        },
    ),
}
# The fields that format 2 added, by tag, with the values that preserve the predictions of format 1.
_FORMAT_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "categorical_likelihood": {"ordinal_indices": {"type": "tuple", "items": []}},
    "codebook": {"is_ordinal": False},
    "discrete_encoder": {"ordinal_indices": {"type": "tuple", "items": []}},
}


def migrate_document(model_node: Any, version: int) -> Any:
    """Return the `model` node of a file of format `version` in the current format."""
    if version < 1:
        raise InputError("persistence.damage.version", version=version)
    for migrate in _MIGRATIONS[version - 1 :]:
        model_node = migrate(model_node)
    return model_node


def _migrate_format_1(model_node: Any) -> Any:
    model_node = _rename_format_1_records(model_node)
    model_node["metadata"] = _convert_format_1_origin(dict(model_node["metadata"]["items"]))
    return model_node


def _rename_format_1_records(node: Any) -> Any:
    if isinstance(node, list):
        return [_rename_format_1_records(item) for item in node]
    if not isinstance(node, dict):
        return node
    tag, field_names = _FORMAT_1_RECORDS.get(node["type"], (node["type"], {}))
    record = {
        field_names.get(name, name): _rename_format_1_records(value) for name, value in node.items()
    }
    return _FORMAT_1_DEFAULTS.get(tag, {}) | record | {"type": tag}


def _convert_format_1_origin(origin: dict[str, Any]) -> dict[str, Any]:
    """Convert the untyped `origin` mapping, in which most keys were optional, to a record."""
    wrappers = [
        {"type": "wrapper_record", "estimator_name": name, "params": params}
        for name, params in origin.get("wrappers", ())
    ]
    return {
        "type": "model_metadata",
        "estimator_name": origin["estimator"],
        "params": origin["settings"],
        "wrappers": {"type": "tuple", "items": wrappers},
        "input_schema": origin.get("habits", {"type": "dict", "items": []}),
        "tuning_class_rows": origin.get("tuned_on"),
        "changed_row_count": origin.get("changed_rows", 0),
        "vocabulary_limit": origin.get("pruned"),
        "value_ranges": {"type": "dict", "items": []},
    }


# The migration at index i upgrades format i + 1.
_MIGRATIONS: list[Callable[[Any], Any]] = [_migrate_format_1]
