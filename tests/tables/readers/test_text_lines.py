"""The readers of fastText files and of unlabeled lines."""

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, read_source


def read_for_text_model(path):
    column_specs = {"review": ColumnSpec("text")}
    return read_source(path, column_specs=column_specs, specified_only=True).frame["review"]


@pytest.mark.parametrize("template", ["__label__{0} {1}", "{1}\t__label__{0}"])
def test_fasttext(write_file, template):
    expected_rows = [("bad", 'late, "crushed"'), ("good", "很 好"), ("good", "10")]
    text = "\n\n".join(template.format(*row) for row in expected_rows)
    result = read_source(write_file(text, "reviews.train"))
    assert result.label == "label"
    assert result.frame.rows() == expected_rows


def test_fasttext_line_with_two_labels(write_file):
    with pytest.raises(InputError, match='line 2: the line has the labels "a", "b"'):
        read_source(write_file("__label__a x\n__label__a __label__b y\n", "a.txt"))


@pytest.mark.parametrize(
    "lines",
    [
        ["fine", "", '"Never" again', "110"],
        ["late, crushed", "good, cheap", "bad, 1,000 times"],
        ['"one', 'two"'],
        ["很好，很快"],
    ],
)
def test_each_line_is_a_text(write_file, lines):
    path = write_file("\r\n".join(lines) + "\r\n\r\n", "new.txt")
    assert read_for_text_model(path).to_list() == lines


@pytest.mark.parametrize("text", ["Review\nfine\n", "id\treview\n1\tfine\n", "id,review\n1,fine\n"])
def test_header_is_not_a_text(write_file, text):
    assert read_for_text_model(write_file(text, "new.txt")).to_list() == ["fine"]


@pytest.mark.parametrize("text", ["id\tbody\n1\tfine\n", 'id,body\n1,"fine, thanks"\n'])
def test_table_without_the_column_is_an_error(write_file, text):
    with pytest.raises(InputError, match='no column "review"'):
        read_for_text_model(write_file(text, "new.txt"))
