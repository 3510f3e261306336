"""The LIBSVM reader."""

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, read_source


def test_absent_features_are_zero(write_file):
    path = write_file("+1 1:0.5 3:2\n-1 2:1\n", "a1a")
    result = read_source(path, column_specs={"f5": ColumnSpec("number")})
    assert result.label == "label"
    assert result.frame.columns == ["label", "f1", "f2", "f3", "f5"]
    assert result.frame.rows() == [(1, 0.5, 0, 2, 0), (-1, 0, 1, 0, 0)]


@pytest.mark.parametrize(
    ("text", "message"), [("1 1:1\n1 2:", "index:value"), ("1 999999999:1\n", "limit")]
)
def test_invalid_file(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_source(write_file(text, "a.libsvm"))


def test_large_sparse_file_is_rejected_before_expansion(write_file):
    with pytest.raises(InputError, match=r"10,000 rows of 47,001 columns.*load_svmlight_file"):
        read_source(write_file("1 1:1 47000:2\n" * 10_000, "a.libsvm"))
