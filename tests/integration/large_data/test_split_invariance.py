"""The model does not depend on how rows are split into files or chunks."""

import json
from itertools import pairwise

import numpy as np
import pytest

from tallybayes import jobs
from tallybayes.exceptions import InputError
from tallybayes.model.prediction import PROBABILITY
from tallybayes.tables import large_files

ROW_COUNT = 120
# The cells of the first half of the rows and of the second half. `{}` is a digit from 1 to 9.
CELL_FORMATS = {
    "late_decimal_comma": ("{},488", "{},49"),
    "late_comma_after_grouping": ("{}.488", "{},49"),
    "late_comma_after_integers": ("{}", "{},49"),
    "early_decimal_comma": ("{},49", "{},488"),
    "two_decimal_separators": ("{}.5", "{},5"),
    "late_code": ("{}", "0{}"),
    "early_code": ("0{}", "{}"),
    "late_percent": ("1{}", "1{}%"),
    "early_percent": ("1{}%", "1{}"),
    "late_fraction": ("{}", "{}.5"),
    "late_words": ("{}", "w{}"),
    "late_values": ("", "{}.25"),
}
STREAMED_REFUSALS = {
    "late_decimal_comma": "tables.number.ambiguous_decimal",
    "two_decimal_separators": "jobs.conflict.decimal",
    "late_code": "jobs.conflict.code",
    "late_percent": "jobs.conflict.percent",
    "early_percent": "tables.number.percent_in_training",
    "late_words": "tables.number.invalid",
}


def make_rows(case, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for row_index in range(ROW_COUNT):
        class_index = rng.integers(2)
        digit = rng.integers(1, 6) + 4 * class_index
        cell = CELL_FORMATS[case][2 * row_index // ROW_COUNT].format(digit)
        rows.append((cell, str(rng.choice(["red", "blue"])), "ab"[class_index]))
    return rows


def write_files(directory, rows, boundaries, file_format="semicolon"):
    directory.mkdir()
    paths = []
    for index, (start, stop) in enumerate(pairwise([0, *boundaries, len(rows)])):
        if file_format == "jsonl":
            records = [zip(("x", "color", "y"), row, strict=True) for row in rows[start:stop]]
            lines = [json.dumps({key: cell for key, cell in record if cell}) for record in records]
        elif file_format == "comma":
            quoted_rows = (",".join(f'"{cell}"' for cell in row) for row in rows[start:stop])
            lines = ["x,color,y", *quoted_rows]
        else:
            lines = ["x;color;y", *map(";".join, rows[start:stop])]
        path = directory / f"part{index}.{'jsonl' if file_format == 'jsonl' else 'csv'}"
        path.write_text("\n".join(lines) + "\n")
        paths.append(str(path))
    return tuple(paths) if boundaries else paths[0]


def train_model(source, tmp_path, **params):
    return jobs.train(source, "y", tmp_path / "m.tb", model="mixed", **params)


def compute_outcome(source, single_path, tmp_path, **params):
    """Return the kinds and the posteriors of the model, or the code of the refusal."""
    try:
        model = train_model(source, tmp_path, **params).model
    except InputError as error:
        return error.message.values["reason"].key
    dataset = jobs.read_dataset(single_path, "y", keep=["x", "color"], **params)
    features = dataset.features[list(model.column_names)]
    posteriors = model.compute_scores(features, PROBABILITY)
    return model.get_column_kinds(), posteriors.round(9).tolist()


@pytest.fixture
def force_streaming(monkeypatch):
    monkeypatch.setattr("tallybayes.jobs.training.can_load_together", lambda paths: False)


@pytest.mark.parametrize("file_format", ["semicolon", "comma", "jsonl"])
@pytest.mark.parametrize("case", CELL_FORMATS)
def test_any_split_gives_the_same_model_or_the_same_refusal(case, file_format, tmp_path):
    rows = make_rows(case)
    single_path = write_files(tmp_path / "single", rows, [], file_format)
    expected = compute_outcome(single_path, single_path, tmp_path)
    rng = np.random.default_rng(list(case.encode()))
    random_splits = [
        sorted(rng.choice(np.arange(1, ROW_COUNT), size, replace=False)) for size in (1, 2, 5)
    ]
    for index, boundaries in enumerate([[ROW_COUNT // 2], [1, ROW_COUNT - 1], *random_splits]):
        paths = write_files(tmp_path / str(index), rows, boundaries, file_format)
        assert compute_outcome(paths, single_path, tmp_path) == expected, boundaries


@pytest.mark.usefixtures("force_streaming")
@pytest.mark.parametrize("case", CELL_FORMATS)
def test_streamed_files_give_the_same_model_or_a_refusal(case, tmp_path):
    rows = make_rows(case)
    single_path = write_files(tmp_path / "single", rows, [])
    expected = compute_outcome(single_path, single_path, tmp_path)
    paths = write_files(tmp_path / "split", rows, [ROW_COUNT // 2])
    outcome = compute_outcome(paths, single_path, tmp_path)
    assert outcome == STREAMED_REFUSALS.get(case, expected)


@pytest.mark.usefixtures("force_streaming")
@pytest.mark.parametrize(
    "case", ["late_percent", "early_percent", "late_comma_after_grouping", "early_decimal_comma"]
)
def test_column_without_values_in_the_first_batch_has_one_format(case, tmp_path):
    empty_rows = [("", color, label) for _, color, label in make_rows(case, seed=1)]
    rows = empty_rows + make_rows(case)
    single_path = write_files(tmp_path / "single", rows, [])
    paths = write_files(tmp_path / "split", rows, [ROW_COUNT, ROW_COUNT * 3 // 2])
    outcome = compute_outcome(paths, single_path, tmp_path)
    if case.endswith("percent"):
        assert outcome == "tables.number.percent_in_training"
    else:
        assert outcome == compute_outcome(single_path, single_path, tmp_path)


@pytest.mark.usefixtures("force_streaming")
def test_rare_variant_merges_with_a_class_of_another_batch(tmp_path):
    labels = ["low"] * 50 + ["HIGH"] * 2 + ["high"] * 50
    rows = [(f"{index % 7}.5", "red", label) for index, label in enumerate(labels)]
    paths = write_files(tmp_path / "split", rows, [50, 52])
    assert train_model(paths, tmp_path).model.classes.tolist() == ["high", "low"]


@pytest.mark.parametrize("kind", ["category", "number"])
def test_fix_for_a_code_in_a_later_chunk_works(kind, tmp_path, monkeypatch):
    path = write_files(tmp_path / "single", make_rows("late_code"), [])
    expected = compute_outcome(path, path, tmp_path, kinds={"x": kind})
    monkeypatch.setattr(large_files, "CHUNK_BYTES", 150)
    with pytest.raises(InputError, match=r'column "x", row 62: "0\d" is a code'):
        train_model(path, tmp_path)
    assert compute_outcome(path, path, tmp_path, kinds={"x": kind}) == expected


@pytest.fixture
def paths_with_late_column(tmp_path):
    first_path = tmp_path / "p1.csv"
    second_path = tmp_path / "p2.csv"
    first_path.write_text("x,y\n" + "1.5,a\n8.5,b\n1.1,a\n9.1,b\n" * 5)
    second_path.write_text("x,color,y\n" + "1.2,red,a\n8.2,blue,b\n1.3,blue,a\n9.3,red,b\n" * 5)
    return str(first_path), str(second_path)


def test_column_of_a_later_file_is_used_and_named(paths_with_late_column, tmp_path):
    model, _, diagnostics = train_model(paths_with_late_column, tmp_path)
    assert model.column_names == ("x", "color")
    assert ("absent_column", "color") in [(item.code, item.column) for item in diagnostics]


@pytest.mark.usefixtures("force_streaming")
def test_column_of_a_later_streamed_file_is_named(paths_with_late_column, tmp_path):
    diagnostics = train_model(paths_with_late_column, tmp_path).diagnostics
    assert ("new_column", "color") in [(item.code, item.column) for item in diagnostics]


def test_file_named_twice_is_counted_once(paths_with_late_column, tmp_path):
    patterns = (f"{tmp_path}/./p1.csv", str(tmp_path / "p*.csv"))
    assert train_model(patterns, tmp_path).row_count == 40


def test_error_in_concatenated_files_names_the_file_and_its_row(tmp_path):
    paths = write_files(tmp_path / "split", make_rows("early_percent"), [50])
    with pytest.raises(InputError, match=r'part1\.csv, column "x", row 12: '):
        train_model(paths, tmp_path)
