"""The reader of SPSS and Stata files."""

import sys

import polars as pl
import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import read_source, read_table


@pytest.mark.parametrize("writer_name", ["write_sav", "write_dta"])
def test_value_labels(tmp_path, writer_name):
    pyreadstat = pytest.importorskip("pyreadstat")
    path = tmp_path / "survey"
    frame = pl.DataFrame(
        {"age": [31.5, None, 99], "vote": [1, 2, None], "city": ["北京", "b", "c"]}
    )
    value_labels = {"vote": {1: "yes", 2: "no"}, "age": {99: "refused"}}
    getattr(pyreadstat, writer_name)(frame, str(path), variable_value_labels=value_labels)
    result = read_source(path)
    assert result.frame.rows() == [(31.5, "yes", "北京"), (None, "no", "b"), (99, None, "c")]
    assert [diagnostic.details for diagnostic in result.diagnostics] == [
        {"labels": ["99 = refused"]}
    ]
    assert read_table(path, kinds={"vote": "number"})["vote"].to_list() == [1, 2, None]
    assert read_table(path, kinds={"age": "category"})["age"].to_list() == ["31.5", None, "refused"]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"not valid (SPSS|Stata)"):
        read_table(path)


def test_missing_extra_is_named(write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"SPSS files requires an extra.*readstat"):
        read_table(write_file(b"$FL2@(#) SPSS DATA FILE", "a.sav"))
