"""File names with a tilde or with bytes that are not UTF-8."""

import json
import os
import sys

import polars as pl
import pytest

import tallybayes as tb
from tallybayes import jobs
from tallybayes.tables import ReadRequest, check_not_input, read_source, read_table
from tallybayes.tables.chunks import FilePartition, iter_chunks
from tallybayes.tables.readers.word_list import read_word_list

requires_byte_names = pytest.mark.skipif(
    sys.platform != "linux", reason="other systems reject names that are not valid Unicode"
)


def encode_name_as_gbk(name):
    """Return the name that extracting an archive from Chinese Windows produces."""
    return os.fsdecode(name.encode("gbk"))


def test_leading_tilde_is_part_of_a_file_name(write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file("a\n1\n", "~old.csv")
    assert read_table("~old.csv").rows() == [(1,)]
    assert read_word_list("~old.csv") == ["a", "1"]
    check_not_input("new.csv", ["~old.csv"])


@requires_byte_names
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_non_utf8_file_name(tmp_path, file_format):
    frame = pl.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    path = tmp_path / encode_name_as_gbk(f"数据.{file_format}")
    with path.open("wb") as stream:
        getattr(frame, f"write_{file_format}")(stream)
    result = read_source(path)
    assert result.frame.equals(frame)
    json.dumps(result.description, ensure_ascii=False).encode()
    chunks = iter_chunks(FilePartition(str(path)), ReadRequest())
    assert [read_source(chunk).frame.rows() for chunk in chunks] == [frame.rows()]


@requires_byte_names
def test_non_utf8_directory_names_remain_distinct_classes(write_file, tmp_path):
    for name in ("财经", "军事"):
        write_file("some words", f"{encode_name_as_gbk(name)}/1.txt")
    assert read_table(tmp_path)["label"].n_unique() == 2


def test_tilde_expands_in_input_and_output_paths(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.chdir(tmp_path)
    (home / "rows.csv").write_text("x,y\n" + "1,a\n2,a\n8,b\n9,b\n" * 5)
    jobs.train("~/rows.csv", "y", "~/model.tb", model="gaussian")
    jobs.update("~/model.tb", "~/rows.csv")
    tb.load("~/model.tb").save("~/copy.tb")
    jobs.predict_to("~/copy.tb", "~/rows.csv", "~/one.csv")
    jobs.predict_to("~/copy.tb", "~/row*.csv", "~/many.csv")
    with pytest.raises(tb.InputError, match="also an input"):
        jobs.predict_to("~/copy.tb", home / "rows.csv", "~/rows.csv")
    assert tb.load(home / "copy.tb").class_count_.tolist() == [20, 20]
    assert (home / "one.csv").read_text() == (home / "many.csv").read_text()
    assert list(tmp_path.iterdir()) == [home]
