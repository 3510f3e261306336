"""Diagnostics for leakage, duplicates, classes and violated assumptions."""

import numpy as np
import polars as pl
import pytest

from tallybayes import jobs


def test_clean_table_has_no_diagnostics(clean_frame, get_diagnostics):
    assert get_diagnostics(clean_frame) == {}


@pytest.mark.parametrize("leak_type", ["category", "number", "missingness"])
def test_leak_is_reported_with_both_accuracies(clean_frame, get_diagnostics, leak_type):
    rng = np.random.default_rng(1)
    row_count = clean_frame.height
    noisy_labels = (clean_frame["y"] == "yes").to_numpy() ^ (rng.random(row_count) < 0.01)
    leaks = {
        "category": np.where(noisy_labels, "paid", "open"),
        "number": noisy_labels * 9 + rng.random(row_count),
        "missingness": np.where(noisy_labels, rng.random(row_count), np.nan),
    }
    details = get_diagnostics(clean_frame.with_columns(later=leaks[leak_type]))["leak"]["details"]
    assert details["columns"] == ["later"]
    assert 0.5 < details["accuracy_without"] < 0.7
    assert details["accuracy_with"] > (0.5 if leak_type == "missingness" else 0.95)


def test_duplicate_conflicting_and_unlabeled_rows(clean_frame, get_diagnostics):
    duplicates = clean_frame.head(3)
    conflicting = clean_frame.tail(1).with_columns(y=pl.lit("maybe"))
    unlabeled = clean_frame.head(2).with_columns(y=pl.lit(None, pl.String))
    diagnostics = get_diagnostics(pl.concat([clean_frame, duplicates, conflicting, unlabeled]))
    assert diagnostics["repeated_rows"]["details"]["count"] == 3
    assert diagnostics["conflicting_labels"]["details"]["count"] == 2
    assert diagnostics["unlabelled"]["details"]["count"] == 2
    assert diagnostics["tiny_class"]["details"] == {"classes": ["maybe"]}


def test_imbalance_ratio(clean_frame, get_diagnostics):
    frame = clean_frame.with_columns(y=pl.int_range(clean_frame.height) % 20 == 0)
    assert get_diagnostics(frame)["imbalance"]["details"]["ratio"] == 19


@pytest.mark.parametrize("target", ["height", "salary"])
def test_continuous_target(cli, clean_frame, target):
    clean_frame.write_csv("a.csv")
    assert "regression" in cli("inspect", "a.csv", "-y", target).out
    assert "regression" in cli("train", "a.csv", "-y", target, code=2).err


def test_conditionally_independent_columns_are_not_reported(clean_frame, get_diagnostics):
    rng = np.random.default_rng(1)
    is_positive = (clean_frame["y"] == "yes").to_numpy()
    columns = {name: rng.normal(4 * is_positive) for name in ("x0", "x1")}
    for name in ("c0", "c1"):
        columns[name] = np.where(is_positive ^ (rng.random(clean_frame.height) < 0.07), "p", "q")
    diagnostics = get_diagnostics(clean_frame.with_columns(**columns))
    assert not {"correlation", "association"} & set(diagnostics)


def test_dependent_pairs_are_reported(clean_frame, get_diagnostics):
    frame = clean_frame.with_columns(inches=pl.col("height") / 2.54, shade=pl.col("color") + "ish")
    diagnostics = get_diagnostics(frame)
    correlated_pairs = diagnostics["correlation"]["details"]["pairs"]
    associated_pairs = diagnostics["association"]["details"]["pairs"]
    assert correlated_pairs == [("height", "inches", pytest.approx(1))]
    assert associated_pairs == [("color", "shade", pytest.approx(1, abs=0.01))]


def test_dependence_message_lists_three_pairs(clean_frame, get_diagnostics):
    copies = {f"x{factor}": pl.col("height") * factor for factor in (2, 3, 4)}
    text = get_diagnostics(clean_frame.with_columns(**copies))["correlation"]["text"]
    assert text.count("(1.00)") == 3
    assert "and 3 more pair(s)" in text


def test_non_normal_distributions(clean_frame, get_diagnostics):
    rng = np.random.default_rng(1)
    row_count = clean_frame.height
    columns = {
        "skew": rng.lognormal(size=row_count),
        "zeros": rng.normal(9, 1, row_count) * (rng.random(row_count) < 0.5),
        "modes": rng.normal(8 * rng.integers(2, size=row_count)),
    }
    diagnostics = get_diagnostics(clean_frame.with_columns(**columns))
    column_by_code = {code: record["column"] for code, record in diagnostics.items()}
    assert column_by_code == {name: name for name in columns}
    skewed_frame = clean_frame.with_columns(skew=columns["skew"])
    assert get_diagnostics(skewed_frame, kinds={"skew": "log"}) == {}


def test_inspect_without_a_label(cli, examples):
    output = cli("inspect", examples / "loans.csv").out
    assert "800 rows, 7 columns" in output
    assert ["income", "gaussian"] in [line.split()[:2] for line in output.splitlines()]


def test_known_identifiers_and_leaks_in_public_datasets(shared):
    def get_details(path, label):
        records = jobs.inspect(shared / "data" / path, label)["notes"]
        return {record["code"]: record["details"] for record in records}

    titanic = get_details("tables/titanic.parquet", "survived")
    assert titanic["identifier"]["left_out"] == ["ticket"]  # the titles in "name" predict
    assert titanic["leak"]["columns"] == ["boat"]
    assert get_details("tables/mushroom.parquet", "class")["leak"]["columns"] == ["odor"]
    credit = get_details("as-found/cumcm2020c_credit.csv", "是否违约")
    assert credit["identifier"]["left_out"] == ["企业代号", "企业名称"]
    assert credit["leak"]["columns"] == ["信誉评级"]
