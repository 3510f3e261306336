"""Scanning the XML of an xlsx sheet for what calamine does not report."""

import io
import re
import zipfile
from typing import NamedTuple
lazy from xml.etree import ElementTree as ET

import polars as pl

from tallybayes.tables.limits import check_decompressed_size, check_shape
from tallybayes.tables.locations import ReadError

_WORKBOOK_PART = "xl/workbook.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
# The start tag of a cell that has child elements. An empty cell has only a style.
_CELL_START = r"""<(?:\w+:)?c\s(?:[^>]*\s)?r=["'][A-Z]{1,3}[0-9]{1,7}["'](?:[^>]*[^/>])?>\s*<[^/]"""
_CELL_REFERENCE = r"""\sr=["'](?P<letters>[A-Z]+)(?P<row>[0-9]+)"""
_FORMULA_TAG = re.compile(r"[<:]f[\s>/]")
_FORMULA_CELL = re.compile(
    r"<(?:\w+:)?c(?P<attributes>\s[^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)"
    r"\s*(?:<(?:\w+:)?(?:v(?:\s[^>/]*)?>(?P<value>[^<]*)|(?P<inline>is)>))?"
)
_STRING_TYPE = re.compile(r"""\st=["']str["']""")
_RECALCULATION_FLAG = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_MAX_UNCHECKED_AREA = 2_000_000
# A pattern for the letters of all columns after the first n, and n.
_COLUMN_BOUNDS = {"[U-Z]|[A-Z]{2}": 20, "[G-Z][A-Z]|[A-Z]{3}": 182, "[A-Z]{3}": 702}
_MAX_SPARSE_AREA = 50_000_000
_MAX_AREA_RATIO = 20


class CellReference(NamedTuple):
    """The column letters and the 1-based row number of a cell.

    >>> cell = CellReference("AB", 7)
    >>> print(cell, cell.column_index)
    AB7 27
    """

    letters: str
    row: int

    @property
    def column_index(self) -> int:
        """The 0-based index of the column."""
        digits = (ord(letter) - ord("A") + 1 for letter in reversed(self.letters))
        return sum(digit * 26**power for power, digit in enumerate(digits)) - 1

    def __str__(self) -> str:
        return f"{self.letters}{self.row}"


class XlsxScanner:
    """Access to the sheets of a ZIP workbook. A format other than xlsx has no findings."""

    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        check_decompressed_size(sum(member.file_size for member in self._archive.infolist()))
        self._members = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}

    def scan_sheet(self, sheet_name: str) -> list[CellReference]:
        """Check the extent of a sheet, and return its formula cells that have no saved value."""
        workbook_xml = self._read_part(_WORKBOOK_PART)
        if not workbook_xml:
            return []
        part_name = self._find_sheet_part(workbook_xml, sheet_name)
        sheet_xml = self._read_part(part_name).decode(errors="replace")
        _check_extent(sheet_xml)
        return _find_uncalculated_cells(sheet_xml, bool(_RECALCULATION_FLAG.search(workbook_xml)))

    def _read_part(self, name: str) -> bytes:
        member = self._members.get(name.lower())
        return self._archive.read(member) if member else b""

    def _find_sheet_part(self, workbook_xml: bytes, sheet_name: str) -> str:
        relationships = ET.fromstring(self._read_part(_RELATIONSHIPS_PART))
        targets = {element.get("Id"): element.get("Target", "") for element in relationships}
        for sheet in ET.fromstring(workbook_xml).iterfind(".//{*}sheet"):
            for attribute, value in sheet.items():
                if attribute.endswith("}id") and sheet.get("name") == sheet_name:
                    return "xl/" + targets.get(value, "").removeprefix("/").removeprefix("xl/")
        return ""


def _check_extent(sheet_xml: str) -> None:
    """Raise if the bounding box of the cells, which calamine allocates, is large and near empty."""
    if not _may_exceed_unchecked_area(sheet_xml):
        return
    tags = pl.Series([sheet_xml]).str.extract_all(_CELL_START)[0]
    if tags.is_empty():
        return
    cells = tags.str.extract_groups(_CELL_REFERENCE).struct.unnest().cast({"row": pl.Int64})
    rows = cells["row"].unique().sort()
    columns = {CellReference(name, 1).column_index: name for name in cells["letters"].unique()}
    height = rows[-1]
    width = max(columns) - min(columns) + 1
    area = height * width
    # A sparse matrix has a value in most rows and columns, unlike a table with a distant cell.
    used_area = cells.height if area > _MAX_SPARSE_AREA else len(rows) * len(columns)
    if area > max(_MAX_UNCHECKED_AREA, _MAX_AREA_RATIO * used_area):
        is_row_outlier = height / len(rows) >= width / len(columns)
        last_cells = cells.filter(
            pl.col("row") == height
            if is_row_outlier
            else pl.col("letters") == columns[max(columns)]
        )
        cell = str(CellReference(*last_cells.row(-1)))
        raise ReadError("sheets.distant_cell", cell=cell, area=area, cell_count=cells.height)
    check_shape(width, height)


def _may_exceed_unchecked_area(sheet_xml: str) -> bool:
    """Rule out a large extent with a few searches, which is faster than listing the cells."""
    xml = pl.Series([sheet_xml])
    for letters, column_count in _COLUMN_BOUNDS.items():
        max_row_digits = len(str(_MAX_UNCHECKED_AREA // column_count)) - 1
        pattern = rf"""r=["'](?:{letters}|[A-Z]+[0-9]{{{max_row_digits + 1}}})"""
        if not xml.str.contains(pattern).item():
            return False
    return True


def _find_uncalculated_cells(sheet_xml: str, requests_recalculation: bool) -> list[CellReference]:
    if not _FORMULA_TAG.search(sheet_xml):
        return []
    formulas = list(_FORMULA_CELL.finditer(sheet_xml))
    # XlsxWriter saves the placeholder 0 for each formula, and requests a recalculation.
    has_placeholders = requests_recalculation and all(
        formula["value"] in (None, "", "0") for formula in formulas
    )
    cells = []
    for formula in formulas:
        is_string = formula["inline"] or _STRING_TYPE.search(formula["attributes"])
        if is_string or (formula["value"] and not has_placeholders):
            continue
        if reference := re.search(_CELL_REFERENCE, formula["attributes"]):
            cells.append(CellReference(reference["letters"], int(reference["row"])))
    return cells
