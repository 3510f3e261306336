"""Output formats, formula escaping, and protection of existing files."""

import zipfile
from datetime import date

import polars as pl
import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import add_columns, check_not_input, format_csv, read_table, write_table

FRAME = pl.DataFrame({"名称": ["好瓜", 'a,\n"b"'], "code": ["007", "12"], "p": [0.25, None]})


@pytest.mark.parametrize("suffix", [".csv", ".XLSX", ".parquet", ".jsonl"])
def test_round_trip(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"out{suffix}")
    assert read_table(tmp_path / f"out{suffix}").equals(FRAME)


def test_byte_order_mark_is_only_in_files(tmp_path):
    write_table(FRAME, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == format_csv(FRAME).encode("utf-8-sig")
    assert format_csv(FRAME).startswith("名称")


def test_csv_escapes_formulas():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    literals = ["-1.5", "-", "<=50K", "-1e-3"]
    lines = format_csv(pl.DataFrame({"=name": formulas + literals})).splitlines()
    assert lines == ["'=name", *(f"'{formula}" for formula in formulas), *literals]


def test_workbook_has_no_formulas_or_hyperlinks(tmp_path):
    texts = ["=1+1", "{=A1}", "https://example.org"]
    frame = pl.DataFrame({"=name": texts, "raw": ["1.5", "2", "3"], "day": [date(2024, 1, 2)] * 3})
    write_table(frame, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        sheet_xml = archive.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet_xml
    assert "hyperlink" not in sheet_xml
    assert "<v>1.5</v>" in sheet_xml
    reloaded = read_table(tmp_path / "out.xlsx")
    assert reloaded["=name"].to_list() == texts
    assert reloaded["day"][0] == "2024-01-02"


def test_exceeding_excel_limits_preserves_the_existing_file(write_file):
    path = write_file("", "out.xlsx")
    write_table(pl.DataFrame({"a": ["old"]}), path)
    old_content = path.read_bytes()
    for frame in (pl.DataFrame({"a": ["x" * 40_000]}), pl.select(a=pl.int_range(2**20))):
        with pytest.raises(InputError, match=r"Write \.csv"):
            write_table(frame, path)
    assert path.read_bytes() == old_content
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("file_name", ["out.csv", "out.xlsx"])
def test_lists_long_integers_and_infinity(tmp_path, file_name):
    frame = pl.DataFrame({"list": [[1, 2]], "long": [2**53 + 1], "inf": [float("inf")]})
    write_table(frame, tmp_path / file_name)
    reloaded = read_table(tmp_path / file_name, kinds=dict.fromkeys(frame.columns, "text"))
    assert reloaded.row(0) == ("[1, 2]", "9007199254740993", "inf")


def test_input_is_not_overwritten(write_file):
    path = write_file("a\n1\n")
    link_path = path.with_name("link.csv")
    link_path.hardlink_to(path)
    for source in (path, link_path, path.parent, f"sqlite:///{path}"):
        with pytest.raises(InputError, match="also an input"):
            write_table(FRAME, path, inputs=["-", "postgresql://host/shop", source])
    check_not_input(path.with_name("new.csv"), [path])
    assert path.read_text() == "a\n1\n"


def test_invalid_output_paths(write_file):
    path = write_file("")
    with pytest.raises(InputError, match="must end in"):
        write_table(FRAME, path.with_suffix(".txt"))
    with pytest.raises(InputError, match="cannot be written"):
        write_table(FRAME, path / "out.csv")


def test_add_columns_renames_the_new_column_on_collision():
    frame, diagnostics = add_columns(
        pl.DataFrame({"predicted": ["first"], "predicted_2": ["second"]}),
        pl.DataFrame({"predicted": ["new"], "p_a": [1.0]}),
    )
    assert frame.columns == ["predicted", "predicted_2", "predicted_3", "p_a"]
    assert frame.row(0) == ("first", "second", "new", 1.0)
    assert [diagnostic.details for diagnostic in diagnostics] == [{"name": "predicted_3"}]
