"""The strings that denote a missing value."""

from tallybayes.tables.column_names import fold_string

# Missing in numeric and categorical columns.
MISSING_SYMBOLS = frozenset({"?", "n/a", "N/A", "#N/A", "<NA>", "\\N", "NaN", "NULL"})
# Missing unless the column is declared categorical, because these words can be categories.
MISSING_MARKERS = MISSING_SYMBOLS | {"NA", "nan", "null"}
# Missing in numeric columns, after `fold_string`.
NUMERIC_MISSING_MARKERS = frozenset(
    {fold_string(marker) for marker in MISSING_MARKERS}
    | {"", "-", "--", "---", "–", "—", "——", ".", "..", "...", "/", "n.a.", "none", "nil"}
    | {"missing", "unknown", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"缺失", "缺", "空", "无", "未知", "暂无"}
)


def is_missing_number(cell: str) -> bool:
    """Return whether `cell` denotes a missing value in a numeric column."""
    return fold_string(cell) in NUMERIC_MISSING_MARKERS
