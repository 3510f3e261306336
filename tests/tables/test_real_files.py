"""Public datasets, in their original files and after a round trip through CSV."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tallybayes.exceptions import InputError
from tallybayes.tables import read_source

ORIGINAL_FILES = [
    ("西瓜数据集3.0.csv", "好瓜", (17, 9), 2),
    ("西瓜数据集2.0a.csv", "好瓜", (17, 7), 2),
    ("cumcm2020c_credit.csv", "信誉评级", (123, 28), 4),
    ("cumcm2022c_glass.xlsx", "类型", (58, 5), 2),
    ("spam.csv", "v1", (1999, 2), 2),
    ("SMSSpamCollection", "1", (1374, 2), 2),
    ("titanic3.csv", "survived", (1309, 14), 2),
    ("winequality-red.csv", "quality", (1599, 12), 6),
    ("vote.arff", "Class", (435, 17), 2),
    ("Corel5k-test-sparse.arff", "sky", (500, 873), 2),
    ("a1a.libsvm", None, (1605, 120), 2),
]


@pytest.mark.parametrize(("name", "label", "shape", "class_count"), ORIGINAL_FILES)
def test_shape_and_class_count(shared, name, label, shape, class_count):
    result = read_source(shared / "data/as-found" / name, label=label)
    assert result.frame.shape == result.get_raw_frame().shape == shape
    assert result.frame[result.label].n_unique() == class_count


@pytest.mark.parametrize(
    ("name", "label", "row_count"),
    [
        *((name, label, shape[0]) for name, label, shape, _ in ORIGINAL_FILES),
        ("cumcm2020c_credit.csv", "是否违约", 123),
    ],
)
@pytest.mark.slow
def test_train_and_evaluate_use_all_rows(cli, shared, name, label, row_count):
    path = shared / "data/as-found" / name
    label_arguments = ["-y", label] if label else []
    assert cli("train", path, *label_arguments, "--json").json["rows"] == row_count
    assert cli("evaluate", "model.tb", path, "--json").json["rows"] == row_count


def test_multirow_header_error_names_the_cause(shared):
    with pytest.raises(InputError, match=r"row \d+.*one header row"):
        read_source(shared / "data/as-found/cumcm2012a_wine_indicators.xls")


def test_textbook_examples_match_polars(shared):
    for path in (shared / "worked").glob("*.csv"):
        assert_frame_equal(read_source(path).frame, pl.read_csv(path))


def write_with_polars(frame, path):
    frame.write_csv(path)


def write_with_pandas(frame, path):
    frame.to_pandas().to_csv(path, index=False)


@pytest.mark.slow
@pytest.mark.parametrize("write_csv", [write_with_polars, write_with_pandas])
@pytest.mark.parametrize("directory", ["tables", "text"])
def test_csv_copy_matches_parquet(shared, tmp_path, directory, write_csv):
    for path in sorted((shared / "data" / directory).glob("*.parquet")):
        original = pl.read_parquet(path)
        expected = read_source(path).frame
        assert expected.null_count().equals(original.null_count()), path.name
        for names in [original.columns, original.columns[:1]]:
            write_csv(original[names], tmp_path / "copy.csv")
            frame = read_source(tmp_path / "copy.csv").frame
            assert_frame_equal(frame, expected[names], check_dtypes=False, check_exact=True)
            assert directory == "tables" or frame["text"].equals(original["text"]), path.name
