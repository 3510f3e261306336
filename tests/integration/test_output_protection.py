"""An output replaces no file of another type, and a killed writer leaves no file permanently."""

import subprocess
import sys

import polars as pl
import pytest

import tallybayes as tb
from tallybayes.jobs import predict_to, train
from tallybayes.tables import write_table
from tallybayes.utils.files import make_scratch_directory, write_atomically

TABLE = b"size,y\n1.5,a\n1.1,a\n8.5,b\n9.2,b\n"
KILLED_WRITER = """
import os, sys
from tallybayes.utils.files import make_scratch_directory, write_atomically
with make_scratch_directory(sys.argv[1]), write_atomically(sys.argv[1]) as stream:
    stream.write(b"partial")
    os._exit(1)
"""


@pytest.mark.parametrize("name", ["data2.csv", "notes", "model.tb"])
def test_model_does_not_replace_a_table(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(TABLE)
    with pytest.raises(tb.InputError, match=r"another (type|format)"):
        train(TABLE, "y", path, model="gaussian")
    assert path.read_bytes() == TABLE


@pytest.mark.parametrize("name", ["tan.bif", "new.CSV", "model.xlsx"])
def test_model_is_not_written_with_the_suffix_of_another_format(tmp_path, name):
    with pytest.raises(tb.InputError, match=r"Use the suffix \.tb"):
        train(TABLE, "y", tmp_path / name, model="gaussian")
    assert not list(tmp_path.iterdir())


def test_model_replaces_an_empty_file_and_a_truncated_model(tmp_path):
    path = tmp_path / "model.bin"
    path.touch()
    train(TABLE, "y", path, model="gaussian")
    content = path.read_bytes()
    path.write_bytes(content[:100])
    train(TABLE, "y", path, model="gaussian")
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_table_does_not_replace_a_model(tmp_path, name):
    train(TABLE, "y", tmp_path / "model.tb", model="gaussian")
    path = (tmp_path / "model.tb").rename(tmp_path / name)
    with pytest.raises(tb.InputError, match="another type"):
        write_table(pl.DataFrame({"a": [1]}), path)
    assert tb.load(path).classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
@pytest.mark.parametrize("input_name", ["new.csv", "n*.csv"], ids=["in_memory", "streamed"])
def test_predictions_replace_only_predictions(tmp_path, name, input_name):
    model = train(TABLE, "y", tmp_path / "model.tb", model="gaussian").model
    (tmp_path / "new.csv").write_bytes(TABLE)
    path = tmp_path / name
    for _ in range(2):
        predict_to(model, str(tmp_path / input_name), path)
    write_table(pl.read_csv(TABLE), path)
    with pytest.raises(tb.InputError, match="not an earlier output"):
        predict_to(model, str(tmp_path / input_name), path)
    assert tb.read_table(path).columns == ["size", "y"]


@pytest.mark.parametrize("name", ["out.xml", "out.net", "out.bif", "out.bif.gz"])
def test_network_replaces_only_a_network(tmp_path, name):
    path = tmp_path / name
    network = tb.BayesianNetwork([("a", "b")]).fit(pl.DataFrame({"a": ["x", "y"], "b": ["u", "v"]}))
    network.save(path)
    network.save(path)
    path.write_text("<project></project>")
    with pytest.raises(tb.InputError, match="another type"):
        network.save(path)
    assert path.read_text() == "<project></project>"


def test_next_write_removes_the_temporary_files_of_a_killed_process(tmp_path):
    path = tmp_path / "out.csv"
    subprocess.run([sys.executable, "-c", KILLED_WRITER, path], check=False)
    assert len(list(tmp_path.glob(".*.tmp"))) == 2
    (tmp_path / ".out.csv.user.tmp").touch()
    with write_atomically(path) as stream:
        stream.write(TABLE)
    assert {child.name for child in tmp_path.iterdir()} == {"out.csv", ".out.csv.user.tmp"}


def test_temporary_files_in_use_are_not_removed(tmp_path):
    path = tmp_path / "out.csv"
    with make_scratch_directory(path) as directory, write_atomically(path) as outer_stream:
        outer_stream.write(b"outer")
        with write_atomically(path) as inner_stream:
            inner_stream.write(b"inner")
        assert directory.is_dir()
    assert path.read_bytes() == b"outer"
    assert list(tmp_path.iterdir()) == [path]
