"""The reader of SPSS and Stata files, through pyreadstat."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.column_names import match_names
from tallybayes.tables.limits import check_shape
from tallybayes.tables.locations import ReadError
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest

type StatisticalFormat = Literal["spss", "stata"]

_SPSS_SIGNATURE = re.compile(rb"\$FL[23]@\(#\)")
# Before Stata 13, a file starts with its format version, its byte order and the file type 1.
_STATA_SIGNATURE = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")
_DISPLAY_NAMES = {"spss": "SPSS", "stata": "Stata"}


def detect_statistical_format(sample: bytes, path: Path) -> StatisticalFormat | None:
    """Return the format that the first bytes or the suffix indicate, if any."""
    if _SPSS_SIGNATURE.match(sample) or path.suffix.lower() in (".sav", ".zsav"):
        return "spss"
    return "stata" if _STATA_SIGNATURE.match(sample) or path.suffix.lower() == ".dta" else None


def read_statistical_file(
    content: bytes, file_format: StatisticalFormat, request: ReadRequest
) -> RawTable:
    """Read a file. A variable whose values all have value labels is categorical."""
    display_name = _DISPLAY_NAMES[file_format]
    try:
        import pyreadstat  # noqa: PLC0415
    except ImportError:
        raise ReadError("formats.source.missing_extra", format_name=display_name) from None
    read_file: Any = pyreadstat.read_sav if file_format == "spss" else pyreadstat.read_dta
    options = {"encoding": request.options.encoding, "output_format": "polars"}
    try:
        _, metadata = read_file(io.BytesIO(content), metadataonly=True, **options)
        check_shape(metadata.number_columns, metadata.number_rows or 0)
        frame, metadata = read_file(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ReadError(
            "formats.source.invalid_file", format_name=display_name, reason=str(error)
        ) from error

    logical_types = {
        actual_name: request.column_specs[name].logical_type
        for name, actual_name in match_names(request.column_specs, frame.columns).items()
    }
    categorical_columns = []
    diagnostics = []
    for name, value_labels in metadata.variable_value_labels.items():
        if logical_types.get(name) == "number" or frame[name].dtype.is_temporal():
            continue
        codes = frame[name].drop_nulls().unique().to_list()
        if name in logical_types or all(code in value_labels for code in codes):
            categories = _name_categories(codes, value_labels)
            column = frame[name].replace_strict(categories, default=None, return_dtype=pl.String)
            frame = frame.with_columns(column)
            categorical_columns.append(name)
        elif labeled_codes := sorted(code for code in codes if code in value_labels):
            examples = [f"{_format_code(code)} = {value_labels[code]}" for code in labeled_codes]
            diagnostics.append(Diagnostic("formats.value_labels", name, {"labels": examples}))
    return RawTable(
        frame, {"format": file_format}, diagnostics, categorical_columns=categorical_columns
    )


def _name_categories(codes: list[Any], value_labels: Mapping[Any, str]) -> dict[Any, str]:
    """Map each code to its value label. Codes with equal labels remain distinct."""
    label_counts = Counter(value_labels.values())
    categories = {}
    for code in codes:
        label = value_labels.get(code)
        if label and label_counts[label] > 1:
            label = f"{label} ({_format_code(code)})"
        categories[code] = label or _format_code(code)
    return categories


def _format_code(code: float | str) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")
