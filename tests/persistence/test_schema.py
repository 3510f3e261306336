"""The declared records are the ones that the manual specifies."""

import re
from pathlib import Path

import pytest

import tallybayes.persistence.schema  # noqa: F401  # registers the records
from tallybayes.utils.serialization import SCHEMAS_BY_TAG, serializable

MANUAL_PAGE = Path(__file__).resolve().parents[2] / "docs" / "model-file.md"


def test_records_match_the_manual():
    """A difference is a change of format, which needs a migration once the format is released."""
    section = MANUAL_PAGE.read_text("utf-8").partition("## Records")[2]
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)
    documented = {tag: re.findall(r"`(\w+)`", fields) for tag, fields in rows}
    declared = {
        tag: list(schema.attributes)
        for tag, schema in SCHEMAS_BY_TAG.items()
        if schema.cls.__module__.startswith("tallybayes.")
    }
    assert declared == documented


def test_duplicate_tag_is_rejected():
    with pytest.raises(ValueError, match="tag='model' is already declared"):
        serializable("model")(object)
