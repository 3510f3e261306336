"""Checks that an output does not replace a file of another type."""

from pathlib import Path

from tallybayes.exceptions import InputError

_HEADER_BYTES = 64
_ZIP_SIGNATURE = b"PK\x03\x04"
_SIGNATURES = {
    "zip": _ZIP_SIGNATURE,
    "parquet": b"PAR1",
    "png": b"\x89PNG",
    "pdf": b"%PDF-",
    "gzip": b"\x1f\x8b",
    "sqlite": b"SQLite format 3\0",
    "ole": b"\xd0\xcf\x11\xe0",
    "jpeg": b"\xff\xd8\xff",
}
# The type of each suffix that this package reads or writes. Text has no signature.
_TYPE_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson"), "text"),
    **dict.fromkeys((".arff", ".libsvm", ".svm", ".html", ".tex", ".svg"), "text"),
    **dict.fromkeys((".bif", ".net", ".xml", ".xmlbif", ".bifxml"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods", ".docx"), "zip"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
    ".xls": "ole",
    ".sav": "spss",
    ".dta": "stata",
    ".parquet": "parquet",
    ".png": "png",
    ".pdf": "pdf",
    ".gz": "gzip",
}


def check_type_matches_suffix(path: Path) -> None:
    """Raise `InputError` if `path` has content of another type than its suffix denotes."""
    expected_type = _TYPE_BY_SUFFIX.get(path.suffix.lower())
    if expected_type is not None and _detect_file_type(path) not in (None, expected_type):
        raise InputError("common.output_has_other_type", path=path)


def check_model_path(path: Path) -> None:
    """Raise `InputError` if the suffix or the content of `path` is that of another file type."""
    if path.suffix.lower() in _TYPE_BY_SUFFIX:
        raise InputError("common.model_has_other_suffix", path=path, suffix=path.suffix)
    if _detect_file_type(path) not in (None, "model"):
        raise InputError("common.output_has_other_type", path=path)


def _detect_file_type(path: Path) -> str | None:
    """Return the type of a regular file, or None if `path` has no content to lose."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    if header.startswith(_ZIP_SIGNATURE) and b"model.json" in header:
        return "model"
    for file_type, signature in _SIGNATURES.items():
        if header.startswith(signature):
            return file_type
    return "text" if header else None
