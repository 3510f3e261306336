"""Dropping uninformative columns."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tallybayes import jobs

ROW_COUNT = 600  # of `clean_frame`
ROW_INDICES = range(ROW_COUNT)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", range(1, ROW_COUNT + 1), "row_number"),
        ("n", np.random.default_rng(0).permutation(ROW_COUNT), "row_number"),
        ("n", np.delete(np.arange(ROW_COUNT + 9), range(5, 95, 10)), "row_number"),
        ("ref", [f"K{7 * index}" for index in ROW_INDICES], "identifier"),
        ("user_id", np.random.default_rng(7).integers(10**6, size=ROW_COUNT), "identifier"),
        ("Name", [f"Mr A{index} B{index}" for index in ROW_INDICES], "identifier"),
        ("unit", ["cm"] * ROW_COUNT, "constant"),
        ("empty", pl.Series([None] * ROW_COUNT, dtype=pl.String), "constant"),
        ("at", [datetime(2024, 1, 1) + timedelta(hours=i) for i in ROW_INDICES], "timestamp"),
        ("日", [f"2024年3月{index % 28 + 1}日" for index in ROW_INDICES], "timestamp"),
        ("created_at", 1_700_000_000 + np.arange(ROW_COUNT) * 977, "timestamp"),
        ("part", ["train"] * 400 + ["test"] * 200, "split"),
        ("code", (pl.col("y") == "yes").cast(int) * 5, "recoding"),
    ],
)
def test_uninformative_column_is_dropped_unless_in_keep(cli, clean_frame, name, values, reason):
    column = values if isinstance(values, pl.Expr) else pl.Series(values)
    clean_frame.with_columns(column.alias(name)).write_csv("a.csv")
    train_arguments = ["train", "a.csv", "-y", "y", "--model", "mixed", "--json"]
    result = cli(*train_arguments)
    assert list(result.json["kinds"]) == clean_frame.columns[:-1]
    assert f'Dropped "{name}"' in result.err
    summaries = cli("inspect", "a.csv", "-y", "y", "--json").json["columns"]
    assert [summary["left_out"] for summary in summaries] == [None] * 5 + [reason]
    assert name in cli(*train_arguments, "--keep", name).json["kinds"]


def test_name_column_is_retained_if_its_words_predict(clean_frame, get_diagnostics):
    products = {"yes": "fresh green apple", "no": "steel claw hammer"}
    names = [f"{products[label]} {index}x" for index, label in enumerate(clean_frame["y"])]
    assert "identifier" not in get_diagnostics(clean_frame.with_columns(name=pl.Series(names)))


def read_kinds(frame):
    return jobs.read_dataset(frame.write_csv().encode(), "y").kinds


def generate_predictive_columns(is_positive):
    """Return columns that resemble identifiers, timestamps or splits, and predict 90% of rows."""
    rng = np.random.default_rng(1)
    signal = (is_positive ^ (rng.random(ROW_COUNT) < 0.1)).astype(int)
    measurements = 100_000 * signal + rng.integers(100_000, size=ROW_COUNT)
    variants = rng.integers(2, size=ROW_COUNT)
    cohorts = np.array([["2024-01-01", "2024-07-01"], ["2024-04-01", "2024-10-01"]])
    adjectives = np.array([["awful", "poor"], ["great", "lovely"]])[signal, variants]
    nouns = ["".join(rng.choice(list("abcdefgh"), 4)) for _ in ROW_INDICES]
    return {
        "platelet_number": measurements,
        "price_index": measurements,
        "rank": measurements.argsort().argsort(),
        "birth_date": 19_500_101 + 10_000 * (measurements // 5000),
        "cohort": cohorts[signal, variants],
        "environment": np.array(["dev", "test"])[signal],
        "review": list(map("{} {}".format, adjectives, nouns, strict=True)),
    }


@pytest.mark.parametrize("is_sorted", [False, True])
def test_predictive_column_is_retained_regardless_of_name_and_shape(clean_frame, is_sorted):
    frame = clean_frame.sort("y") if is_sorted else clean_frame
    columns = generate_predictive_columns((frame["y"] == "yes").to_numpy())
    kinds = read_kinds(frame.hstack(pl.DataFrame(columns)))
    assert list(kinds) == [*frame.columns[:-1], *columns]
    assert kinds["review"] == "text"


def test_same_columns_are_dropped_if_they_do_not_predict(clean_frame):
    columns = generate_predictive_columns(np.random.default_rng(2).random(ROW_COUNT) < 0.5)
    assert list(read_kinds(clean_frame.hstack(pl.DataFrame(columns)))) == clean_frame.columns[:-1]


def test_row_order_is_not_learned_from_file_sorted_by_label(clean_frame):
    indices = np.arange(ROW_COUNT)
    jitter = np.random.default_rng(0).integers(5000, size=ROW_COUNT)
    start = datetime(2024, 1, 1)
    columns = {
        "n": indices,
        "countdown": indices[::-1],
        "order_id": 1000 + 37 * indices,
        "ref": [f"K-{index // 100}-{index}" for index in indices],
        "created_at": 1_700_000_000 + 977 * indices + jitter,
        "logged": [start + timedelta(hours=index) for index in ROW_INDICES],
        "day": [(start + timedelta(days=index // 20)).date() for index in ROW_INDICES],
        "part": ["train"] * 400 + ["test"] * 200,
    }
    frame = clean_frame.sort("y").hstack(pl.DataFrame(columns))
    assert list(read_kinds(frame)) == clean_frame.columns[:-1]


def test_identifier_of_repeated_rows_is_dropped(clean_frame):
    numbers = np.random.default_rng(7).integers(10**6, size=ROW_COUNT)
    frame = clean_frame.with_columns(user_id=numbers, ref=pl.Series([f"K{n}" for n in numbers]))
    assert list(read_kinds(pl.concat([frame, frame.head(400)]))) == clean_frame.columns[:-1]
