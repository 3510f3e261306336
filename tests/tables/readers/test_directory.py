"""The reader of directories of text files."""

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, RowLocation, read_source, read_table


def test_subdirectories_are_classes(write_file):
    write_file("免费领取红包", "mail/spam/1.txt", "gbk")
    write_file("", "mail/ham/old/2.txt")
    write_file(b"\0\1", "mail/ham/.DS_Store")
    directory = write_file("About these", "mail/README").parent
    result = read_source(directory)
    assert result.frame.rows() == [("", "ham"), ("免费领取红包", "spam")]
    assert result.label == "label"
    assert result.get_row_location(1) == RowLocation("file", "spam/1.txt")
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["loose_files"]

    column_specs = {"text": ColumnSpec("text")}
    unlabeled = read_source(directory / "spam", column_specs=column_specs, specified_only=True)
    assert unlabeled.frame["file", "text"].rows() == [("1.txt", "免费领取红包")]


def test_decoding_error_names_the_file(write_file, tmp_path):
    write_file("café", "mail/ham/1.txt")
    with pytest.raises(InputError, match=r"mail, file ham/1\.txt: the file is not valid ascii"):
        read_table(tmp_path / "mail", encoding="ascii")


def test_one_file_per_class_has_one_text_per_line(write_file, tmp_path):
    write_file("too late\n\nbroken, sadly\n", "reviews/bad/all.txt")
    write_file("lovely\r\n", "reviews/good/all.txt")
    result = read_source(tmp_path / "reviews")
    expected_rows = [("too late", "bad"), ("broken, sadly", "bad"), ("lovely", "good")]
    assert result.frame.rows() == expected_rows
    assert result.get_row_location(1) == RowLocation("file", "bad/all.txt:3")
    assert read_source(tmp_path / "reviews", input_schema=result.input_schema).frame.height == 3


def test_model_of_documents_does_not_split_one_new_document(write_file, tmp_path):
    for name in ("mail/ham/1.txt", "mail/ham/2.txt", "mail/spam/1.txt", "new/spam/2.txt"):
        write_file("Dear Ann,\nhello\n", name)
    training = read_source(tmp_path / "mail")
    assert training.frame.height == 3
    assert read_source(tmp_path / "new", input_schema=training.input_schema).frame.height == 1
