"""The reader of a directory that has one subdirectory of text files per class."""

from pathlib import Path

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.readers.content import decode_text
from tallybayes.tables.readers.text_lines import split_lines
from tallybayes.tables.results import RawTable, SourceDescription
from tallybayes.tables.schema import ReadRequest
from tallybayes.utils.files import escape_undecoded_bytes

_SYSTEM_FILE_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_directory(directory: Path, request: ReadRequest) -> RawTable:
    """Read one row per file: its `text`, and the name of its subdirectory as `label`.

    If each class is one file, each of its non-empty lines is a row.
    With `request.specified_only`, as at prediction, top-level files are read too, and the column
    `file` identifies each row.
    """
    paths = _list_visible_files(directory)
    diagnostics = []
    if not request.specified_only:
        unlabeled = [escape_undecoded_bytes(path.name) for path in paths if len(path.parts) == 1]
        paths = [path for path in paths if len(path.parts) > 1]
        if not paths:
            raise ReadError("tables.source.no_class_directories")
        if unlabeled:
            values = {"count": len(unlabeled), "example": unlabeled[0]}
            diagnostics.append(Diagnostic("tables.loose_files", None, {"files": unlabeled}, values))
    file_names = [escape_undecoded_bytes(path.as_posix()) for path in paths]
    texts = []
    for path, file_name in zip(paths, file_names, strict=True):
        try:
            text, _ = decode_text((directory / path).read_bytes(), request.options.encoding)
        except ReadError as error:
            error.add_location(row=RowLocation("file", file_name))
            raise
        texts.append(text)
    description = SourceDescription(format="folder")
    if _has_one_text_per_line(paths, request):
        lines = {
            f"{file_name}:{line_number}": line
            for file_name, text in zip(file_names, texts, strict=True)
            for line_number, line in enumerate(split_lines(text), 1)
            if line.strip()
        }
        if len(lines) > len(paths):
            file_names = list(lines)
            texts = list(lines.values())
            description["header_row"] = None  # the input schema records this
            diagnostics.append(Diagnostic("formats.class_files", None, {"count": len(texts)}))
    labels = [name.split("/")[0] if "/" in name else None for name in file_names]
    identifiers = {"file": file_names} if request.specified_only else {}
    return RawTable(
        pl.DataFrame(identifiers | {"text": texts, "label": labels}),
        description,
        diagnostics,
        row_positions=file_names,
        row_unit="file",
        label="label",
        text_columns=["text"],
    )


def _has_one_text_per_line(paths: list[Path], request: ReadRequest) -> bool:
    """Return whether each class is one file that holds many texts.

    One document per class cannot train a model, but can be the input of an existing one. That
    case requires training data of the same layout, or files that are named after their classes.
    """
    class_names = {path.parts[0] for path in paths if len(path.parts) > 1}
    if len(class_names) < len(paths):
        return False
    if request.specified_only or request.input_schema:
        return request.declares_no_header or all(path.stem == path.parts[0] for path in paths)
    return True


def _list_visible_files(directory: Path) -> list[Path]:
    """Return sorted relative paths, without hidden and system files."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    visible_paths = (path for path in paths if not any(map(_is_hidden, path.parts)))
    return sorted(visible_paths, key=lambda path: path.parts)  # Windows paths would ignore case


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FILE_NAMES
